"""The site's necrosis cohort, as the table that `train` reads."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING

from models.necrosis.cohort import FOLLOW_UP
from models.necrosis.fractionation import ALPHA_BETA, DOSE_PER_FRACTION, FRACTIONS
from models.necrosis.model_file import NetworkFile
from models.necrosis.variables import NECROSIS
from models.statistics.prospective import ProspectiveScore
from workers.assessments.cohorts import name_of, real_or_phantoms, scored_by
from workers.assessments.interface import CohortTable, Row, Site

if TYPE_CHECKING:
    from workers.assessments.necrosis.findings import FollowUp, NecrosisFindings

COLUMNS = (
    NECROSIS.patient_id, NECROSIS.outcome, *(variable.name for variable in NECROSIS.variables),
    FOLLOW_UP, FRACTIONS, DOSE_PER_FRACTION, ALPHA_BETA, "meta__grade", "meta__necrosed_lesions", "meta__anatomy",
)  # fmt: skip


def cohort_rows(site: Site, *, identified: bool = False) -> CohortTable:
    """The training table: a row for each patient with a usable outcome, and counts of those left out, by reason."""
    from workers.assessments.necrosis.findings import NecrosisFindings  # not needed to list the models

    patients, synthetic = real_or_phantoms(site.assessed("necrosis"))
    exclusions: Counter[str] = Counter()
    rows, alpha_beta_gy = [], _alpha_beta_gy(patients)
    for patient in patients:
        findings = NecrosisFindings.from_json(patient.content)
        outcome = _usable_outcome(patient, findings, alpha_beta_gy)
        if isinstance(outcome, str):
            exclusions[outcome] += 1
            continue
        row = {name: int(value) if isinstance(value, bool) else value for name, value in findings.row.items()} | {
            NECROSIS.patient_id: name_of(patient, identified),
            NECROSIS.outcome: int(outcome.grade > 0),
            FOLLOW_UP: outcome.followup_months,
            "meta__grade": outcome.grade,
            "meta__necrosed_lesions": " ".join(outcome.lesions),
            "meta__anatomy": " ".join(sorted(set(filter(None, findings.factors.anatomy.values())))),
        }
        rows.append([row.get(column) for column in COLUMNS])
    return CohortTable(COLUMNS, rows, synthetic, exclusions)


def _alpha_beta_gy(patients: Sequence[Row]) -> float | None:
    """That of the latest assessment, and so today's setting."""
    latest = max(patients, key=lambda patient: patient.id, default=None)
    return latest.content["factors"]["alpha_beta_gy"] if latest else None


def _usable_outcome(patient: Row, findings: "NecrosisFindings", alpha_beta_gy: float | None) -> "FollowUp | str":
    """Or why the patient is left out."""
    if patient.is_due:
        return "new input not assessed yet"
    if findings.outcome is None:
        return "no outcome entered"
    if findings.outcome.exclusion:
        return findings.outcome.exclusion
    if findings.factors.alpha_beta_gy != alpha_beta_gy:
        return "measured with another alpha/beta (see `deltaomics retry`)"
    return "dose in doubt" if findings.factors.values["fractions"].value is None else findings.outcome


def prospective(site: Site, model: NetworkFile) -> ProspectiveScore:
    """How a model has done, by its last risk for each patient before the outcome was entered.

    An outcome may be entered late, so a risk that rests on a treatment from the necrosis's onset on does not count.
    """
    patients, last = {one.patient: one for one in site.assessed("necrosis")}, {}
    for said in (one for one in site.forecasts(model.id) if one.patient in patients):
        outcome = patients[said.patient].content["outcome"]
        if (
            outcome
            and not outcome["exclusion"]
            and said.content["treated_until"] < (outcome["first_seen"] or str(date.max))
        ):
            last[said.patient] = patients[said.patient], said.content.get("probability"), outcome["grade"] > 0
    return scored_by(model.card, (one for one in last.values() if one[1] is not None))
