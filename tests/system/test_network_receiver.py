"""The receiver and the sender alone, on a real PostgreSQL: TLS, crowds, outages, and peers that misbehave."""

import hashlib
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import psutil
import pydicom
import pytest
from pydicom import uid
from pynetdicom import AE, evt
from pynetdicom.pdu import A_ASSOCIATE_RJ

from service.actions.importing import store_all
from service.phantom import encoding
from service.phantom.patient import PhantomVisit
from service.runtime.processes import free_port
from service.runtime.site import connect
from store import refusals
from store.home import Home
from store.settings.site import Destination, Dicom, Tls
from tests.support.peers import crowds, network
from tests.support.peers.network import association_to, small, storescu
from tests.support.sites import DCMTK, bare_site, run, until
from workers.dicom.folders import find
from workers.network import commitment
from workers.network.associations import echo
from workers.network.sending import send

pytestmark = pytest.mark.slow

SETTINGS = """
[dicom]
address = "127.0.0.1"
senders = [
    {{ae_title = "STORESCU", host = "127.0.0.1", plain = true}},
    {{ae_title = "PLANNING", host = "127.0.0.1", issuer = "CLINIC"}},
]
[dicom.tls]
key = "{0}"
certificate = "{1}"
port = {port}
"""


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with network.only_loopback(), bare_site(tmp_path_factory.mktemp("servers")) as home:
        yield home


@pytest.fixture(scope="module")
def database(servers):
    return connect(servers)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    hospital, other = network.Authority(folder / "hospital"), network.Authority(folder / "other")
    pairs = {"ours": hospital.issue("ours"), "peer": hospital.issue("peer"), "stranger": other.issue("stranger")}
    return SimpleNamespace(trusted=hospital.certificate, named=hospital.issue("named", "DNS:pacs.example"), **pairs)


@pytest.fixture(scope="module")
def door(servers, keys, tmp_path_factory):
    """A receiver with a plain port and a TLS port."""
    folder, tls_port = tmp_path_factory.mktemp("receiver"), free_port()
    with network.receiver(folder, servers, SETTINGS.format(*keys.ours, port=tls_port)) as (process, port):
        yield SimpleNamespace(port=port, tls_port=tls_port, archive=Home(folder).archive, process=process)


def objects(database, patient_id):
    with database.transaction() as tx:
        return tx.rows(
            """SELECT o.*, p.issuer FROM objects o JOIN studies s ON s.id = study JOIN patients p ON p.id = patient
            WHERE patient_id = %(id)s""",
            id=patient_id,
        )


def refused(database, cause):
    with database.transaction() as tx:
        return sum(row.count for row in refusals.totals(tx) if row.cause == cause)


def test_a_crowd_of_senders_loses_nothing_and_leaves_nothing_behind(servers, tmp_path):
    rounds = list(crowds.rounds(servers, tmp_path, 4 * crowds.SENDERS, slice_count=4))
    assert [(one.objects, one.lost) for one in rounds] == [(128, 0)] * 4
    assert rounds[-1].resident_mb < rounds[1].resident_mb + 16  # the two last rounds brought 32 MB
    assert rounds[-1].descriptors < rounds[0].descriptors + 8


def test_only_associations_take_a_place_and_those_that_stall_lose_it(servers, database, tmp_path):
    settings = "[dicom]\nmax_associations = 2\nidle_s = 3\n"
    with network.receiver(tmp_path, servers, settings) as (_, port), ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(("127.0.0.1", port), 60)) for _ in range(11)]
        idle, stuck = (stack.enter_context(network.idle_association(port)) for _ in range(2))
        stuck.sendall(b"\x04\x00\x00\x00\x10\x00half a packet")
        with network.requesting(port) as third:  # pynetdicom can miss a rejection that comes quickly
            answer = A_ASSOCIATE_RJ()
            answer.decode(third.recv(100))
            assert (answer.result_str, answer.reason_str) == ("Rejected (Transient)", "Local limit exceeded")
        assert [peer.recv(100)[:1] for peer in (idle, stuck, *silent)] == [b"\x07"] + [b""] * 12
        until(lambda: refused(database, "association_limit") == 1)
        until(lambda: not storescu(port, encoding.save([small("AFTER IDLERS")], tmp_path)))


def test_open_associations_cost_no_processor_time_and_do_not_hold_up_a_stop(servers, tmp_path):
    with network.receiver(tmp_path, servers) as (process, port), crowds.nuisances(port):
        receiver = psutil.Process(process.pid)
        time.sleep(1)
        before = sum(receiver.cpu_times()[:2])
        time.sleep(2)
        assert sum(receiver.cpu_times()[:2]) - before < 0.2
        process.terminate()
        assert process.wait(60) == 0  # they would time out after 120 s


