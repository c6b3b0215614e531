"""What every report object has: the patient and study of its MR, a series of its own, and us as its maker."""

import io
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydicom import Dataset
from pydicom.charset import convert_encodings
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from workers.analysis.cache import RELEASE
from workers.dicom.header import MANUFACTURER
from workers.dicom.writing import item
from workers.reports.report import Report


@dataclass(frozen=True)
class Document:
    """One DICOM file of a report, with its UIDs."""

    sop_uid: str
    series_uid: str
    data: bytes


def series(report: Report, number: int, description: str) -> dict[str, Any]:
    """The number and the description of one of a report's series. `number` counts from its kind's first."""
    kind = "" if report.kind == "adaptation" else f"{report.kind} "
    words = f"deltaomics {kind}{description} (research)"
    return {"SeriesNumber": report.first_series_number + number, "SeriesDescription": words}


def document(report: Report, at: datetime, own: Dataset) -> Document:
    """A new instance as a DICOM file. `own` has its class, its series and its content."""
    local = at.astimezone()
    dataset = item(
        SpecificCharacterSet="ISO_IR 192",
        SOPInstanceUID=generate_uid(None),
        **study_of(report),
        Manufacturer=MANUFACTURER,
        SoftwareVersions=RELEASE,
        ContentDate=f"{local:%Y%m%d}",
        ContentTime=f"{local:%H%M%S}",
    )
    for tag in own.keys():  # noqa: SIM118 - iterating the dataset would decode the encoded sequences
        dataset[tag] = own.get_item(tag)
    # So pydicom takes those sequences as they are.
    dataset.set_original_encoding(False, True, convert_encodings(dataset.SpecificCharacterSet))
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return Document(dataset.SOPInstanceUID, dataset.SeriesInstanceUID, buffer.getvalue())


def study_of(report: Report) -> dict[str, str]:
    """The MR's patient and study, with dates and times in the form that DICOM asks for."""
    study = {keyword: value for keyword, value in report.study.items() if value or keyword != "IssuerOfPatientID"}
    for keyword in ("PatientBirthDate", "StudyDate"):
        digits = re.sub(r"\D", "", study[keyword])
        study[keyword] = digits if len(digits) == 8 else ""
    study["StudyTime"] = re.sub(r"[^\d.]", "", study["StudyTime"])
    study["PatientSex"] = study["PatientSex"].upper() if study["PatientSex"].upper() in ("F", "M", "O") else ""
    return study
