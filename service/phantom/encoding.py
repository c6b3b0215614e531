"""Phantom images, contours, plans, doses and registrations as DICOM objects."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from store.identity import PHANTOM_ISSUER
from workers.dicom.writing import decimals, item, reference
from workers.imaging.volume import Floats, Grid, Volume


@dataclass(frozen=True)
class PhantomStudy:
    """One patient on one day, in one frame of reference. Its UIDs follow from these fields, so a phantom repeats."""

    patient_id: str
    day: date
    name: str = "MR"
    issuer: str = PHANTOM_ISSUER

    def uid(self, *parts: object) -> str:
        return uid.generate_uid(entropy_srcs=[repr((self, parts))])

    @property
    def frame_uid(self) -> str:
        return self.uid("frame")

    def dataset(self, sop_class: str, modality: str, series: str, number: int = 1, **attributes: object) -> Dataset:
        dataset = item(
            SpecificCharacterSet="ISO_IR 192",
            SOPClassUID=sop_class,
            SOPInstanceUID=self.uid(modality, series, number),
            PatientName=f"Phantom^{self.patient_id}",
            PatientID=self.patient_id,
            IssuerOfPatientID=self.issuer,
            PatientBirthDate="19600101",
            PatientSex="O",
            StudyInstanceUID=self.uid("study"),
            StudyDate=f"{self.day:%Y%m%d}",
            StudyTime="080000",
            StudyID="1",
            AccessionNumber="",
            ReferringPhysicianName="",
            Modality=modality,
            Manufacturer="Phantom",
            SeriesInstanceUID=self.uid(modality, series),
            SeriesDescription=series,
            SeriesNumber=1,
            InstanceNumber=number,
            FrameOfReferenceUID=self.frame_uid,
            **attributes,
        )
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        return dataset


def _plane(grid: Grid, z: int) -> dict[str, object]:
    return {
        "ImagePositionPatient": decimals(grid.to_patient(np.array([0, 0, z]))),
        "ImageOrientationPatient": decimals(grid.direction[:, :2].T),
        "PixelSpacing": decimals(grid.spacing_mm[[1, 0]]),
        "SliceThickness": decimals(grid.spacing_mm[2:]),
        "Rows": grid.size[1],
        "Columns": grid.size[0],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
    }


def _bits(count: int, signed: bool) -> dict[str, object]:
    return {"BitsAllocated": count, "BitsStored": count, "HighBit": count - 1, "PixelRepresentation": int(signed)}


def image_series(study: PhantomStudy, volume: Volume, description: str = "T1 post", ct: bool = False) -> list[Dataset]:
    sop_class, modality = (uid.CTImageStorage, "CT") if ct else (uid.MRImageStorage, "MR")
    technique: dict[str, object] = {"RescaleSlope": 1, "RescaleIntercept": 0} if ct else {"ScanningSequence": "GR"}
    common = {"ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"], **technique, **_bits(16, signed=True)}
    slices = []
    for z, pixels in enumerate(volume.array.astype("<i2")):
        attributes = {**common, **_plane(volume.grid, z), "PixelData": pixels.tobytes()}
        slices.append(study.dataset(sop_class, modality, description, z + 1, **attributes))
    return slices


def structure_set(
    study: PhantomStudy, images: Sequence[Dataset], rois: Sequence[tuple[str, Sequence[Floats]]], label: str = "Targets"
) -> Dataset:
    """ROIs, each a name and its closed contours, are numbered from 1."""
    series = item(SeriesInstanceUID=images[0].SeriesInstanceUID, ContourImageSequence=[reference(i) for i in images])
    studies = item(
        ReferencedSOPClassUID="1.2.840.10008.3.1.2.3.1",
        ReferencedSOPInstanceUID=images[0].StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    frame_uid = images[0].FrameOfReferenceUID
    return study.dataset(
        uid.RTStructureSetStorage,
        "RTSTRUCT",
        label,
        StructureSetLabel=label[:16],
        StructureSetDate=f"{study.day:%Y%m%d}",
        StructureSetTime="100000",
        ReferencedFrameOfReferenceSequence=[item(FrameOfReferenceUID=frame_uid, RTReferencedStudySequence=[studies])],
        StructureSetROISequence=[
            item(ROINumber=n, ROIName=name, ReferencedFrameOfReferenceUID=frame_uid)
            for n, (name, _) in enumerate(rois, 1)
        ],
        ROIContourSequence=[
            item(ReferencedROINumber=n, ContourSequence=[contour(ring) for ring in rings])
            for n, (_, rings) in enumerate(rois, 1)
        ],
        RTROIObservationsSequence=[
            item(ObservationNumber=n, ReferencedROINumber=n, RTROIInterpretedType="") for n in range(1, len(rois) + 1)
        ],
    )


def contour(ring_mm: Floats, kind: str = "CLOSED_PLANAR") -> Dataset:
    return item(ContourGeometricType=kind, NumberOfContourPoints=len(ring_mm), ContourData=decimals(ring_mm.round(4)))


def plan(
    study: PhantomStudy, structures: Dataset, fractions: int, prescriptions_gy: Mapping[int, float], label: str = "Plan"
) -> Dataset:
    """`prescriptions_gy` are totals, by ROI number."""
    targets = [
        item(
            DoseReferenceNumber=number,
            ReferencedROINumber=number,
            DoseReferenceStructureType="VOLUME",
            DoseReferenceType="TARGET",
            TargetPrescriptionDose=gy,
        )
        for number, gy in prescriptions_gy.items()
    ]
    return study.dataset(
        uid.RTPlanStorage,
        "RTPLAN",
        label,
        RTPlanLabel=label[:16],
        RTPlanDate=f"{study.day:%Y%m%d}",
        RTPlanTime="110000",
        RTPlanGeometry="PATIENT",
        ApprovalStatus="APPROVED",
        ReferencedStructureSetSequence=[reference(structures)],
        DoseReferenceSequence=targets,
        FractionGroupSequence=[item(FractionGroupNumber=1, NumberOfFractionsPlanned=fractions, NumberOfBeams=0)],
    )


def dose(study: PhantomStudy, for_plan: Dataset, gy: Volume, label: str = "") -> Dataset:
    scaling = float(f"{max(gy.array.max(), 1e-3) / 4e9:.6e}")
    attributes = {
        "DoseUnits": "GY",
        "DoseType": "PHYSICAL",
        "DoseSummationType": "PLAN",
        "ReferencedRTPlanSequence": [reference(for_plan)],
        "NumberOfFrames": gy.grid.size[2],
        "FrameIncrementPointer": 0x3004000C,
        "GridFrameOffsetVector": decimals(gy.grid.spacing_mm[2] * np.arange(gy.grid.size[2])),
        "DoseGridScaling": f"{scaling:.6e}",
        "PixelData": np.rint(gy.array / scaling).astype("<u4").tobytes(),
        **_plane(gy.grid, 0),
        **_bits(32, signed=False),
    }
    return study.dataset(uid.RTDoseStorage, "RTDOSE", f"{for_plan.RTPlanLabel} {label}".strip(), 1, **attributes)


def treatment_record(
    study: PhantomStudy, for_plan: Dataset, fraction: int, day: date, status: str = "NORMAL"
) -> Dataset:
    """The record of one session, with one beam."""
    beam = item(
        ReferencedBeamNumber=1,
        CurrentFractionNumber=fraction,
        TreatmentDeliveryType="TREATMENT",
        TreatmentTerminationStatus=status,
    )
    return study.dataset(
        uid.RTBeamsTreatmentRecordStorage,
        "RTRECORD",
        f"Session {day} {fraction} {status} {for_plan.SOPInstanceUID[-12:]}",
        TreatmentDate=f"{day:%Y%m%d}",
        TreatmentTime="090000",
        ReferencedRTPlanSequence=[reference(for_plan)],
        NumberOfFractionsPlanned=for_plan.FractionGroupSequence[0].NumberOfFractionsPlanned,
        TreatmentSessionBeamSequence=[beam],
    )


def registration(study: PhantomStudy, other_frame_uid: str, other_to_own: Floats) -> Dataset:
    """A REG in the study's frame, which takes points of another frame into it."""

    def link(frame_uid: str, matrix: Floats) -> Dataset:
        step = item(
            FrameOfReferenceTransformationMatrix=decimals(matrix), FrameOfReferenceTransformationMatrixType="RIGID"
        )
        return item(FrameOfReferenceUID=frame_uid, MatrixRegistrationSequence=[item(MatrixSequence=[step])])

    links = [link(study.frame_uid, np.eye(4)), link(other_frame_uid, other_to_own)]
    return study.dataset(uid.SpatialRegistrationStorage, "REG", other_frame_uid, RegistrationSequence=links)


def save(datasets: Iterable[Dataset], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for dataset in datasets:
        paths.append(folder / f"{dataset.Modality}.{dataset.SOPInstanceUID}.dcm")
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths
