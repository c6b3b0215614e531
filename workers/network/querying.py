"""Study Root query and retrieve, by the baseline rules that every PACS follows: level by level, on unique keys."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

from pydicom import Dataset
from pydicom.uid import UID
from pynetdicom.association import Association

from store.identity import folded
from store.settings.site import Destination, Dicom
from workers.dicom.dataset import integer, moment, text
from workers.dicom.writing import item
from workers.network.associations import PeerFault, associated, fault_in

FIND, MOVE = UID("1.2.840.10008.5.1.4.1.2.2.1"), UID("1.2.840.10008.5.1.4.1.2.2.2")
MOVE_TIMEOUT_S = 900
"""A PACS need say nothing until a whole series has moved, perhaps from tape."""

_FIND_TIMEOUT_S = 120
_MOST_ANSWERS = 20_000
_PENDING = (0xFF00, 0xFF01)
_LOW_PRIORITY = 2
_UNKNOWN_DESTINATION = 0xA801


class QueryFault(Exception):
    """One request failed, and the PACS is still there. The message is a clause about the PACS."""


@dataclass(frozen=True)
class FoundStudy:
    uid: str
    issuer: str
    day: date | None


@dataclass(frozen=True)
class Series:
    study_uid: str
    uid: str
    modality: str
    count: int | None


@dataclass(frozen=True)
class Pacs:
    own_ae_title: str
    association: Association

    def studies(self, patient_id: str) -> list[FoundStudy]:
        """Only those of this very ID: some systems also answer with every ID that begins alike."""
        keys = {"PatientID": patient_id, "IssuerOfPatientID": "", "StudyInstanceUID": "", "StudyDate": ""}
        if not patient_id.isascii():
            keys["SpecificCharacterSet"] = "ISO_IR 192"
        studies = []
        for found in self._find("STUDY", "StudyInstanceUID", keys):
            if folded(text(found, "PatientID")) == folded(patient_id):
                day = taken_at.date() if (taken_at := moment(found, "Study")) else None
                studies.append(FoundStudy(text(found, "StudyInstanceUID"), text(found, "IssuerOfPatientID"), day))
        return studies

    def series(self, study: FoundStudy) -> list[Series]:
        counted = "NumberOfSeriesRelatedInstances"
        keys = {"StudyInstanceUID": study.uid, "SeriesInstanceUID": "", "Modality": "", counted: ""}
        return [
            Series(study.uid, text(found, "SeriesInstanceUID"), text(found, "Modality"), integer(found, counted))
            for found in self._find("SERIES", "SeriesInstanceUID", keys)
        ]

    def count(self, series: Series) -> int:
        keys = {"StudyInstanceUID": series.study_uid, "SeriesInstanceUID": series.uid, "SOPInstanceUID": ""}
        return series.count or len(self._find("IMAGE", "SOPInstanceUID", keys))

    def move(self, series: Series) -> None:
        """Have the PACS send a series to our receiver."""
        keys = item(QueryRetrieveLevel="SERIES", StudyInstanceUID=series.study_uid, SeriesInstanceUID=series.uid)
        self.association.dimse_timeout = MOVE_TIMEOUT_S
        *_, (last, _) = self.association.send_c_move(keys, self.own_ae_title, MOVE, priority=_LOW_PRIORITY)
        if last.get("Status") == _UNKNOWN_DESTINATION:
            raise PeerFault(f"it does not know the AE title {self.own_ae_title}. Add it there, with this host and port")
        _check(last)
        if last.Status:
            raise QueryFault(f"it could not send all, status {last.Status:04X}")

    def _find(self, level: str, unique_key: str, keys: dict[str, str]) -> list[Dataset]:
        """An answer without its UID is dropped, as an empty UID would go on to match everything."""
        self.association.dimse_timeout = _FIND_TIMEOUT_S
        found = {}
        query = item(QueryRetrieveLevel=level, **keys)
        for number, (status, answer) in enumerate(self.association.send_c_find(query, FIND, priority=_LOW_PRIORITY)):
            if number > _MOST_ANSWERS:
                self.association.abort()
                raise PeerFault(f"it gave more than {_MOST_ANSWERS:,} answers to one query")
            if status.get("Status") not in _PENDING:
                _check(status)
            elif answer is None:
                raise PeerFault("its answer to a query cannot be read")
            elif text(answer, unique_key):
                found[text(answer, unique_key)] = answer
        return list(found.values())


def _check(status: Dataset) -> None:
    if fault := fault_in(status):
        raise QueryFault(fault) if "Status" in status else PeerFault(fault)


@contextmanager
def calling(own: Dicom, peer: Destination) -> Iterator[Pacs]:
    with associated(own, peer, [FIND, MOVE]) as association:
        if association.rejected_contexts:
            raise PeerFault("it does not offer us both C-FIND and C-MOVE")
        try:
            yield Pacs(own.ae_title, association)
        except RuntimeError:
            if association.is_established:
                raise
            raise PeerFault("it ended the association") from None
