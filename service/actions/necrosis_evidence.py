"""A patient's necrosis risk with some variables changed, to ask "what if?". Nothing is stored."""

from collections.abc import Mapping

from models.files.prediction import Withheld
from models.necrosis.model_file import NetworkFile
from models.necrosis.risk import Risk
from models.necrosis.variables import NECROSIS
from models.tables.table import column_key
from store import assessments, registry
from store.database import Record, Transaction
from store.identity import is_phantom_issuer
from workers.assessments.necrosis.findings import NecrosisFindings


def findings_of(tx: Transaction, patient: int) -> NecrosisFindings:
    row = assessments.latest(tx, patient, "necrosis")
    if row is None:
        raise ValueError("This patient has no necrosis factors: no dose is on file, or they are still being measured.")
    return NecrosisFindings.from_json(row.content)


def reporting_model(tx: Transaction, findings: NecrosisFindings) -> NetworkFile:
    if findings.model is None:
        raise ValueError("No necrosis model has scored this patient. Activate one.")
    return NetworkFile.parse(registry.named(tx, findings.model).file, f"Model {findings.model}")


def evidence_with(findings: NecrosisFindings, changes: Mapping[str, str]) -> dict[str, object]:
    """A patient's variables with these changes. A blank makes one unknown; the fractionation stays the patient's."""
    names = [variable.name for variable in NECROSIS.variables]
    evidence: dict[str, object] = dict(findings.row)
    for name, value in changes.items():
        if column_key(name) not in names:
            raise ValueError(f'There is no variable "{name[:40]}". There are: {", ".join(names)}.')
        try:
            evidence[column_key(name)] = NECROSIS[column_key(name)].read(value)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return evidence


def score_for(model: NetworkFile, patient: Record, evidence: Mapping[str, object]) -> Risk | Withheld:
    from workers.assessments.necrosis.assessing import score  # showing a stored risk needs none of the analysis

    return score(model, evidence, is_phantom=is_phantom_issuer(patient.issuer))
