"""One patient's necrosis assessment: the factors, and each model's risk."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

from models.files.card import NOT_FOR_PATIENTS
from models.files.prediction import Withheld
from models.necrosis.model_file import NetworkFile
from models.necrosis.risk import Risk, predict
from models.necrosis.variables import NECROSIS
from store.identity import is_phantom_issuer
from workers.analysis.cache import Cache, fingerprint
from workers.analysis.case import Case, Run
from workers.analysis.pipeline import Analysis
from workers.anatomy.measuring import measure_factors
from workers.assessments.interface import Assessed, Forecast, InUse, Subject
from workers.assessments.necrosis.clinical import clinical_variables, outcome_of
from workers.assessments.necrosis.decisions import NecrosisOutcome, UseLabelMap
from workers.assessments.necrosis.exposure import Exposure, exposure_of
from workers.assessments.necrosis.findings import ISODOSES, Isodoses, NecrosisFindings
from workers.assessments.necrosis.report import illustrations, statement
from workers.reports.adaptation import filed_under

CONVENTIONAL_FRACTIONS = 15
"""No radiosurgery has this many."""

MODEL = NetworkFile


def unusable(model: NetworkFile) -> str | None:
    """Why a site cannot give this model its inputs, if so."""
    known = {variable.name: variable for variable in NECROSIS.variables}
    for variable in model.variables:
        own = known.get(variable.name)
        if own is None or (own.kind, own.choices) != (variable.kind, variable.choices):
            return f"The model needs {variable.name} in a form that is neither measured nor entered here."
    return None


def assess(case: Case, analysis: Analysis, models: InUse[NetworkFile], cache: Cache) -> Assessed | None:
    """Measure a patient's risk factors for necrosis, and score them. None for a patient with no dose."""
    run, rules = Run(case, cache), case.rules.necrosis
    is_phantom = is_phantom_issuer(case.issuer)
    entered = run.decisions.latest(NecrosisOutcome)
    exposure = exposure_of(run, analysis, entered.first_seen if entered else None)
    maps = _label_maps(run, exposure)
    factors = measure_factors(
        exposure.tracked_visits,
        exposure.result,
        analysis.scans,
        cache,
        maps,
        rules.alpha_beta_gy,
        rules.atlas and not is_phantom,
        exposure.missing_dose,
    )
    if factors is None:
        return None
    first, study = exposure.treated[0].visit, filed_under(case, exposure.treated[0], analysis.tracked_visits)
    findings = NecrosisFindings(
        time_point=first.key,
        treated=tuple(tracked.visit.day for tracked in exposure.treated),
        factors=factors,
        isodoses=_isodoses(exposure),
        clinical=clinical_variables(run.decisions, study["PatientSex"].strip().upper()),
        outcome=outcome_of(entered, exposure.treated, analysis.result) if entered else None,
        cautions=exposure.cautions,
    )

    reporting = models.reporting_on(first.key)
    scoring = {model.id: model for model in (*models.shadows, models.active, reporting) if model}
    verdicts = {id_: score(model, findings.row, is_phantom=is_phantom) for id_, model in scoring.items()}
    shown = reporting.id if reporting else None
    span, is_open = {"treated_until": findings.treated[-1].isoformat()}, _is_open(case, exposure)
    forecasts = [
        Forecast("", first.key, asdict(verdict) | span, shadow=id_ != shown, before_outcome=is_open)
        for id_, verdict in verdicts.items()
    ]
    if reporting is None:
        return Assessed(findings.to_json(), (), forecasts)

    findings = findings.scored(verdicts[reporting.id])
    # A report waits for a dose that is on its way, rather than be withheld now and superseded in a minute.
    if analysis.waits or (reporting.card.synthetic and not is_phantom):
        return Assessed(findings.to_json(), (), forecasts)
    if entered and entered.first_seen:  # a report is of the risk before the outcome, whatever that turned out to be
        blind = replace(
            case, decisions=[one for one in case.decisions if not isinstance(one.decision, NecrosisOutcome)]
        )
        unaware = assess(blind, analysis, models, cache)
        return Assessed(findings.to_json(), unaware.subjects if unaware else (), forecasts)
    subject = Subject(
        key=first.key,
        inputs=_inputs(findings, exposure, maps),
        model=reporting.id,
        study=study,
        evidence=list(dict.fromkeys(instance for tracked in exposure.treated for instance in tracked.inputs)),
        statement=statement(findings, reporting, {one.label: one.tracking_uid for one in analysis.result.lesions}),
        illustrations=lambda: illustrations(findings),
    )
    return Assessed(findings.to_json(), [subject], forecasts)


def score(model: NetworkFile, row: Mapping[str, object], *, is_phantom: bool) -> Risk | Withheld:
    """A model's risk for one patient's variables, or why it is withheld. A synthetic model scores only phantoms."""
    if model.card.synthetic and not is_phantom:
        return Withheld("unlike_training", NOT_FOR_PATIENTS, model.id)
    return predict(model, row)


def _label_maps(run: Run, exposure: Exposure) -> dict[str, Path]:
    """By the series that a visit is measured on. A map may have been given for another series of that exam."""
    maps, stored_file = {}, run.case.stored_file
    for visit in (tracked.visit for tracked in exposure.tracked_visits):
        if stored_file and (decision := run.decisions.latest(UseLabelMap, series=visit.exam.series_uids)):
            maps[visit.scan.header.series_uid] = stored_file(decision.file)
    return maps


def _isodoses(exposure: Exposure) -> tuple[Isodoses, ...]:
    keys, found = {tracked.visit.key for tracked in exposure.tracked_visits}, []
    for lesion in exposure.result.lesions:
        for seen in lesion.observations:
            if (
                seen.time_point in keys
                and seen.dose
                and seen.dose.treats
                and seen.dose.fractions
                and seen.dose.fractions < CONVENTIONAL_FRACTIONS
            ):
                volumes_cc = {name: cc for name in ISODOSES if (cc := getattr(seen.dose, name)) is not None}
                found.append(Isodoses(lesion.label, seen.date, seen.dose.fractions, volumes_cc))
    return tuple(one for one in found if one.volumes_cc)


def _is_open(case: Case, exposure: Exposure) -> bool:
    """An outcome that was entered and withdrawn has been seen all the same."""
    entered = (one.decision for one in case.decisions if isinstance(one.decision, NecrosisOutcome))
    outcomes = (outcome_of(decision, exposure.treated, exposure.result) for decision in entered)
    return not any(outcome.grade or not outcome.exclusion for outcome in outcomes)


def _inputs(findings: NecrosisFindings, exposure: Exposure, maps: Mapping[str, Path]) -> str:
    """What the report rests on. Measured values are left out, as an upgrade may move them."""
    treatments = [
        (
            sorted(instance.file.digest for instance in tracked.inputs),
            str(tracked.visit.day),
            sorted(outline.ref for outline in tracked.outlines),
            sorted(
                (plan.dose.key, plan.fractions or 0, plan.factor)
                for plan in tracked.entries
                if plan.dose and not plan.absent
            ),
        )
        for tracked in exposure.treated
    ]
    factors = findings.factors
    return fingerprint(
        treatments,
        [(lesion.label, lesion.roi) for lesion in factors.lesions],
        [(name, factor.sources) for name, factor in factors.values.items()],
        sorted(path.name for path in maps.values()),
        [(name, entry.value) for name, entry in findings.clinical.items()],
        [*map(str, exposure.whole_brain_days)],
        len(exposure.cautions),
    )
