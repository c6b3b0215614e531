"""A patient's necrosis or bevacizumab assessment, and its reports."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import cast

import structlog
from pydantic import TypeAdapter

from models.tasks import Model
from store import assessments, jobs, outbox, patients, registry, results
from store.database import Database, Record, Transaction
from store.home import Home
from workers.analysis.cache import RELEASE
from workers.analysis.case import Case
from workers.analysis.core import analyse
from workers.analysis.decisions import Decisions
from workers.assessments.kinds import assessor
from workers.assessments.notices import Notice, due, notice_of, series_of
from workers.assessments.statement import Assessment, InUse, Kind, Statement
from workers.reports.issue import Issue, Review
from workers.reports.statements import statement_pdf, statement_sr
from workers.tasks.cases import PINS, Snapshot, cache_of, issued_report, snapshot, stored_model
from workers.tasks.issuing import Signed, archived, commit, printed
from workers.tasks.upgrading import Due, standing

log = structlog.get_logger()

_STATEMENT: TypeAdapter[Statement | None] = TypeAdapter(Statement | None)


@dataclass(frozen=True)
class _Site:
    """What the store knows of a patient for one assessment."""

    taken: Snapshot
    latest: Mapping[str, Record]
    models: InUse[Model]
    is_news: bool
    """Whether the patient's last object or decision came after the active model did."""


def assess(home: Home, database: Database, job: jobs.Claim) -> None:
    kind = cast(Kind, job.stage)
    with database.transaction() as tx:
        site = _read(tx, home, job.patient, kind)
    case, cache = site.taken.case, cache_of(home, job.patient)
    analysis = analyse(case, cache)
    found = assessor(kind).assess(case, analysis, site.models, cache)
    issued = {key: issued_report(row) for key, row in site.latest.items()}
    notices = list(due(kind, case, analysis, found, issued))

    def fingerprints_of(earlier: Case) -> dict[str, str]:
        then = analyse(earlier, cache)
        blank = {key: replace(report, fingerprint="") for key, report in issued.items()}
        assessed = assessor(kind).assess(earlier, then, site.models, cache)
        return {notice.key: notice.fingerprint for notice in due(kind, earlier, then, assessed, blank)}

    described = {notice.key: partial(_due, site, notice) for notice in notices}
    kept = standing(database, site.taken, site.latest, described, fingerprints_of)
    reports = [_signed(home, site, notice, None) for notice in notices if notice.key not in kept]
    reports += [_signed(home, site, *one) for one in _reviewed(kind, site, found)]

    with database.transaction() as tx:
        if jobs.finish(tx, job):
            return
        if _has_changed(tx, job.patient, site.taken):
            jobs.request(tx, job.patient, kind, live=False)
            return
        assessments.save(tx, job.patient, kind, found.content if found else None, RELEASE)
        for one in found.forecasts if found else ():
            lesion = one.label, one.time_point
            results.save_forecast(
                tx, job.patient, lesion, one.content, shadow=one.shadow, before_outcome=one.before_outcome
            )
        for signed in reports:
            commit(tx, home, job.patient, signed)
    for signed in reports:
        log.info("report issued", patient=job.patient, kind=kind, revision=signed.report.revision)


def _has_changed(tx: Transaction, patient: int, taken: Snapshot) -> bool:
    """An arrival or a decision makes only the adaptation report due, so this job's counter cannot tell."""
    digests = {one.digest for one in patients.objects_of(tx, patient)}
    return digests != taken.objects.keys() or len(patients.decisions_of(tx, patient)) != len(taken.case.decisions)


def _read(tx: Transaction, home: Home, patient: int, kind: Kind) -> _Site:
    taken = snapshot(tx, home, patient)
    rows = filter(None, (outbox.get(tx, row.id) for row in outbox.latest_reports(tx, patient, kind)))
    latest = {row.time_point: row for row in rows}
    decisions = Decisions(taken.case.decisions)
    pinned = {
        key: row.pins["model"]
        for key, row in latest.items()
        if row.pins["model"] and row.pins["decision"] >= decisions.last_reissue(row.content["series_uids"])
    }
    stored = registry.in_use(tx, kind, pinned.values())
    files = {row.id: stored_model(row.file) for row in stored}
    active = next((row.id for row in stored if row.state == "active"), None)
    shadows = [files[row.id] for row in stored if row.state == "shadow"]
    models = InUse(files.get(active), shadows, {key: files[model] for key, model in pinned.items()})
    inputs: list[datetime] = [row.received_at for row in taken.objects.values()]
    inputs += [row.decided_at for row in patients.decisions_of(tx, patient)]
    is_news = bool(active and inputs and max(inputs) > registry.changes(tx, active)[-1].changed_at)
    return _Site(taken, latest, models, is_news)


def _reviewed(kind: Kind, site: _Site, found: Assessment | None) -> Iterator[tuple[Notice, Review]]:
    """Reviewed reports, to be issued again as verified. Only the pictures are made afresh."""
    for subject in found.subjects if found else ():
        row = site.latest.get(subject.key)
        if row and row.reviewer:
            said = replace(subject, statement=_said(row) or subject.statement)
            notice = notice_of(kind, site.taken.case, said, issued_report(row))
            # Under a newer fingerprint, the old words would keep the new ones from ever being issued.
            if notice.fingerprint == row.fingerprint:
                yield notice, Review(row.reviewer, row.review_at)


def _said(row: Record | None) -> Statement | None:
    return _STATEMENT.validate_python(row.content["statement"]) if row else None


def _due(site: _Site, notice: Notice) -> Due:
    row, subject = site.latest[notice.key], notice.subject
    if subject is None:
        return Due(notice.fingerprint, row.content["series_uids"][0], ["It would be withdrawn."])
    is_same = subject.statement == _said(row)
    return Due(
        notice.fingerprint,
        series_of(subject)[0],
        [] if is_same else ["The dose or the lesions that it rests on differ."],
    )


def _signed(home: Home, site: _Site, notice: Notice, review: Review | None) -> Signed:
    """Activating a model writes a report on each past patient, and sends none of them unless asked."""
    latest, subject, now = site.latest.get(notice.key), notice.subject, site.taken.case.now
    is_reissue = latest and notice.pins.decision > latest.pins["decision"]
    asked = bool(is_reissue) and Decisions(site.taken.case.decisions).asks_to_send(notice.pins.decision)
    wanted = any(site.taken.objects[one.file.digest].wants_report for one in notice.cover.evidence)
    sr = statement_sr(notice, now, _said(latest), review)
    issue = Issue(now, sr.sop_uid, sr.series_uid, review=review)
    report = outbox.Report(
        kind=notice.cover.kind,
        time_point=notice.key,
        revision=notice.cover.revision,
        fingerprint=notice.fingerprint,
        sop_uid=sr.sop_uid,
        series_uid=sr.series_uid,
        study=dict(notice.cover.study),
        pins=PINS.dump_python(notice.pins, mode="json"),
        content={
            "statement": _STATEMENT.dump_python(subject.statement if subject else None, mode="json"),
            "time_points": [{"date": str(subject.statement.date)}] if subject else [],
            "series_uids": series_of(subject) if subject else [],
        },
        for_sending=asked or (wanted and site.is_news) or bool(latest and latest.was_posted),
        reviewed_by=review.reviewer if review else None,
        reviewed_at=review.at if review else None,
    )
    pdf = statement_pdf(notice, issue, _said(latest))
    return Signed(report, {"sr": archived(home, [sr]), **printed(home, notice.cover, pdf, issue)})
