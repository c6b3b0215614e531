"""Reading a patient's case from the store."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import cast

from pydantic import TypeAdapter

from models.model_file import ModelFile
from models.tasks import Model, parse_model
from store import outbox, patients, registry, results, upgrades
from store.database import Record, Transaction
from store.home import Home
from workers.analysis.cache import Cache
from workers.analysis.case import Case, Identity, IssuedReport, Pins
from workers.analysis.decisions import Decisions, Recorded, parse
from workers.analysis.predicting import Models
from workers.dicom.objects import File

PINS = TypeAdapter(Pins)


@dataclass(frozen=True)
class Snapshot:
    """A case, with what the store knows of it besides."""

    case: Case
    objects: dict[str, Record]
    latest: dict[str, Record]
    """Each time point's latest adaptation report."""
    models: Models
    shadows: list[ModelFile]
    before_upgrade: Case | None
    """The case with only the objects and decisions that an earlier release analysed, if one reported on it."""


@lru_cache(maxsize=16)
def stored_model(file: str) -> Model:
    return parse_model(file, "A stored model")


def cache_of(home: Home, patient: int) -> Cache:
    return Cache(home.cache / str(patient))


def issued_report(row: Record) -> IssuedReport:
    pins = PINS.validate_python({"algorithm": "2", **row.pins})
    if pins.algorithm == "2" and pins.rules.schedule.plan_covers == "course":  # its default, not the site's word
        schedule = pins.rules.schedule.model_copy(update={"plan_covers": None})
        pins = replace(pins, rules=pins.rules.model_copy(update={"schedule": schedule}))
    return IssuedReport(row.fingerprint, row.revision, row.sop_uid, row.series_uid, row.study, pins)


def _recorded(row: Record) -> Recorded:
    return Recorded(row.id, parse(row.decision), row.who, row.why)


def snapshot(tx: Transaction, home: Home, patient: int) -> Snapshot:
    row, objects = patients.get(tx, patient), patients.objects_of(tx, patient)
    latest = outbox.latest_reports(tx, patient, "adaptation")
    reports = {report.time_point: issued_report(report) for report in latest}
    models = registry.in_use(tx, "pulsar", {report.pins.model for report in reports.values() if report.pins.model})
    archive, decisions = home.archive, patients.decisions_of(tx, patient)
    case = Case(
        patient_id=row.patient_id,
        issuer=row.issuer,
        files=[
            File(o.digest, archive.path(o.digest), o.series_uid, o.received_at if o.live else None) for o in objects
        ],
        rules=Decisions(map(_recorded, patients.naming_decisions(tx))).with_name_rules(home.settings.rules),
        decisions=[*map(_recorded, decisions)],
        identities=[Identity(i.label, i.tracking_uid, tuple(i.rois)) for i in results.identities_of(tx, patient)],
        reports=reports,
        stored_file=archive.path,
        now=tx.value("SELECT clock_timestamp()"),
    )
    files = {model.id: cast(ModelFile, stored_model(model.file)) for model in models}
    shadows = [files[model.id] for model in models if model.state == "shadow"]
    active = next((model.id for model in models if model.state == "active"), None)
    before = None
    if until := upgrades.seen_until(tx, patient):
        seen = [file for file, row in zip(case.files, objects, strict=True) if row.received_at <= until]
        before = replace(case, files=seen, decisions=case.decisions[: sum(d.decided_at <= until for d in decisions)])
    by_digest, by_time_point = {o.digest: o for o in objects}, {r.time_point: r for r in latest}
    return Snapshot(case, by_digest, by_time_point, Models(files, active), shadows, before)
