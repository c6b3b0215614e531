"""Storage Commitment Push Model, as its user: the request, and the answer that may come on either association."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydicom import Dataset
from pydicom.uid import UID
from pynetdicom import evt
from pynetdicom.dimse_messages import N_EVENT_REPORT_RSP

from store.settings.site import Destination, Dicom
from workers.dicom.dataset import items, text
from workers.dicom.writing import item
from workers.network.associations import PeerFault, associated, fault_in

PUSH_MODEL = UID("1.2.840.10008.1.20.1")
_WELL_KNOWN_INSTANCE = "1.2.840.10008.1.20.1.1"
_REQUEST = 1
_LINGER_S = 5
_REASONS = {
    0x0110: "processing failure",
    0x0112: "it has no such object",
    0x0119: "it has the object under another class",
    0x0122: "it does not commit this kind of object",
    0x0131: "duplicate transaction",
    0x0213: "it lacks resources",
}


@dataclass(frozen=True)
class Commitment:
    transaction_uid: str
    kept: frozenset[str]
    lost: Mapping[str, str]
    """The reason for each SOP Instance UID."""


def answering(record: Callable[[Commitment], None]) -> Callable[[evt.Event], tuple[int, None]]:
    """A handler of N-EVENT-REPORT. If `record` raises, the peer is told of a processing failure."""

    def handle(event: evt.Event) -> tuple[int, None]:
        report = event.event_information
        kept = frozenset(text(one, "ReferencedSOPInstanceUID") for one in items(report, "ReferencedSOPSequence"))
        lost = {text(one, "ReferencedSOPInstanceUID"): _reason(one) for one in items(report, "FailedSOPSequence")}
        record(Commitment(text(report, "TransactionUID"), kept, lost))
        return 0, None

    return handle


def _reason(failed: Dataset) -> str:
    return f"it did not commit the report ({_REASONS.get(failed.get('FailureReason', 0), 'no reason given')})"


def ask(
    own: Dicom,
    peer: Destination,
    transaction_uid: str,
    classes: Mapping[str, str],
    record: Callable[[Commitment], None],
) -> str | None:
    """Ask about objects, given as a SOP class for each instance UID. None if the peer took the request.

    The association stays open for a moment, for peers that answer on it.
    """
    references = [item(ReferencedSOPClassUID=kind, ReferencedSOPInstanceUID=one) for one, kind in classes.items()]
    request = item(TransactionUID=transaction_uid, ReferencedSOPSequence=references)
    sent: list[type] = []
    handlers: list[Any] = [
        (evt.EVT_N_EVENT_REPORT, answering(record)),
        (evt.EVT_DIMSE_SENT, lambda event: sent.append(type(event.message))),
    ]
    try:
        with associated(own, peer, [PUSH_MODEL], handlers) as association:
            fault = fault_in(association.send_n_action(request, _REQUEST, PUSH_MODEL, _WELL_KNOWN_INSTANCE)[0])
            deadline = time.monotonic() + _LINGER_S
            while not fault and association.is_established and time.monotonic() < deadline:
                if N_EVENT_REPORT_RSP in sent:
                    deadline = 0  # after one more pause, in which the library's own thread sends that response
                time.sleep(0.2)
            return fault
    except PeerFault as error:
        return str(error)
    except RuntimeError:
        return "it ended the association"
