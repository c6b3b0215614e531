"""Clinical variables and outcomes as a table: one to fill in, and reading it back."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from models.necrosis.variables import NECROSIS
from models.tables.dates import read_dates
from models.tables.table import Table, TableError, column_key, is_missing, read_table
from workers.analysis.decisions import Decisions
from workers.assessments.cohorts import name_of
from workers.assessments.decisions import parse
from workers.assessments.entry_tables import Imported, labels_of, rois_of, texts
from workers.assessments.interface import Site
from workers.assessments.necrosis.clinical import VARIABLES, clinical_variables
from workers.assessments.necrosis.decisions import NecrosisOutcome

GRADE, DATE, LESIONS = "necrosis_grade", "necrosis_date", "necrosis_lesions"
LAST_SEEN, MONTHS = "last_seen", "followup_months"
COLUMNS = ("patient_id", *VARIABLES, GRADE, DATE, LESIONS, LAST_SEEN, MONTHS)


@dataclass(frozen=True)
class _Outcome:
    grade: int | None
    first_seen: date | None
    lesions: list[str]
    last_seen: date | None
    followup_months: float | None


def entered_table(site: Site) -> tuple[tuple[str, ...], list[list[object]]]:
    """The columns, and a row for each treated patient, with what has been entered."""
    rows: list[list[object]] = []
    for patient in site.assessed("necrosis"):
        decisions = site.decisions(patient.patient)
        row: dict[str, object] = {name: entry.value for name, entry in clinical_variables(decisions, "").items()}
        if entered := decisions.latest(NecrosisOutcome):
            row |= {GRADE: entered.grade, DATE: entered.first_seen, LAST_SEEN: entered.last_seen}
            lesions = labels_of(site.result(patient.patient), entered.rois)
            row |= {MONTHS: entered.followup_months, LESIONS: "; ".join(lesions)}
        rows.append([name_of(patient, identified=True), *map(row.get, COLUMNS[1:])])
    return COLUMNS, rows


def import_table(site: Site, path: Path) -> Imported:
    """Enter every row, or none if one is wrong. A blank cell, and a value that stands already, change nothing."""
    table = read_table(path, ("patient_id",))
    if not any(column in table for column in COLUMNS[1:]):
        raise TableError(f"{table.source} has none of the columns {', '.join(COLUMNS[1:])}.")
    rows = zip(table.text("patient_id"), _variables(table), _outcomes(table), strict=True)
    seen: set[int] = set()
    stored = 0
    for row, (name, variables, outcome) in enumerate(rows):
        column = "patient_id"
        try:
            patient = site.patient_named(name)
            if patient in seen:
                raise ValueError("This patient has an earlier row. Keep one, with the worst grade.")
            seen.add(patient)
            column, decisions = LESIONS, site.decisions(patient)
            rois = rois_of(site.result(patient), outcome.lesions)
            for column, fields in _step_by_step(outcome, rois):  # noqa: B007
                parse(fields)
            column = GRADE
            for fields in _changes(decisions, variables, outcome, rois):
                site.decide(patient, fields)
                stored += 1
        except ValueError as error:
            raise table.error(row, column, str(error)) from None
    return Imported(len(table), stored, tuple(name for name in table.columns if column_key(name) not in COLUMNS))


def _step_by_step(outcome: _Outcome, rois: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The outcome's decision as each column adds to it, so that a fault is laid at the column that brings it."""
    fields: dict[str, Any] = {"kind": "necrosis_outcome", "grade": outcome.grade, "followup_months": 0}
    for column, field, value in (
        (MONTHS, "followup_months", outcome.followup_months),
        (LAST_SEEN, "last_seen", outcome.last_seen),
        (DATE, "first_seen", outcome.first_seen),
        (LESIONS, "rois", rois),
    ):
        if value:
            fields = fields | {field: value}
            yield column, fields


def _changes(
    decisions: Decisions, variables: Mapping[str, str], outcome: _Outcome, rois: list[str]
) -> Iterator[dict[str, Any]]:
    standing = {name: entry.value for name, entry in clinical_variables(decisions, "").items()}
    if changed := {name: value for name, value in variables.items() if standing.get(name, "unknown") != value}:
        yield {"kind": "necrosis_variables", **changed}
    if outcome.grade is not None:
        fields = {"kind": "necrosis_outcome", **vars(outcome), "rois": rois}
        del fields["lesions"]
        if parse(fields) != decisions.latest(NecrosisOutcome):
            yield fields


def _variables(table: Table) -> list[dict[str, str]]:
    found: list[dict[str, str]] = [{} for _ in table.rows]
    for name in VARIABLES:
        for row, text in enumerate(texts(table, name)):
            try:
                value = "unknown" if text.casefold() == "unknown" else NECROSIS[name].read(text)
            except ValueError as error:
                raise table.error(row, name, str(error)) from None
            if value is not None:
                found[row][name] = str(value)
    return found


def _outcomes(table: Table) -> Iterator[_Outcome]:
    dated = [name for name in (DATE, LAST_SEEN) if name in table]
    first, last = (
        read_dates(table, name, dated) if name in table else [None] * len(table) for name in (DATE, LAST_SEEN)
    )
    lengths = (
        table.numbers([MONTHS], blanks=("unknown",))[:, 0].tolist() if MONTHS in table else [math.nan] * len(table)
    )
    for row, (grade, lesions) in enumerate(zip(texts(table, GRADE), texts(table, LESIONS), strict=True)):
        labels = [] if is_missing(lesions) else re.findall(r"[^\s,;+&/]+", lesions.replace(" and ", " "))
        months = None if math.isnan(lengths[row]) else lengths[row]
        outcome = _Outcome(_grade(table, row, grade), first[row], labels, last[row], months)
        if outcome.grade is None and (first[row] or labels or last[row] or months is not None):
            raise table.error(row, GRADE, "this is blank, though the row has an outcome. Write 0 for no necrosis.")
        if outcome.grade is not None and last[row] is None and months is None:
            column = LAST_SEEN if LAST_SEEN in table and MONTHS not in table else MONTHS
            raise table.error(row, column, f"the row has a grade and no follow-up. Give {MONTHS} or {LAST_SEEN}.")
        yield outcome


def _grade(table: Table, row: int, text: str) -> int | None:
    if text.casefold() in ("none", "no"):
        return 0
    if found := re.fullmatch(r"(?:g|grade)? ?([0-5])(?:[.,]0+)?", text, re.IGNORECASE):
        return int(found[1])
    if is_missing(text) or text.casefold() == "unknown":
        return None
    raise table.error(row, GRADE, f'"{text[:40]}" is not a CTCAE grade from 0 to 5.')
