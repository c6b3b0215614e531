"""From a table to the lesions that can be trained on, with an account of everything left out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from models.arrays import Flags, Floats, Indices
from models.pulsar.columns import (
    ACQUISITION,
    DERIVED,
    FOLLOW_UP,
    FOLLOW_UP_DAYS,
    MEASURED_BLOCKS,
    PRE,
    REQUIRED,
    SEQUENCE,
    VOLUMES,
)
from models.pulsar.settings import THRESHOLD, did_not_shrink
from models.tables.lesions import (
    LeftOut,
    TooFew,
    count_exclusions,
    distinct_rows,
    left_out_notes,
    listing,
    patient_numbers,
    read_lesions,
    shortfall,
    usable_columns,
)
from models.tables.table import Table, column_key
from models.training.provenance import Provenance

_FEATURE = re.compile(rf"((?:paper__)?(?:{'|'.join(MEASURED_BLOCKS)})__)(.+)", re.IGNORECASE)


@dataclass(frozen=True)
class Cohort:
    """Lesions in order of patient and lesion, so that the order of the table's rows changes nothing."""

    patient_ids: tuple[str, ...]
    lesion_ids: tuple[str, ...]
    columns: dict[str, Floats]
    """The volumes, the features and the numeric `meta__` columns. A missing value is NaN."""
    sequences: tuple[str, ...]
    threshold: float
    provenance: Provenance
    exclusions: dict[str, int]
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.lesion_ids)

    @cached_property
    def patients(self) -> Indices:
        return patient_numbers(self.patient_ids)

    @property
    def patient_count(self) -> int:
        return len(set(self.patients))

    @property
    def change(self) -> Floats:
        """The relative change in volume at follow-up."""
        return self.columns[FOLLOW_UP] / self.columns[PRE] - 1

    @cached_property
    def events(self) -> Flags:
        return np.array([did_not_shrink(ratio, self.threshold) for ratio in (self.change + 1).tolist()], dtype=bool)

    def matrix(self, names: Sequence[str]) -> Floats:
        """Lesions by columns."""
        found = (DERIVED[name].transformed(self.columns) if name in DERIVED else self.columns[name] for name in names)
        return np.array(list(found)).reshape(len(names), len(self)).T


def event_in_words(threshold: float) -> str:
    return f"the lesion will not shrink by {100 * (1 - threshold):.3g}% at follow-up"


def read_cohort(path: Path, threshold: float = THRESHOLD) -> Cohort:
    """Read a table and the `.meta.json` beside it. No choice of a row or a column depends on an outcome's value."""
    table = read_lesions(path, REQUIRED)
    provenance = Provenance.beside(path)

    features = sorted(match[1].lower() + match[2] for match in map(_FEATURE.fullmatch, table.columns) if match)
    meta = [name for name in (*ACQUISITION, FOLLOW_UP_DAYS) if name in table]
    volumes, meta_values, feature_values = np.split(
        table.numbers([*VOLUMES, *meta, *features]), [len(VOLUMES), len(VOLUMES) + len(meta)], axis=1
    )
    days = meta_values[:, -1] if FOLLOW_UP_DAYS in meta else np.full(len(table), np.nan)
    rows, left_out = _usable_rows(table, volumes, feature_values, days)
    kept_features, column_notes = usable_columns(features, feature_values[rows])

    notes = left_out_notes(table, left_out)
    known = {column_key(name) for name in (*REQUIRED, SEQUENCE, *meta, *features)}
    if unused := [name for name in table.columns if column_key(name) not in known]:
        notes.append(listing("Columns not used:", unused))

    patients, lesions = table.text("patient_id"), table.text("lesion_id")
    sequences = table.text(SEQUENCE) if SEQUENCE in table else [""] * len(table)
    columns = dict(zip([*VOLUMES, *meta], np.hstack([volumes, meta_values])[rows].T, strict=True))
    cohort = Cohort(
        patient_ids=tuple(patients[row] for row in rows),
        lesion_ids=tuple(lesions[row] for row in rows),
        columns={name: values for name, values in columns.items() if name in VOLUMES or not np.isnan(values).all()}
        | kept_features,
        sequences=tuple(sorted({sequences[row] for row in rows} - {""})),
        threshold=threshold,
        provenance=provenance,
        exclusions=count_exclusions(provenance.exclusions, left_out),
        notes=(*notes, *column_notes),
    )
    if lacking := shortfall(cohort.events, cohort.patients, "did not shrink", "shrank"):
        raise TooFew(
            " ".join([f"The cohort is too small to train on. It needs at least {lacking}.", *notes[: len(left_out)]])
        )
    return cohort


def _usable_rows(table: Table, volumes: Floats, features: Floats, follow_up_days: Floats) -> tuple[list[int], LeftOut]:
    for row, position in np.argwhere(volumes < 0):
        raise table.error(row, VOLUMES[position], "a volume cannot be negative. Leave it blank if it is unknown.")

    def fault(row: int) -> str | None:
        if np.isnan(volumes[row, 2]):
            return "no follow-up volume"
        if not volumes[row, 0] > 0 or np.isnan(volumes[row, 1]):
            return "no pre-treatment or intra-treatment volume"
        if follow_up_days[row] <= 0:
            return "a follow-up that is not after the intra-treatment scan"
        return None

    return distinct_rows(table, volumes, features, fault)
