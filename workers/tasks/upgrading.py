"""Keeping issued reports across an upgrade: only what arrives or is decided afterwards supersedes one."""

from collections.abc import Callable, Mapping

from store.database import Database, Record
from store.reports import upgrades
from workers.analysis.cache import ALGORITHM_VERSION
from workers.analysis.case import Case
from workers.analysis.decisions import MoveStudy, Reissue
from workers.reports.due import Current
from workers.reports.report import WITHDRAWN, Content, Report
from workers.tasks.cases import Snapshot, issued_report


def standing(
    database: Database,
    taken: Snapshot,
    latest: Mapping[str, Record],
    due: Mapping[str, Report],
    said: Callable[[str], Content],
    current_of: Callable[[Case], Current[Report]],
) -> set[str]:
    """The keys of the reports that are due only because the rules are new. Their latest issues are kept."""
    earlier = [key for key in due if key in latest and issued_report(latest[key]).pins.algorithm != ALGORITHM_VERSION]
    if not (earlier and taken.before_upgrade):
        return set()
    since = [one.decision for one in taken.case.decisions[len(taken.before_upgrade.decisions) :]]
    if any(isinstance(decision, MoveStudy) for decision in since):
        return set()  # the objects that it moved are in neither case
    before, kept = current_of(taken.before_upgrade), set()
    for key, report, content in ((key, due[key], said(key)) for key in earlier):
        then = before.reportable.get(key) or before.withdrawal(key, issued_report(latest[key]))
        series_uid = report.series_to_reissue(content)
        is_reissued = any(isinstance(one, Reissue) and one.series == series_uid for one in since)
        if then and then.fingerprint == report.fingerprint and not is_reissued:
            kept.add(key)
            # One that would be withdrawn keeps its own fingerprint, or it would pass for withdrawn already.
            fingerprint = latest[key].fingerprint if report.fingerprint == WITHDRAWN else report.fingerprint
            with database.transaction() as tx:
                upgrades.keep(tx, latest[key].id, fingerprint, series_uid, report.differences(content))
    return kept
