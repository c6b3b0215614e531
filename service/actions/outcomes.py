"""Outcomes that a physicist enters or imports, for lesions that no follow-up contour settles."""

import math
from datetime import date
from pathlib import Path
from typing import Any

from models.tables.dates import read_dates
from models.tables.table import column_key, read_table
from service.actions.actor import Actor
from service.actions.deciding import decide, decisions_of
from service.plurals import counted
from store import patients
from store.database import Record, Transaction
from workers.analysis.decisions import SetOutcome
from workers.assessments.decisions import parse

GONE, NOT_ASSESSABLE = "gone", "not assessable"


def enter(
    tx: Transaction, patient: Record, lesion: str, volume: float | str, day: date | None, actor: Actor, why: str
) -> int:
    """Record the outcome of the episode whose window holds the day. `volume` is in mm3, GONE or NOT_ASSESSABLE."""
    return decide(tx, patient.id, _fields(tx, patient, lesion, volume, day), actor, why, "Entered an outcome")


def _lesions(tx: Transaction, patient: Record) -> list[Any]:
    return list((patients.get(tx, patient.id).result or {}).get("lesions", ()))


def _fields(tx: Transaction, patient: Record, lesion: str, volume: float | str, day: date | None) -> dict[str, Any]:
    named = (known for known in _lesions(tx, patient) if known["label"].casefold() == lesion.casefold())
    outcomes = [one for known in named for one in known["outcomes"]]
    if not outcomes:
        raise ValueError(f"Patient {patient.patient_id} has no staged lesion {lesion}.")
    if volume == NOT_ASSESSABLE:
        return {"kind": "outcome", "roi": outcomes[-1]["roi"], "assessable": False}
    if day is None:
        raise ValueError("An outcome needs the date of its scan.")
    within = [one for one in outcomes if one["window"][0] <= day.isoformat() <= one["window"][1]]
    if not within:
        first, last = outcomes[-1]["window"]
        raise ValueError(f"{day} is outside the outcome window of {lesion}, which is {first} to {last}.")
    return {"kind": "outcome", "roi": within[-1]["roi"], "date": day, "volume_mm3": 0 if volume == GONE else volume}


def _stands(tx: Transaction, patient: Record, fields: dict[str, Any]) -> bool:
    """Whether it is the episode's latest outcome. One given for an ROI that was since replaced may be the episode's."""
    episodes = {
        roi: (lesion["label"], one["episode"])
        for lesion in _lesions(tx, patient)
        for one in (*lesion["observations"], *lesion["outcomes"])
        for roi in one.get("rois", [one.get("roi")])
    }
    own = episodes[fields["roi"]]
    entered = [one for one in decisions_of(tx, patient.id).all(SetOutcome) if episodes.get(one.roi, own) == own]
    return entered[-1:] == [parse(fields)]


def import_table(tx: Transaction, path: Path, actor: Actor, why: str) -> int:
    """Enter a table's new outcomes, or none if a row is wrong, and count them. A row with no volume is skipped."""
    table = read_table(path, ("patient_id", "lesion_id", "date", "volume_mm3"))
    words = [column_key(text).replace("_", " ") for text in table.text("volume_mm3")]
    numbers = table.numbers(["volume_mm3"], blanks=(GONE, NOT_ASSESSABLE))[:, 0].tolist()
    cells = zip(table.text("patient_id"), table.text("lesion_id"), read_dates(table, "date"), strict=True)
    seen: set[tuple[int, str]] = set()
    stored = 0
    for row, (name, lesion, day) in enumerate(cells):
        volume = words[row] if words[row] in (GONE, NOT_ASSESSABLE) else numbers[row]
        if isinstance(volume, float) and math.isnan(volume):
            continue
        column = "patient_id"
        try:
            patient_id, _, issuer = name.partition("^")
            patient, column = patients.named(tx, patient_id, issuer or None), "lesion_id"
            if (patient.id, lesion.casefold()) in seen:
                raise ValueError("This lesion has an earlier row. Keep one.")
            fields = _fields(tx, patient, lesion, volume, day)
            if not _stands(tx, patient, fields):
                decide(tx, patient.id, fields, actor, why, "Entered an outcome")
                stored += 1
        except ValueError as error:
            raise table.error(row, column, str(error)) from None
        seen.add((patient.id, lesion.casefold()))
    actor.record(tx, "change", f"Imported {counted(stored, 'outcome')}")
    return stored
