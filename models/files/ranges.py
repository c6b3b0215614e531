"""How far from the training data a lesion may lie and still be scored."""

from collections.abc import Iterable, Mapping, Sequence

from models.arrays import Floats
from models.files.card import Range
from models.files.model_file import Reading

VOLUME_FACTOR = 3.0
ACQUISITION_FACTOR = 1.5
FEATURE_SPANS = 2.0
"""Texture features have long tails: a new lesion often lies outside the range of a few dozen, and is ordinary."""


def accepted_ranges(
    readings: Iterable[Reading], columns: Mapping[str, Floats], volume: str, acquisition: Sequence[str]
) -> dict[str, Range]:
    """Ranges for what a model reads, and for the lesion's size and the acquisition where the data have them."""
    factors = {volume: VOLUME_FACTOR} | dict.fromkeys(acquisition, ACQUISITION_FACTOR)
    ranges = {name: Range.within_factor(columns[name], factor) for name, factor in factors.items() if name in columns}
    for reading in readings:
        values = reading.raw(columns)
        ranges[reading.label] = (
            Range.within_factor(values, VOLUME_FACTOR) if reading.log else Range.within_spans(values, FEATURE_SPANS)
        )
    return ranges
