"""Comparing files with the digests that they should have."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal, TypeVar

from service.operations.backups.layout import Manifest
from store import patients
from store.database import Database
from store.home import Home
from store.maintenance import files

Advance = Callable[[int, int], None]
Fault = Literal["missing", "damaged"]
Item = TypeVar("Item")
Answer = TypeVar("Answer")

_READERS, _BATCH = 4, 1000


@dataclass(frozen=True)
class Damage:
    path: str
    fault: Fault
    patient_id: str | None = None


@dataclass(frozen=True)
class Verification:
    checked: int
    findings: list[Damage]
    unlisted: int = 0
    """Files that no row names. They do no harm: each was never acknowledged, or is a report that was never issued."""


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fault_of(path: Path, digest: str) -> Fault | None:
    if not path.is_file():
        return "missing"
    try:
        return None if digest_of(path) == digest else "damaged"
    except PermissionError:
        raise
    except OSError:
        return "damaged"


def for_each(
    work: Callable[[Item], Answer], items: Collection[Item], advance: Advance
) -> Iterator[tuple[Item, Answer]]:
    """Yield each item with its result, working in threads and in batches, as an archive can have millions of files."""
    remaining, done = iter(items), 0
    with ThreadPoolExecutor(_READERS) as pool:
        while batch := list(islice(remaining, _BATCH)):
            yield from zip(batch, pool.map(work, batch), strict=True)
            advance(done := done + len(batch), len(items))


def faults(digests: Mapping[Path, str], advance: Advance) -> dict[Path, Fault]:
    return {path: fault for path, fault in for_each(lambda one: fault_of(one, digests[one]), digests, advance) if fault}


def verify_site(home: Home, database: Database, advance: Advance) -> Verification:
    """Check every file that the database names against its digest."""
    with database.transaction() as tx:
        files.keep_still(tx)
        stored = {path.stem for path in files.stored(home.archive)}
        owners = files.named(tx)
        found = faults({home.archive.path(digest): digest for digest in owners}, advance)
        names = {patient: patients.get(tx, patient).patient_id for patient in {owners[path.stem] for path in found}}
    findings = [Damage(str(path), fault, names[owners[path.stem]]) for path, fault in found.items()]
    return Verification(len(owners), findings, len(stored - owners.keys()))


def verify_backup(folder: Path, advance: Advance) -> Verification:
    manifest = Manifest.read(folder)
    digests = manifest.model_copy(update={"objects": manifest.objects + manifest.lost}).digests(folder)
    return Verification(len(digests), [Damage(str(path), fault) for path, fault in faults(digests, advance).items()])
