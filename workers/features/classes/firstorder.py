"""First order: the distribution of the region's values, wherever they lie."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workers.features.levels import Counts, GreyLevels
from workers.features.names import FEATURES
from workers.imaging.compiled import as_dict, kernel, record_type, summing_kernel
from workers.imaging.volume import Floats

_RECORD = record_type(FEATURES["firstorder"])
_FRACTIONS = np.array([0.1, 0.25, 0.5, 0.75, 0.9])


def features(levels: GreyLevels, wanted: Collection[str]) -> dict[str, float]:
    values, low, high = levels.values, levels.minimum, levels.maximum
    near, ranks = _near_quantiles(values, low, high)
    near.sort()
    quantiles = _quantiles(near, ranks, values.size)
    out = np.zeros(1, _RECORD)
    _formulas(values, low, high, quantiles, levels.histogram, levels.region.grid.voxel_mm3, out)
    return as_dict(out)


@summing_kernel
def _formulas(
    values: Floats, minimum: float, maximum: float, quantiles: Floats, histogram: Counts, voxel_mm3: float, out: Any
) -> None:
    f = out[0]
    count = values.size
    f.Minimum = minimum
    f.Maximum = maximum
    f.Range = maximum - minimum
    f["10Percentile"] = low = quantiles[0]
    f.Median = median = quantiles[2]
    f["90Percentile"] = high = quantiles[4]
    f.InterquartileRange = quantiles[3] - quantiles[1]

    total = energy = robust_total = robust_count = 0.0
    for n in range(count):
        x = values[n]
        robust = 1.0 if (low <= x) & (x <= high) else 0.0
        total += x
        energy += x * x
        robust_total += robust * x
        robust_count += robust
    f.Mean = mean = total / count if maximum > minimum else median
    f.Energy = energy
    f.TotalEnergy = energy * voxel_mm3
    f.RootMeanSquared = np.sqrt(energy / count)

    robust_mean = robust_total / robust_count
    absolute = robust_absolute = second = third = fourth = 0.0
    for n in range(count):
        x = values[n]
        deviation = x - mean
        absolute += abs(deviation)
        second += deviation**2
        third += deviation**3
        fourth += deviation**4
        robust_absolute += abs(x - robust_mean) if (low <= x) & (x <= high) else 0.0
    f.MeanAbsoluteDeviation = absolute / count
    f.RobustMeanAbsoluteDeviation = robust_absolute / robust_count
    f.Variance = variance = second / count
    f.Skewness = third / count / variance**1.5 if variance else 0.0
    f.Kurtosis = fourth / count / variance**2 if variance else 0.0

    for voxels in histogram:
        if voxels:
            f.Entropy += voxels / count * np.log2(count / voxels)
            f.Uniformity += (voxels / count) ** 2


@kernel
def _near_quantiles(values: Floats, minimum: float, maximum: float) -> tuple[Floats, NDArray[np.int64]]:
    """The few values that need sorting, and the rank among them of the value just below each quantile.

    They are those that share a bucket of a fine histogram with either neighbour of a quantile.
    """
    size = min(values.size, 4096)
    buckets = np.empty(values.size, dtype=np.uint16)
    span = (maximum - minimum) or 1.0
    for n in range(values.size):
        buckets[n] = np.int32((values[n] - minimum) / span * (size - 1))
    counts = np.zeros(size, dtype=np.int64)
    for bucket in buckets:
        counts[bucket] += 1

    needed = np.zeros(size, dtype=np.bool_)
    ranks = np.empty(_FRACTIONS.size, dtype=np.int64)
    below = skipped = 0
    for b in range(size):
        for q in range(_FRACTIONS.size):
            rank = int((values.size - 1) * _FRACTIONS[q])
            needed[b] |= below - 1 <= rank < below + counts[b]
            if below <= rank < below + counts[b]:
                ranks[q] = rank - skipped
        below += counts[b]
        skipped += 0 if needed[b] else counts[b]

    near = np.empty(values.size - skipped)
    found = 0
    for n in range(values.size):
        if needed[buckets[n]]:
            near[found] = values[n]
            found += 1
    return near, ranks


@kernel
def _quantiles(ordered: Floats, ranks: NDArray[np.int64], count: int) -> Floats:
    """Interpolated from the nearer neighbour, as in NumPy: the last bit decides which voxels count as robust."""
    quantiles = np.empty(ranks.size)
    for q, rank in enumerate(ranks):
        t = (count - 1) * _FRACTIONS[q] % 1
        below, above = ordered[rank], ordered[rank + 1]
        quantiles[q] = below + (above - below) * t if t < 0.5 else above - (above - below) * (1 - t)
    return quantiles
