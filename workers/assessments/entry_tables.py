"""Code shared by the tables in which people enter clinical data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from models.tables.table import Table
from store.identity import folded


@dataclass(frozen=True)
class Imported:
    """What a table's import did. `unused` names the columns that it did not read."""

    rows: int
    decisions: int
    unused: tuple[str, ...]


def first_rois(result: Mapping[str, Any]) -> dict[str, str]:
    """By label, the ROI under which a decision names each lesion."""
    return {
        lesion["label"]: rois[0]
        for lesion in result.get("lesions", ())
        if (rois := [roi for seen in lesion["observations"] for roi in seen["rois"]])
    }


def rois_of(result: Mapping[str, Any], labels: Iterable[str]) -> list[str]:
    """The ROIs that stand for these lesion labels in a decision. Raises ValueError for an unknown label."""
    firsts = first_rois(result)
    by_key = {folded(label): roi for label, roi in firsts.items()}
    if strays := [label for label in labels if folded(label) not in by_key]:
        raise ValueError(f'This patient has no lesion "{strays[0][:40]}". There are: {", ".join(firsts) or "none"}.')
    return list(dict.fromkeys(by_key[folded(label)] for label in labels))


def labels_of(result: Mapping[str, Any], rois: Iterable[str]) -> list[str]:
    named = set(rois)
    lesions = result.get("lesions", ())
    return [one["label"] for one in lesions if any(named & set(seen["rois"]) for seen in one["observations"])]


def texts(table: Table, column: str) -> list[str]:
    """A column's cells as text, all blank if the table lacks the column."""
    return table.text(column) if column in table else [""] * len(table)
