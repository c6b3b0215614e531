"""Decisions that correct a patient's analysis."""

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import Field

from service.actions import deciding
from service.web import forms
from service.web.access import Physicist, Viewer
from service.web.bodies import Body, Decided, Json
from service.web.pages import patient_page
from service.web.patient.references import picks
from store import patients
from workers.assessments.decisions import KINDS

router = APIRouter(tags=["Decisions"])


class NewDecision(Body):
    decision: Json = Field(description="`kind`, and that kind's fields as /api/decisions describes them.")
    why: str


@router.get("/api/decisions")
def decision_kinds(caller: Viewer) -> Json:
    """The JSON schema of each kind of decision."""
    return {kind: KINDS[kind].model_json_schema() for kind in KINDS}


@router.get("/api/patients/{patient}/references")
def references(caller: Viewer, patient: int) -> Json:
    """The ROIs, series, doses and other things that this patient's decisions can name, by field."""
    with caller.audited("view", "Viewed the patient", patient) as tx:
        row, objects = patients.get(tx, patient), patients.objects_of(tx, patient)
        decisions = patients.decisions_of(tx, patient)
    return picks(caller.home.archive, row.result or {}, objects, decisions)


@router.get("/patients/{patient}/decide", include_in_schema=False)
def decide_page(caller: Physicist, patient: int, request: Request, kind: str = "match") -> Response:
    """Other parameters fill in the fields of their name."""
    if kind not in KINDS:
        raise HTTPException(404, "There is no such kind of decision.")
    return patient_page(
        "decide.html",
        caller,
        patient,
        kind=kind,
        titles={one: forms.title_of(one) for one in forms.kinds()},
        meaning=forms.meaning_of(kind),
        values=request.query_params,
        picks=references(caller, patient),
    )


@router.post("/api/patients/{patient}/decisions")
def decide(caller: Physicist, patient: int, body: NewDecision) -> Decided:
    """Store a decision. The reports that it bears on are superseded."""
    if not isinstance(body.decision.get("kind"), str):
        raise ValueError(f"A decision needs a kind. There are: {', '.join(KINDS)}.")
    with caller.transaction(patient) as tx:
        number = deciding.decide(tx, patient, body.decision, caller, body.why)
    return Decided(message=f"Decision {number} is stored.", decisions=[number])
