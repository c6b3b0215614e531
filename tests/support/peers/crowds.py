"""Many senders at once, beside idle and broken connections."""

import hashlib
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import psutil
import pydicom

from service.phantom import encoding
from service.phantom.anatomy import scan_grid
from service.runtime.site import connect
from store.home import Home
from tests.support.peers import network
from tests.support.sites import until
from workers.imaging.volume import Volume

SENDERS = 32
OF_EACH_NUISANCE = 8


@dataclass(frozen=True)
class Round:
    patients: int
    objects: int
    lost: int
    seconds: float
    resident_mb: float
    descriptors: int


@contextmanager
def nuisances(port: int) -> Iterator[None]:
    """Connections that are silent, half closed, or stuck in a request; associations that are idle, or stuck in data."""
    with ExitStack() as stack:
        for _ in range(OF_EACH_NUISANCE):
            _, closed, stuck = (stack.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(3))
            closed.shutdown(socket.SHUT_WR)
            stuck.sendall(b"\x01\x00\x00\x00\x01\x00cut")
            stack.enter_context(network.idle_association(port))
            for half_closed in (False, True):
                connection = stack.enter_context(network.idle_association(port))
                connection.sendall(b"\x04\x00\x00\x01\x00\x00" + bytes(1000))
                if half_closed:
                    connection.shutdown(socket.SHUT_WR)
        yield


def count_lost(servers: Home, home: Home, paths: list[Path]) -> int:
    """The objects that are not indexed, or whose file is not what its name says or not what was sent."""
    sent = {dataset.SOPInstanceUID: dataset for dataset in map(pydicom.dcmread, paths)}
    database = connect(servers)
    with database.transaction() as tx:
        rows = tx.rows("SELECT sop_uid, digest FROM objects WHERE sop_uid = ANY(%(uids)s)", uids=list(sent))
    database.close()
    return len(sent) - sum(
        hashlib.sha256(home.archive.path(row.digest).read_bytes()).hexdigest() == row.digest
        and pydicom.dcmread(home.archive.path(row.digest)) == sent[row.sop_uid]
        for row in rows
    )


def rounds(servers: Home, folder: Path, patients: int, slice_count: int = 20) -> Iterator[Round]:
    with network.receiver(folder, servers) as (process, port):
        receiver = psutil.Process(process.pid)
        for first in range(0, patients, SENDERS):
            studies = [encoding.PhantomStudy(f"CROWD{first + number}", date(2024, 1, 8)) for number in range(SENDERS)]
            series = [slices(study, slice_count, folder / "sent") for study in studies]
            with nuisances(port):
                started = time.perf_counter()
                for sender in [network.start_storescu(port, paths) for paths in series]:
                    said = sender.communicate()[0]
                    assert not sender.returncode, said
                seconds = time.perf_counter() - started
            until(lambda: sum(one.laddr.port == port for one in receiver.net_connections() if one.laddr) == 1)
            paths = [path for paths in series for path in paths]
            lost, resident_mb = count_lost(servers, Home(folder), paths), receiver.memory_info().rss / 2**20
            yield Round(first + SENDERS, len(paths), lost, seconds, resident_mb, receiver.num_fds())
            shutil.rmtree(folder / "sent")


def slices(study: encoding.PhantomStudy, count: int, folder: Path) -> list[Path]:
    grid = scan_grid((1, 1, 1), np.zeros(3), np.eye(3), (256, 256, count))
    pixels = np.random.default_rng(0).integers(0, 1000, grid.size[::-1], dtype=np.int16)
    return encoding.save(encoding.image_series(study, Volume(pixels, grid)), folder)
