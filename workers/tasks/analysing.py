"""A patient's analysis: what the report needs, then the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import structlog

from store import assessments, jobs, outbox, patients, results
from store.database import Database, Record, Transaction
from store.home import Home
from workers.analysis.cache import RELEASE, Cache
from workers.analysis.core import analyse
from workers.analysis.decisions import Decisions
from workers.analysis.drafts import Draft
from workers.analysis.predicting import Forecast, Predictor, with_predictions
from workers.analysis.radiomics import feature_sets
from workers.analysis.result import FORMAT, Result
from workers.assessments.kinds import candidates
from workers.features.profiles import PROFILES
from workers.reports.changes import differences
from workers.reports.issue import Review
from workers.reports.structured_report import structured_report
from workers.tasks.cases import Snapshot, cache_of, snapshot
from workers.tasks.issuing import Signed, commit, redraft, sign
from workers.tasks.upgrading import Due, standing

log = structlog.get_logger()


def report(home: Home, database: Database, job: jobs.Claim) -> None:
    """Results, reports and the outbox are committed together, and only under the lease."""
    with database.transaction() as tx:
        taken = snapshot(tx, home, job.patient)
    cache = cache_of(home, job.patient)
    analysis, forecasts = with_predictions(analyse(taken.case, cache), taken.case, taken.models, cache)
    kept = standing(
        database,
        taken,
        taken.latest,
        {draft.time_point: partial(_due, database, taken, draft) for draft in analysis.drafts},
        lambda case: {draft.time_point: draft.fingerprint for draft in analyse(case, cache).drafts},
    )
    due = [draft for draft in analysis.drafts if draft.time_point not in kept]
    drafts = [(draft, None) for draft in due] + list(_reviewed(database, taken, cache, due))
    reports = [(draft, _signed(home, database, taken, draft, review)) for draft, review in drafts]

    with database.transaction() as tx:
        if jobs.finish(tx, job, analysis.deadline):
            newcomers = [o for o in patients.objects_of(tx, job.patient) if o.digest not in taken.objects]
            decided = len(patients.decisions_of(tx, job.patient)) > len(taken.case.decisions)
            reports = [pair for pair in reports if not decided and not _is_overtaken(pair[0], newcomers)]
        is_new = results.save_analysis(tx, job.patient, analysis.result.to_json(), FORMAT, RELEASE)
        results.save_progress(tx, job.patient, analysis.waits, analysis.unused)
        for identity in set(analysis.identities) - set(taken.case.identities):
            results.save_identity(tx, job.patient, identity.label, identity.tracking_uid, identity.rois)
        for _, signed in reports:
            commit(tx, home, job.patient, signed)
        _save_forecasts(tx, job.patient, forecasts, shadow=False)
        latest = outbox.latest_reports(tx, job.patient)
        if awaited := any(row.for_sending and "pdf" not in row.digests for row in latest):
            jobs.request(tx, job.patient, "print", live=True)
        if reports or {region.key for region in analysis.regions} - results.feature_keys_of(tx, job.patient):
            jobs.request(tx, job.patient, "complete", live=awaited)
        if is_new or reports or analysis.unused or taken.case.decisions or any(row.reviewer for row in latest):
            for kind in sorted(candidates(taken.case, analysis) | assessments.kinds_of(tx, job.patient)):
                jobs.request(tx, job.patient, kind, live=any(row.live for row in taken.objects.values()))
    for draft, _ in reports:
        log.info("report issued", patient=job.patient, time_point=draft.time_point, revision=draft.revision)


def complete(home: Home, database: Database, job: jobs.Claim) -> None:
    """Every feature in both profiles, what the next report will need, and the predictions of shadow models."""
    with database.transaction() as tx:
        taken, stored = snapshot(tx, home, job.patient), results.feature_keys_of(tx, job.patient)
    cache = cache_of(home, job.patient)
    analysis = analyse(taken.case, cache)
    regions = [region for region in analysis.regions if region.key not in stored]
    # A set's key is a hash of its inputs, so it is right whoever holds the lease by now.
    for sets in feature_sets(regions, analysis.scans, home.settings.work.processes, perturbed=True):
        with database.transaction() as tx:
            for one in sets:
                profile = one.profile, PROFILES[one.profile].hash
                results.save_feature_set(tx, job.patient, one.key, profile, one.values, one.perturbed, one.absent)
    predictor, result = Predictor(analysis, cache), analysis.result
    if taken.models.active:
        predictor.prepare(taken.models.files[taken.models.active], result.lesions)
    forecasts = [
        one for model in taken.shadows for one in predictor.forecasts(model, result.lesions, result.time_points)
    ]
    with database.transaction() as tx:
        jobs.finish(tx, job)
        _save_forecasts(tx, job.patient, forecasts, shadow=True)


def _reviewed(
    database: Database, taken: Snapshot, cache: Cache, due: Sequence[Draft]
) -> Iterator[tuple[Draft, Review | None]]:
    """Reviewed reports, to be issued again as verified. A review lapses when its report is superseded."""
    for key, latest in taken.latest.items():
        if latest.reviewer and all(draft.time_point != key for draft in due):
            with database.transaction() as tx:
                row = outbox.get(tx, latest.id)
            if row and (found := redraft(taken.case, cache, row)):
                yield replace(found[0], predecessor=taken.case.reports[key]), Review(row.reviewer, row.review_at)


def _said(database: Database, latest: Record) -> Result:
    with database.transaction() as tx:
        row = outbox.get(tx, latest.id)
    if row is None:
        raise jobs.LeaseLost  # the patient has been erased
    return Result.from_json(row.content)


def _due(database: Database, taken: Snapshot, draft: Draft) -> Due:
    said = _said(database, taken.latest[draft.time_point])
    scans = draft.time_points or said.time_points
    return Due(draft.fingerprint, scans[-1].series_uid, differences(said, draft))


def _signed(home: Home, database: Database, taken: Snapshot, draft: Draft, review: Review | None) -> Signed:
    latest = taken.latest.get(draft.time_point)
    previous = _said(database, latest) if latest else None
    is_reissue = draft.pins.decision > (draft.predecessor.pins.decision if draft.predecessor else 0)
    asked = is_reissue and Decisions(taken.case.decisions).asks_to_send(draft.pins.decision)
    wanted = any(taken.objects[instance.file.digest].wants_report for instance in draft.own_inputs)
    for_sending = asked or wanted or bool(latest and latest.was_posted)
    sr = structured_report(draft, taken.case.now, previous, review)
    return sign(home, taken.case, draft, sr, for_sending=for_sending, review=review)


def _is_overtaken(draft: Draft, newcomers: Sequence[Record]) -> bool:
    """Whether something that arrived meanwhile may change this report. Images of other series do not count."""
    series = {scan.header.series_uid for scan in draft.scans.values()}
    places = {uid for one in draft.evidence for uid in (one.header.study_uid, one.header.frame_uid) if uid}
    return any(o.series_uid in series if o.is_image else places & {o.study_uid, o.frame_uid} for o in newcomers)


def _save_forecasts(tx: Transaction, patient: int, forecasts: Sequence[Forecast], *, shadow: bool) -> None:
    for one in forecasts:
        lesion = one.label, one.time_point
        results.save_forecast(tx, patient, lesion, one.to_json(), shadow=shadow, before_outcome=one.before_outcome)
