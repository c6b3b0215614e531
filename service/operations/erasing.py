"""Erasing a patient: rows, files, cached steps and the training runs that they were in."""

import shutil
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from store.console import audit
from store.database import Database, Record, Transaction
from store.home import Home
from store.identity import folded
from store.maintenance import erasure, files

_PATIENCE_S = 600
_ARRIVING_S = 300


class Busy(Exception):
    """The patient cannot be erased just now."""


class _AtWork(Exception):
    """A worker has the patient."""


@dataclass(frozen=True)
class Erased:
    """What an erasure deleted, and what it had to leave."""

    files: int
    trainings: list[int]
    studies_moved_away: int
    reports_of_others: dict[int, int]
    """By patient number, the reports that include one of the studies from when it was filed under that patient."""


def erase(
    home: Home,
    database: Database,
    patient: Record,
    who: str,
    why: str,
    provided: Callable[[Transaction], bool] = lambda _: True,
) -> Erased | None:
    """Erase a patient once no worker has it. Returns None if `provided`, asked with the patient locked, says no."""

    def attempt(tx: Transaction) -> Erased | None:
        if not files.may_delete(tx):
            raise Busy("A backup, a check, an import or another erasure is running. Erase when it has ended.")
        # Once the patient is locked, no further study can be moved to it.
        if erasure.is_at_work(tx, patient.id) or any(
            erasure.is_at_work(tx, former) for former in erasure.former_owners(tx, patient.id)
        ):
            raise _AtWork
        if not provided(tx):
            return None
        audit.record(tx, who, "command line", "change", f"Erased the patient: {why}", patient.id)
        return _erase(home, tx, patient)

    deadline = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline:
        with suppress(_AtWork):
            return database.despite_deadlock(attempt)
        time.sleep(0.2)
    raise Busy("A worker is still busy with this patient. Erase when it has finished.")


def _erase(home: Home, tx: Transaction, patient: Record) -> Erased:
    """Files go before the commit: after a crash the patient is still listed, and can be erased again."""
    own, moved = files.named(tx, patient.id), erasure.studies_moved_away(tx, patient)
    formers, studies = erasure.former_owners(tx, patient.id), erasure.studies_of(tx, patient.id)
    reports = {}
    for former in formers:
        own |= files.named(tx, former)  # a label map goes with the decision that names it
        reports[former] = erasure.delete_traces(tx, patient.id, former)
    erasure.delete_rows(tx, patient)
    needed = files.named(tx)
    paths = {home.archive.path(digest) for digest in own.keys() - needed.keys()}
    unlisted = [path for path in files.stored(home.archive) if path.stem not in needed and path.stem not in own]
    paths.update(path for path in [*unlisted, *home.archive.root.glob("incoming/*")] if _is_of(path, patient, studies))
    trainings = sorted(_trainings_with(home, patient))
    for number in trainings:
        erasure.discard_training(tx, number)
    # A cached step does not say which study it is of, so a former owner's whole cache goes.
    for folder in (
        *(home.cache / str(number) for number in (patient.id, *formers)),
        *map(home.archive.training, trainings),
    ):
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)
    for path in paths:
        path.unlink(missing_ok=True)
    return Erased(len(paths), trainings, moved, {former: count for former, count in reports.items() if count})


def _is_of(path: Path, patient: Record, studies: Collection[tuple[str, str]]) -> bool:
    """For a file that no row names: an object whose indexing failed, or a report that was never issued."""
    from workers.dicom.dataset import Unreadable
    from workers.dicom.label import read_label

    try:
        label = read_label(path, "")
    except Unreadable:
        # A half-written file can only be searched for the ID, and a new one may be another's that is still arriving.
        with suppress(OSError), path.open("rb") as file:
            is_abandoned = path.stat().st_mtime < time.time() - _ARRIVING_S
            return is_abandoned and bool(patient.patient_id) and patient.patient_id.encode() in file.read(2**16)
        return False
    except FileNotFoundError:
        return False
    is_own = label.id_key == patient.id_key and folded(label.issuer) in ("", patient.issuer_key)
    return is_own or (label.id_key, label.study_uid) in studies


def _trainings_with(home: Home, patient: Record) -> Iterator[int]:
    """A run's frozen table names patients by pseudonym, and its outputs are made of that table."""
    for folder in home.archive.training(0).parent.glob("[0-9]*"):
        if any(patient.pseudonym.encode() in table.read_bytes() for table in folder.glob("*.csv")):
            yield int(folder.name)


def expired(home: Home, tx: Transaction, days: int) -> list[Record]:
    """The patients past retention. Each is kept at least while a later scan could be an intra or an outcome scan."""
    schedule = home.settings.rules.schedule
    return erasure.expired(tx, max(days, schedule.treatment_window_days + schedule.outcome_until_days))


def erase_expired(home: Home, database: Database, days: int) -> int:
    """Erase the patients who are past retention, and return how many."""
    with database.transaction() as tx:
        due = expired(home, tx, days)

    def erased(patient: Record) -> bool:
        why = f"nothing new for {days} days"
        return bool(
            erase(
                home,
                database,
                patient,
                "retention",
                why,
                lambda tx: patient.id in {p.id for p in expired(home, tx, days)},
            )
        )

    return sum(map(erased, due))
