"""Queries against a real peer on loopback."""

import time
from contextlib import ExitStack

import pytest
from pynetdicom import AE, evt

from store.settings.site import Destination, Dicom
from workers.dicom.writing import item
from workers.network import querying

STUDIES = [f"1.2.{number}" for number in range(1, 21)]


@pytest.fixture
def peer():
    def find(event):
        for study in STUDIES:
            yield 0xFF00, item(PatientID=event.identifier.PatientID, StudyInstanceUID=study)

    ae = AE("PACS")
    for service in (querying.FIND, querying.MOVE):
        ae.add_supported_context(service)
    with ExitStack() as stack:
        stack.callback(ae.shutdown)
        server = ae.start_server(("127.0.0.1", 0), block=False, evt_handlers=[(evt.EVT_C_FIND, find)])
        yield Destination(ae_title="PACS", host="127.0.0.1", port=server.server_address[1])


def test_no_match_is_lost_when_the_librarys_thread_pauses_too_late(peer):
    with querying.calling(Dicom(), peer) as pacs:
        pacs.association.dimse_timeout = 10
        query = item(QueryRetrieveLevel="STUDY", PatientID="A", StudyInstanceUID="")
        answers = pacs.association.send_c_find(query, querying.FIND)
        pacs.association._reactor_checkpoint.set()
        time.sleep(0.3)
        assert [answer.StudyInstanceUID for _, answer in answers if answer] == STUDIES
        assert [study.uid for study in pacs.studies("A")] == STUDIES
