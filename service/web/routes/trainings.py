"""Training runs on the site's cohort."""

from functools import lru_cache
from pathlib import Path
from typing import Literal

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import HTMLResponse
from pydantic import Field, ValidationError

from models.loading import read_model
from models.settings import settings_of
from service.actions import registry
from service.web.access import Caller, Physicist, Viewer
from service.web.bodies import Body, Done, Json
from service.web.tasks import TaskName, summary_of
from store import trainings
from store.console import listings

router = APIRouter(tags=["Models"])

_SANDBOX = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"


class NewTraining(Body):
    task: TaskName = "pulsar"
    settings: Json = Field(default_factory=dict, description="As the options of `deltaomics train`.")
    third_course: bool = Field(False, description="For pulsar: keep lesions that had a third course.")


class Started(Done):
    training: int


class Adoption(Body):
    file: str = Field(description="That of one of the run's `candidates`.")
    state: Literal["added", "active", "shadow"]


class Adopted(Done):
    model: str


def _outputs(caller: Caller, training: int) -> Path:
    with caller.database.transaction() as tx:
        if [run.state for run in listings.trainings(tx, training)] != ["done"]:
            raise HTTPException(404, "There is no such finished training run.")
    return caller.home.archive.training(training) / "outputs"


@lru_cache(maxsize=64)
def _candidates(outputs: Path) -> list[Json]:
    """A finished run's validated models: the released one first, then by AUC."""
    models = {path.name: read_model(path) for path in outputs.glob("validated-*.json")}
    found = [{"file": name, "id": model.id} | summary_of(model.card) for name, model in models.items()]
    return sorted(found, key=lambda one: (not one["released"], -(one["validated_auc"] or {}).get("value", 0)))


@router.get("/api/trainings")
def runs(caller: Viewer) -> Json:
    """The latest 20 training runs, with their progress, verdict and validated models."""
    with caller.database.transaction() as tx:
        rows = listings.trainings(tx)
    folders = {run.id: caller.home.archive.training(run.id) / "outputs" for run in rows if run.state == "done"}
    return {
        "trainings": [
            run._asdict() | {"candidates": _candidates(folders[run.id]) if run.id in folders else []} for run in rows
        ]
    }


@router.post("/api/trainings")
def train(caller: Physicist, body: NewTraining) -> Started:
    """Train and validate on the site's cohort, one run of a task at a time."""
    from service.actions import training

    try:
        settings = settings_of(body.task).model_validate(body.settings)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"Wrong setting {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from None
    if body.third_course and body.task != "pulsar":
        raise ValueError("Only pulsar takes third_course.")
    with caller.database.transaction() as tx:
        if busy := [run.id for run in listings.trainings(tx) if (run.task, run.state) == (body.task, "running")]:
            raise HTTPException(409, f"Training run {busy[0]} is under way. Wait for it, or stop it.")
    number = training.start(caller.home, caller.database, body.task, settings, caller, third_course=body.third_course)
    return Started(message=f"Training run {number} has started.", training=number)


@router.post("/api/trainings/{training}/stop")
def stop(caller: Physicist, training: int) -> Done:
    """Give up a run that is under way."""
    with caller.audited("change", f"Stopped training run {training}") as tx:
        if [run.state for run in listings.trainings(tx, training)] != ["running"]:
            raise HTTPException(404, "There is no such training run under way.")
        trainings.end(tx, training, "failed", f"Stopped by {caller.name}.")
    return Done(message=f"Training run {training} is stopped.")


@router.get("/api/trainings/{training}/report")
def validation_report(caller: Viewer, training: int) -> Response:
    """A run's validation report, as a page that can run no script and reach nothing."""
    report = _outputs(caller, training) / "report.html"
    with caller.audited("view", f"Viewed the validation report of run {training}"):
        return HTMLResponse(report.read_bytes(), headers={"Content-Security-Policy": _SANDBOX})


@router.post("/api/trainings/{training}/models")
def adopt(caller: Physicist, training: int, body: Adoption) -> Adopted:
    """Add one of a run's validated models to the site. Only the released one can be active."""
    outputs = _outputs(caller, training)
    if body.file not in (files := [one["file"] for one in _candidates(outputs)]):
        raise ValueError(f"This run has no such validated model. It has: {', '.join(files) or 'none'}.")
    with caller.database.transaction() as tx:
        model = registry.add(tx, read_model(outputs / body.file), caller)
        if body.state != "added":
            registry.set_state(tx, model, body.state, caller)
    return Adopted(message=f"Model {model} is {'in ' * (body.state == 'shadow')}{body.state}.", model=model)