def test_a_full_disk_refuses_objects_and_loses_none_that_it_took(servers, database, tmp_path):
    """The archive is a file system of 4 MB that only the receiver sees."""
    (tmp_path / "archive").mkdir()
    mounting = 'mount -t tmpfs -o size=4m none "$0" && exec "$@"'
    wrapper = "unshare", "--mount", "sh", "-c", mounting, tmp_path / "archive"
    with network.receiver(tmp_path, servers, "[dicom]\nreserve_mb = 1\n", wrapper) as (process, port):
        archive = Home(Path(f"/proc/{process.pid}/root{tmp_path}")).archive
        (archive.root / "ballast").write_bytes(bytes(2**21))
        sent = [small("FULL", number, size=400_000) for number in range(4)]
        with association_to(port) as association:
            assert [association.send_c_store(one).Status for one in sent] == [0, 0, 0xA700, 0xA700]
            assert len(objects(database, "FULL")) == 2
            (archive.root / "ballast").unlink()
            # With space to spare and no file to be had, it is the write itself that fails.
            remount = ["nsenter", "--mount", f"--target={process.pid}", "mount", tmp_path / "archive", "-o"]
            subprocess.run([*remount, f"remount,nr_inodes={1 + len([*archive.root.rglob('*')])}"], check=True)
            assert association.send_c_store(sent[2]).Status == 0xA700
            subprocess.run([*remount, "remount,nr_inodes=1000"], check=True)
            assert [association.send_c_store(one).Status for one in sent] == [0] * 4
        assert [pydicom.dcmread(archive.path(row.digest)) for row in objects(database, "FULL")] == sent
        assert not [*archive.root.glob("incoming/*")]
        until(lambda: refused(database, "disk") == 3)


def test_a_database_that_is_down_refuses_objects_until_it_is_back(servers, database, door):
    [pid_file] = servers.path.glob("postgres/*/postmaster.pid")
    postgres = psutil.Process(int(pid_file.read_text().split()[0]))
    supervisor = postgres.parent()
    with association_to(door.port) as association:
        assert association.send_c_store(small("OUTAGE")).Status == 0
        supervisor.suspend()
        try:
            postgres.send_signal(signal.SIGQUIT)
            until(lambda: postgres.status() == psutil.STATUS_ZOMBIE)
            assert association.send_c_store(small("OUTAGE", 2)).Status == 0xA700
        finally:
            supervisor.resume()
        until(database.is_up)
        assert len(objects(database, "OUTAGE")) == 1
        assert association.send_c_store(small("OUTAGE", 2)).Status == 0
    assert len(objects(database, "OUTAGE")) == 2
    until(lambda: refused(database, "database") == 1)


def test_sending_again_mends_a_torn_file(database, door):
    with association_to(door.port) as association:
        association.send_c_store(small("TORN"))
        [row] = objects(database, "TORN")
        door.archive.path(row.digest).write_bytes(b"")
        assert association.send_c_store(small("TORN")).Status == 0
    assert hashlib.sha256(door.archive.path(row.digest).read_bytes()).hexdigest() == row.digest
    assert objects(database, "TORN") == [row]


def test_an_object_of_nobody_is_refused_and_the_next_is_taken(database, door):
    nobodys = small("")
    del nobodys.StudyInstanceUID
    with association_to(door.port) as association:
        assert [association.send_c_store(one).Status for one in (nobodys, small("NEXT"))] == [0xC000, 0]


def test_an_import_stops_at_the_reserve_and_stores_a_repeated_file_once(database, tmp_path):
    paths = encoding.save([small("IMPORTED"), small("IMPORTED", 2)], tmp_path / "files")
    found = find([*paths, paths[0]], tmp_path, print, lambda *_: None)
    (tmp_path / "deltaomics.toml").write_text(f"[dicom]\nreserve_mb = {2**40}\n")
    with pytest.raises(RuntimeError, match="disk is full"):
        store_all(Home(tmp_path), database, found, lambda *_: None)
    (tmp_path / "deltaomics.toml").unlink()
    assert [len(store_all(Home(tmp_path), database, found, lambda *_: None)) for _ in range(2)] == [1, 0]
    stored = [Home(tmp_path).archive.path(row.digest).read_bytes() for row in objects(database, "IMPORTED")]
    assert sorted(stored) == sorted(path.read_bytes() for path in paths)


