"""The rules of the site's model registry."""

from typing import Any, cast, get_args

from models.model_file import ModelFile
from models.necrosis.model_file import NetworkFile
from models.statistics.prospective import ProspectiveScore
from models.tasks import Model, Task, parse_model
from service.exporting import cohort_of
from store import registry
from store.database import Record, Transaction
from workers.features.profiles import PROFILES

_NO_PROFILE = "The model does not say which feature profile its table had. Name it with --profile."


def model_of(row: Record) -> Model:
    return parse_model(row.file, f"Model {row.id}")


def with_profile(model: Model, profile: str | None) -> Model:
    """A model from a table that said nothing of its features, with the profile that the user vouches for."""
    if profile is None or profile == model.card.profile:
        return model
    if profile not in PROFILES:
        raise ValueError(f"There is no profile {profile}. There are: {', '.join(PROFILES)}.")
    if model.card.profile:
        raise ValueError(f"The model was trained on the {model.card.profile} profile, not on {profile}.")
    card = model.card.model_copy(update={"profile": profile, "profile_hash": PROFILES[profile].hash})
    return model.model_copy(update={"card": card})


def unusable(model: Model) -> str | None:
    """Why this site cannot run a model, if so."""
    # Imported here, as listing the models needs none of the analysis.
    from workers.analysis import predicting
    from workers.assessments.kinds import assessor

    task: Any = model.card.task
    if task not in get_args(Task) or isinstance(model, NetworkFile) != (task == "necrosis"):
        return f"This model is for study only. A site runs those of `train` {', '.join(get_args(Task))}."
    if task != "necrosis" and model.card.profile is None and any("__" in column for column in model.inputs):
        return _NO_PROFILE
    return predicting.unusable(cast(ModelFile, model)) if task == "pulsar" else assessor(task).unusable(model)


def require_reportable(model: Model) -> None:
    if not model.card.released:
        raise ValueError("This model did not pass the release gate, so it cannot reach a report. It can run in shadow.")
    if reason := unusable(model):
        raise ValueError(reason)


def add(tx: Transaction, model: Model, who: str) -> str:
    if model.card.profile is None and isinstance(model, ModelFile):
        raise ValueError(_NO_PROFILE)
    if reason := unusable(model):
        raise ValueError(reason)
    registry.add(tx, model.id, model.card.task, model.to_bytes().decode(), who)
    return model.id


def set_state(tx: Transaction, prefix: str, state: registry.State, who: str) -> str:
    row = registry.named(tx, prefix)
    if state == "active":
        require_reportable(model_of(row))
    registry.set_state(tx, row.id, state, who)
    return str(row.id)


def add_signature(tx: Transaction, who: str) -> str:
    """The published signature, standardised on the site's lesions, running in shadow."""
    from models.pulsar.signature import INPUTS, freeze_signature
    from service.pulsar import cohort as site_cohort

    cohort = site_cohort.gather(tx, need_outcome=False)
    rows = [{name: row.get(name) for name in ("patient_id", *INPUTS)} for row in site_cohort.rows(tx, cohort, "paper")]
    names = [str(row["patient_id"]) for row in rows]
    model = freeze_signature(rows, names, paper_profile_hash=PROFILES["paper"].hash, synthetic=cohort.synthetic)
    return set_state(tx, add(tx, model, who), "shadow", who)


def prospective(tx: Transaction, row: Record) -> ProspectiveScore:
    """How a model has done on lesions that it scored before their outcome was known."""
    return cohort_of(row.task).prospective(tx, model_of(row))
