"""Taking past patients into a site."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

from store import jobs, patients
from store.archive import chunks_of
from store.database import Database
from store.home import Home
from store.maintenance import files
from workers.dicom.folders import Found

Advance = Callable[[int, int], None]

_SYNCS_AT_ONCE = 32


def store_all(
    home: Home, database: Database, found: Sequence[Found], advance: Advance, *, send: bool = False
) -> set[int]:
    """Archive and index files, one whole patient to a commit. Returns the patients that gained objects."""
    by_id = defaultdict(list)
    for one in found:
        by_id[one.label.id_key].append(one)
    arrival = patients.Arrival("import", live=False, wants_report=send)
    gained: set[int] = set()
    with ThreadPoolExecutor(_SYNCS_AT_ONCE) as disk:
        for done, objects in enumerate(by_id.values(), 1):
            with database.transaction() as tx:
                files.keep_still(tx)  # an erasure deletes its patient's files that no row names yet
                indexed = list(zip(_archived(home, objects, disk), [one.label for one in objects], strict=True))
                gained |= patients.file_objects(tx, indexed, arrival)
            advance(done, len(by_id))
    return gained


def _archived(home: Home, objects: Sequence[Found], disk: ThreadPoolExecutor) -> list[str]:
    """All are written before any is synced, so that the disk can serve many with one flush."""
    archive = home.archive
    if archive.free_bytes() < home.settings.dicom.reserve_mb * 2**20 + sum(one.path.stat().st_size for one in objects):
        raise RuntimeError("The archive's disk is full. Free some space and import again: what is stored stays.")
    with ExitStack() as stack:
        staged = [stack.enter_context(archive.staged(chunks_of(one.path))) for one in objects]
        for sync in wait(archive.start_keeping(staged, disk)).done:
            sync.result()
    return [file.digest for file in staged]


def wait_until_analysed(database: Database, gained: Collection[int], advance: Advance) -> None:
    while True:
        with database.transaction() as tx:
            left = jobs.unfinished(tx, gained)
        advance(len(gained) - left, len(gained))
        if not left:
            return
        time.sleep(0.2)