def test_a_misspelt_character_set_is_stored_as_it_came(database, door, tmp_path):
    [path] = encoding.save([small("MISSPELT Ü")], tmp_path)
    path.write_bytes(path.read_bytes().replace(b"ISO_IR 192", b"ISO IR 192"))
    assert not storescu(door.port, [path])
    [row] = objects(database, "MISSPELT Ü")
    assert b"ISO IR 192" in door.archive.path(row.digest).read_bytes()


@pytest.mark.parametrize(
    ("tool", "proposal", "syntax"),
    [
        (["dcmcjpls"], "-xt", uid.JPEGLSLossless),
        (["dcmcjpeg"], "-xs", uid.JPEGLosslessSV1),
        (["dcmcrle"], "-xr", uid.RLELossless),
        (["dcmconv", "+td"], "-xd", uid.DeflatedExplicitVRLittleEndian),
    ],
)
def test_lossless_images_are_kept_as_they_come(database, door, tmp_path, tool, proposal, syntax):
    image = PhantomVisit(f"AS {proposal}", 0, [], spacing_mm=(4, 4, 30)).images[2]
    [path] = encoding.save([image], tmp_path)
    subprocess.run([DCMTK / tool[0], *tool[1:], path, path], check=True)
    assert not storescu(door.port, [path], proposal)
    [stored] = [pydicom.dcmread(door.archive.path(row.digest)) for row in objects(database, image.PatientID)]
    assert stored.file_meta.TransferSyntaxUID == syntax
    assert (stored.pixel_array == image.pixel_array).all()


def test_segmentations_are_accepted_and_lossy_syntaxes_are_not(door):
    ae, lossless = AE("STORESCU"), [uid.SegmentationStorage, "1.2.840.10008.5.1.4.1.1.66.7"]
    for sop_class in lossless:
        ae.add_requested_context(sop_class)
    ae.add_requested_context(uid.MRImageStorage, [uid.JPEGBaseline8Bit, uid.JPEG2000, uid.JPEGLSNearLossless])
    association = ae.associate("127.0.0.1", door.port, ae_title="DELTAOMICS")
    association.release()
    assert [context.abstract_syntax for context in association.accepted_contexts] == lossless


def test_a_sender_may_propose_128_contexts_and_send_a_large_object_in_small_packets(database, door, tmp_path):
    large = small("LARGE", size=40 * 10**6)
    large.SOPClassUID = uid.RTBeamsTreatmentRecordStorage
    options = "-d", "-aec", "DELTAOMICS", "--max-send-pdu", "16384", "127.0.0.1", str(door.port)
    command = [DCMTK / "storescu", *options, *encoding.save([large], tmp_path)]
    said = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    assert "Context ID:        255 (Accepted)" in said
    assert "Their Max PDU Receive Size:  1048576" in said
    assert [pydicom.dcmread(door.archive.path(row.digest)) for row in objects(database, "LARGE")] == [large]


def test_dcmtk_sends_over_tls_beside_a_stalled_handshake_and_gets_its_issuer(database, door, keys, tmp_path):
    unnamed, named = small("ISSUED"), small("ISSUED ELSEWHERE", size=3 * 10**6)
    unnamed.IssuerOfPatientID, named.IssuerOfPatientID = "", "OWN"
    paths = encoding.save([unnamed, named], tmp_path)
    assert "Association Rejected" in storescu(door.port, paths, "-aet", "PLANNING")
    assert storescu(door.tls_port, paths, "-aet", "PLANNING")
    assert not objects(database, "ISSUED")
    with socket.create_connection(("127.0.0.1", door.tls_port)) as stalled:
        stalled.sendall(b"\x16\x03")
        assert not storescu(door.tls_port, paths, "-aet", "PLANNING", "+tla", "+cf", keys.trusted, "-ta", "9")
    assert [objects(database, one.PatientID)[0].issuer for one in (unnamed, named)] == ["CLINIC", "OWN"]


def test_a_tls_only_receiver_takes_only_certificates_of_its_authority(servers, database, keys, tmp_path):
    port = free_port()
    settings = f'{SETTINGS.format(*keys.ours, port=port)}trusted = "{keys.trusted}"\nrequire_client_certificate = true'
    paths, trusting = encoding.save([small("CERTIFIED")], tmp_path), ("+cf", keys.trusted)
    with network.receiver(tmp_path, servers, settings, port=port):
        before = refused(database, "tls")
        for options in ((), ("+tla", *trusting), ("+tls", *keys.stranger, *trusting)):
            assert storescu(port, paths, *options)
        assert not objects(database, "CERTIFIED")
        assert not storescu(port, paths, "+tls", *keys.peer, *trusting)
        until(lambda: refused(database, "tls") >= before + 3)
    assert len(objects(database, "CERTIFIED")) == 1


