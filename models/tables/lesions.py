"""Which rows and columns of a table of lesions can be trained on, and an account of the rest."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from models.arrays import Flags, Floats, Indices
from models.tables.table import Table, TableError, read_table

MIN_LESIONS = 30
MIN_LESIONS_PER_OUTCOME = 8
MIN_PATIENTS = 10
MIN_PATIENTS_PER_OUTCOME = 5
MAX_LESIONS = 1000
MAX_COLUMNS = 12_000
MAX_MISSING_SHARE = 0.2

LeftOut = Mapping[str, Sequence[int]]
"""Rows of a table, by the reason that they were left out."""


class TooFew(ValueError):
    """The cohort is too small. The message says how many of what are needed."""


def read_lesions(path: Path, required: Sequence[str]) -> Table:
    table = read_table(path, required)
    if len(table) > MAX_LESIONS or len(table.columns) > MAX_COLUMNS:
        raise TableError(f"{table.source} is past the limit of {MAX_LESIONS:,} lesions or {MAX_COLUMNS:,} columns.")
    for column in ("patient_id", "lesion_id"):
        if "" in table.text(column):
            raise table.error(table.text(column).index(""), column, "this is blank. Every row needs it.")
    return table


def patient_key(patient_id: str) -> str:
    """A patient ID without letter case or spacing. Taking one patient for two could leak between folds."""
    return "".join(patient_id.split()).casefold()


def patient_numbers(patient_ids: Sequence[str]) -> Indices:
    return np.unique([*map(patient_key, patient_ids)], return_inverse=True)[1]


def distinct_rows(
    table: Table,
    measurements: Floats,
    features: Floats,
    fault: Callable[[int], str | None],
    priority: Callable[[int], int] = lambda row: 0,
) -> tuple[list[int], LeftOut]:
    """A row for each lesion in which `fault` finds none, in order of priority, patient and lesion.

    Of two patients' lesions with the very same numbers, the first in that order stays.
    """
    rows_of: dict[tuple[str, str], list[int]] = defaultdict(list)
    for row, (patient, lesion) in enumerate(zip(table.text("patient_id"), table.text("lesion_id"), strict=True)):
        rows_of[patient_key(patient), lesion.casefold()].append(row)

    measurements = np.hstack([measurements, features])
    kept: list[int] = []
    left_out: dict[str, list[int]] = defaultdict(list)
    owner: dict[bytes, str] = {}
    for (patient, _), (row, *repeats) in sorted(rows_of.items(), key=lambda item: (priority(item[1][0]), item[0])):
        fingerprint = measurements[row].tobytes()
        if any(measurements[other].tobytes() != fingerprint for other in repeats):
            left_out["the same lesion with different values"] += [row, *repeats]
            continue
        if repeats:
            left_out["a repeat of another row"] += repeats
        if reason := fault(row):
            left_out[reason].append(row)
        elif not np.isnan(features[row]).all() and owner.setdefault(fingerprint, patient) != patient:
            left_out["a copy of another patient's lesion"].append(row)
        else:
            kept.append(row)
    return kept, dict(left_out)


def left_out_notes(table: Table, left_out: LeftOut) -> list[str]:
    return [
        listing(f"Left out, {reason}: {'rows' if len(at) > 1 else 'row'}", sorted(table.row_numbers[i] for i in at))
        for reason, at in left_out.items()
    ]


def count_exclusions(at_site: Mapping[str, int], left_out: LeftOut) -> dict[str, int]:
    return {reason: at_site.get(reason, 0) + len(left_out.get(reason, ())) for reason in sorted({*at_site, *left_out})}


def shortfall(events: Flags, patients: Indices, did: str, did_not: str) -> str:
    """What the lesions lack to be trained on, or nothing. `did` and `did_not` follow "lesions that"."""
    counts = [
        ("lesions with an outcome", len(events), MIN_LESIONS),
        (f"lesions that {did}", events.sum(), MIN_LESIONS_PER_OUTCOME),
        (f"lesions that {did_not}", (~events).sum(), MIN_LESIONS_PER_OUTCOME),
        ("patients", len(set(patients)), MIN_PATIENTS),
        (f"patients with a lesion that {did}", len(set(patients[events])), MIN_PATIENTS_PER_OUTCOME),
        (f"patients with a lesion that {did_not}", len(set(patients[~events])), MIN_PATIENTS_PER_OUTCOME),
    ]
    return "; ".join(f"{needed} {what} (it has {count})" for what, count, needed in counts if count < needed)


def is_constant(values: Floats) -> Flags:
    """For each column, whether its known values differ by no more than rounding."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    constant: Flags = ~(high - low > 1e-12 * np.fmax(np.abs(low), np.abs(high)))
    return constant


def usable_columns(names: Sequence[str], values: Floats) -> tuple[dict[str, Floats], list[str]]:
    """The columns that vary and are mostly filled in, and notes on the others and on missing values."""
    if not values.size:
        return {}, []
    missing = np.isnan(values)
    sparse = missing.mean(axis=0) > MAX_MISSING_SHARE
    constant = is_constant(values) & ~sparse
    kept = ~sparse & ~constant

    reasons = {f"missing for more than {MAX_MISSING_SHARE:.0%} of lesions": sparse, "constant": constant}
    notes = [
        listing(f"Columns dropped as {reason}:", list(compress(names, dropped)))
        for reason, dropped in reasons.items()
        if dropped.any()
    ]
    if (gaps := missing[:, kept]).any():
        notes.append(
            f"Missing values taken as the training mean: {gaps.sum():,}, in {gaps.any(axis=1).sum()} of the lesions."
        )
    return dict(zip(compress(names, kept), values.T[kept], strict=True)), notes


def listing(heading: str, items: Sequence[object], shown: int = 6) -> str:
    more = f" and {len(items) - shown:,} more" if len(items) > shown else ""
    return f"{heading} {', '.join(map(str, items[:shown]))}{more}."
