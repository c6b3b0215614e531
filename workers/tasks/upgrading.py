"""An upgrade supersedes no report. Only what arrives or is decided afterwards does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from store import upgrades
from store.database import Database, Record
from workers.analysis.cache import ALGORITHM_VERSION
from workers.analysis.case import Case
from workers.analysis.decisions import MoveStudy, Reissue
from workers.analysis.drafts import WITHDRAWN
from workers.tasks.cases import Snapshot, issued_report


@dataclass(frozen=True)
class Due:
    """A report that today's rules would issue: a series that it is about, and how it differs from the latest one."""

    fingerprint: str
    series_uid: str
    changes: Sequence[str]


def standing(
    database: Database,
    taken: Snapshot,
    latest: Mapping[str, Record],
    describe: Mapping[str, Callable[[], Due]],
    fingerprints_of: Callable[[Case], Mapping[str, str]],
) -> set[str]:
    """Of the reports that are due, by time point, those that are so only because the rules are new. They are kept.

    `fingerprints_of` gives the reports that are due for a case. It is asked about the case before the upgrade.
    """
    earlier = [k for k in describe if k in latest and issued_report(latest[k]).pins.algorithm != ALGORITHM_VERSION]
    if not (earlier and taken.before_upgrade):
        return set()
    since = [one.decision for one in taken.case.decisions[len(taken.before_upgrade.decisions) :]]
    if any(isinstance(decision, MoveStudy) for decision in since):
        return set()  # the objects that it moved are in neither case
    blank = {key: replace(report, fingerprint="") for key, report in taken.case.reports.items()}
    before = fingerprints_of(replace(taken.before_upgrade, reports=blank))
    reissued = {decision.series for decision in since if isinstance(decision, Reissue)}
    due = {key: describe[key]() for key in earlier}
    kept = {key for key, one in due.items() if before.get(key) == one.fingerprint and one.series_uid not in reissued}
    with database.transaction() as tx:
        for key in kept:
            # One that would be withdrawn keeps its own fingerprint, or it would pass for withdrawn already.
            fingerprint = latest[key].fingerprint if due[key].fingerprint == WITHDRAWN else due[key].fingerprint
            upgrades.keep(tx, latest[key].id, fingerprint, due[key].series_uid, due[key].changes)
    return kept
