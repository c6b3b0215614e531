"""The intensity scale of an MR scan, taken from the head and not from the air around it."""

from dataclasses import dataclass

import numpy as np

from workers.features.limits import Unmeasurable
from workers.imaging.volume import Volume

_SAMPLE_SPACING_MM = 2.0
_AIR_FRACTION = 0.25


@dataclass(frozen=True)
class HeadStatistics:
    """The mean and standard deviation of the head's voxels, in the scan's own units."""

    mean: float
    sd: float


def head_statistics(image: Volume) -> HeadStatistics:
    """Measure the head: the voxels brighter than a quarter of their own mean, sampled about every 2 mm.

    Darker voxels play no part in that rule, so the amount of air does not move it, and it has no bins or constants in
    the scan's units, so it follows a change of gain exactly.
    """
    x, y, z = (max(1, round(_SAMPLE_SPACING_MM / spacing)) for spacing in image.grid.spacing_mm)
    sample = image.array[::z, ::y, ::x]
    if not np.isfinite(sample).all():
        raise Unmeasurable("The scan holds values that are not finite numbers, so it cannot be standardised.")
    values = np.sort(sample[sample > 0].astype(np.float64))
    if not values.size:
        raise Unmeasurable("The scan has no positive values, so it cannot be standardised.")
    # The rule also holds for air and head together when there is much noisy air. Starting from a mean that
    # bright voxels dominate, and descending, finds the head first.
    squares = np.square(values)
    start = int(np.searchsorted(values, _AIR_FRACTION * (squares @ values) / squares.sum()))
    total = values[start:].sum()
    while (edge := int(np.searchsorted(values, _AIR_FRACTION * total / (values.size - start)))) != start:
        total += values[edge:start].sum() - values[start:edge].sum()
        start = edge
    head = values[start:]
    if head[0] == head[-1]:
        raise Unmeasurable("The head has one value throughout, so the scan cannot be standardised.")
    return HeadStatistics(float(head.mean()), float(head.std()))