def test_a_key_that_does_not_fit_stops_the_receiver_with_one_line(servers, keys, tmp_path):
    urls = f'database_url = "{servers.database_url}"\nbroker_url = "{servers.broker_url}"\n'
    (tmp_path / "deltaomics.toml").write_text(urls + SETTINGS.format(keys.peer[0], keys.ours[1], port=free_port()))
    said = run("receiver", "--home", tmp_path, "--dicom-port", free_port(), status=1).stderr
    assert said.startswith("deltaomics: Wrong setting dicom.tls.certificate or dicom.tls.key: they are not")
    assert said.count("\n") == 1


@pytest.mark.parametrize(
    ("theirs", "ours", "options", "fault"),
    [
        ("peer", "ours", {}, None),
        ("named", "ours", {"certificate_name": "pacs.example"}, None),
        ("named", "ours", {}, "its certificate is not trusted (IP address mismatch"),
        ("stranger", "ours", {}, "its certificate is not trusted (unable to get local issuer"),
        ("peer", "stranger", {}, "want another certificate of us"),
        ("peer", "ours", {"tls": False}, "may expect TLS"),
    ],
)
def test_reports_go_to_dcmtk_over_tls_only_if_each_trusts_the_other(
    servers, keys, tmp_path, theirs, ours, options, fault
):
    port, (key, certificate) = free_port(), getattr(keys, ours)
    own = Dicom(tls=Tls(key=key, certificate=certificate, trusted=keys.trusted))
    peer = Destination(ae_title="PACS", host="127.0.0.1", port=port, **{"tls": True, **options})
    command = [DCMTK / "storescp", "+tls", *getattr(keys, theirs), "+cf", keys.trusted, "-od", tmp_path, str(port)]
    with network.server(command, port, tmp_path / "log"):
        faults = [*send(own, peer, encoding.save([small("SECRET")], tmp_path / "sent")), echo(own, peer, 60)]
    arrived = [pydicom.dcmread(path) for path in tmp_path.glob("RAW*")]
    assert arrived == ([] if fault else [small("SECRET")])
    assert all(fault in one for one in faults) if fault else faults == [None, None]


@contextmanager
def destination(*handlers):
    ae = AE("PACS")
    ae.add_supported_context(uid.RawDataStorage)
    port = ae.start_server(("127.0.0.1", 0), block=False, evt_handlers=list(handlers)).server_address[1]
    try:
        yield Destination(ae_title="PACS", host="127.0.0.1", port=port)
    finally:
        ae.shutdown()


def test_the_sender_proposes_only_what_it_sends_judges_each_object_and_releases(tmp_path):
    unwanted, statuses, ends = small("P", 9), iter([0, 0xB000, 0xA700]), []
    unwanted.SOPClassUID = uid.EncapsulatedPDFStorage
    paths = encoding.save([unwanted, *(small("P", number) for number in range(3))], tmp_path)
    released = evt.EVT_RELEASED, lambda event: ends.append(len(event.assoc.requestor.requested_contexts))
    with destination((evt.EVT_C_STORE, lambda _: next(statuses)), released) as peer:
        assert list(send(Dicom(), peer, [tmp_path / "gone", *paths])) == [
            "the archive lacks the report",
            "it does not take this kind of object",
            None,
            None,
            "it answered with status A700",
        ]
        assert until(lambda: ends) == [2 * 2]  # two classes, each in two syntaxes


def test_a_destination_without_commitment_is_named_as_such():
    with destination() as peer:
        fault = commitment.ask(Dicom(), peer, "1.2.3", {"1.2.4": uid.RawDataStorage}, print)
    assert fault == "it does not offer this service or take this kind of object"


@pytest.mark.parametrize("stalls_at", [evt.EVT_C_STORE, evt.EVT_DATA_RECV], ids=["answering", "reading"])
def test_a_destination_that_stalls_is_given_up(tmp_path, stalls_at):
    """The object is larger than the sockets' buffers, so that sending it blocks."""
    paths, over = encoding.save([small("P", size=16 * 10**6), small("P", 2)], tmp_path), Event()

    def stall(event):
        if event.assoc.is_established:
            over.wait(120)

    with destination((stalls_at, stall)) as peer:
        started = time.monotonic()
        faults = list(send(Dicom(), peer, paths, timeout_s=2))
        gave_up = time.monotonic() - started < 100
        over.set()
    assert (gave_up, faults) == (True, ["it did not answer", "it ended the association"])
