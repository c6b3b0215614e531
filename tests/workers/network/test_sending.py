"""Sending to a real peer on loopback that ends things early."""

from contextlib import ExitStack

import pytest
from pydicom import uid
from pynetdicom import AE, evt
from pynetdicom.acse import ACSE
from pynetdicom.association import Association

from service.phantom import encoding
from store.settings.site import Destination, Dicom
from tests.support.peers.network import small
from tests.support.sites import until
from workers.network.sending import send


@pytest.fixture
def peer():
    def store(event):
        event.assoc.abort()
        return 0

    ae = AE("PACS")
    ae.require_called_aet = True
    ae.add_supported_context(uid.RawDataStorage)
    with ExitStack() as stack:
        stack.callback(ae.shutdown)
        server = ae.start_server(("127.0.0.1", 0), block=False, evt_handlers=[(evt.EVT_C_STORE, store)])
        yield Destination(ae_title="PACS", host="127.0.0.1", port=server.server_address[1])


@pytest.fixture
def paths(tmp_path):
    return encoding.save([small("P", number) for number in (1, 2)], tmp_path)


def test_nothing_is_sent_after_an_abort_that_the_librarys_thread_sees_late(peer, paths, monkeypatch):
    def late(association):
        if association.is_requestor:
            association._is_paused = True
            until(lambda: association._kill)
        else:
            reactor(association)

    reactor = Association._run_reactor
    monkeypatch.setattr(Association, "_run_reactor", late)
    assert list(send(Dicom(), peer, paths, timeout_s=3)) == ["it did not answer", "it ended the association"]


def test_a_refusal_is_named_when_it_comes_before_the_caller_looks(peer, paths, monkeypatch):
    def slow(acse):
        request(acse)
        until(lambda: not acse.dul.is_alive())

    request = ACSE.send_request
    monkeypatch.setattr(ACSE, "send_request", slow)
    stranger = peer.model_copy(update={"ae_title": "OTHER"})
    assert list(send(Dicom(), stranger, paths)) == ["it refused the association"] * 2
