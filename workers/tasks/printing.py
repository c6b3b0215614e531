"""The PDF of an issued report. It follows the SR, so that the SR never waits for pictures."""

from dataclasses import replace

from store import jobs
from store.database import Database
from store.home import Home
from store.reports import outbox
from workers.analysis.pipeline import analyse
from workers.reports.adaptation import adaptation_reports
from workers.reports.report import Issue, Review
from workers.tasks.cases import cache_of, issued_report, snapshot
from workers.tasks.issuing import archived, as_issued, printed_formats


def print_due(home: Home, database: Database, job: jobs.Job) -> None:
    """The `print` job: print a patient's reports that are for sending. Others are printed when someone opens them."""
    with database.transaction() as tx:
        due = [row.id for row in outbox.latest_reports(tx, job.patient, "adaptation") if row.for_sending]
    for report in sorted(due, reverse=True):
        print_report(home, database, report)
    with database.transaction() as tx:
        jobs.finish(tx, job)


def print_report(home: Home, database: Database, report: int) -> bool:
    """Print a report, unless its inputs have changed since its issue. Returns whether it now has its PDF."""
    with database.transaction() as tx:
        row = outbox.get(tx, report)
        if row is None or "pdf" in row.digests:
            return row is not None
        case, before = snapshot(tx, home, row.patient).case, outbox.predecessor(tx, report)
    current = adaptation_reports(case, analyse(case, cache_of(home, row.patient)))
    if not (issued := as_issued(current, row, row.content)):
        return False
    review = Review(row.reviewed_by, row.reviewed_at) if row.reviewed_by else None
    issue = Issue(row.issued_at, row.series_uid, before.content if before else None, review, row.sop_uid)
    issued = replace(issued, predecessor=issued_report(before) if before else None)
    documents = archived(home, issued, issue, printed_formats(home))
    with database.transaction() as tx:
        for name, pages in documents.items():
            outbox.add_documents(tx, report, name, pages)
        outbox.post(tx, report, home.settings.destinations)
    return True
