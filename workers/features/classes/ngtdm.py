"""Neighbouring grey tone difference matrix: how far each voxel's level is from the mean of its neighbours."""

from collections.abc import Collection
from typing import Any

import numpy as np

from workers.features.levels import Counts, GreyLevels, Levels
from workers.features.names import FEATURES
from workers.features.region import Positions, neighbour_sums
from workers.imaging.compiled import as_dict, record_type, summing_kernel
from workers.imaging.volume import Floats

_RECORD = record_type(FEATURES["ngtdm"])


def features(levels: GreyLevels, wanted: Collection[str]) -> dict[str, float]:
    region = levels.region
    sums = neighbour_sums(levels.box, region.voxels, region.strides[0], region.strides[1])
    out = np.zeros(1, _RECORD)
    _formulas(
        levels.histogram, _differences(levels.box, region.voxels, sums, region.neighbour_counts, levels.count), out
    )
    return as_dict(out)


@summing_kernel
def _differences(box: Levels, voxels: Positions, sums: Levels, neighbours: Levels, levels: int) -> Floats:
    """The summed difference by level. A voxel with no neighbours adds none."""
    scaled = np.zeros((levels + 1, 27), dtype=np.int64)
    for n in range(voxels.size):
        level = box[voxels[n]]
        scaled[level, neighbours[n]] += abs(np.int64(level) * np.int64(neighbours[n]) - np.int64(sums[n]))
    differences = np.zeros(levels + 1)
    for i in range(levels + 1):
        for count in range(1, 27):
            differences[i] += scaled[i, count] / count
    return differences


@summing_kernel
def _formulas(histogram: Counts, s: Floats, out: Any) -> None:
    voxels = present = difference = weighted = 0.0
    for i in range(histogram.size):
        voxels += histogram[i]
        present += histogram[i] > 0
        difference += s[i]
    p = np.empty(histogram.size)
    for i in range(histogram.size):
        p[i] = histogram[i] / voxels
        weighted += p[i] * s[i]

    spread = imbalance = complexity = strength = 0.0
    for i in range(histogram.size):
        if histogram[i]:
            for j in range(i):
                both_orders = 2.0 * (histogram[j] > 0)
                spread += both_orders * p[i] * p[j] * (i - j) ** 2
                imbalance += both_orders * abs(i * np.int64(histogram[i]) - j * np.int64(histogram[j]))
                complexity += both_orders * (i - j) * (p[i] * s[i] + p[j] * s[j]) / (p[i] + p[j])
                strength += both_orders * (p[i] + p[j]) * (i - j) ** 2

    f = out[0]
    f.Coarseness = 1 / weighted if weighted else 1e6
    f.Contrast = spread / (present * (present - 1)) * difference / voxels if present > 1 else 0.0
    f.Busyness = weighted * voxels / imbalance if imbalance else 0.0
    f.Complexity = complexity / voxels
    f.Strength = strength / difference if difference else 0.0
