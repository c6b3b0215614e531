"""Grey level dependence matrix: for each voxel, itself and those of its 26 neighbours that have its level."""

from collections.abc import Collection

import numpy as np

from workers.features.classes import size_matrix
from workers.features.levels import Counts, GreyLevels, Levels
from workers.features.region import Positions
from workers.imaging.compiled import kernel

_FORMULAS = {
    "SmallDependenceEmphasis": "small",
    "LargeDependenceEmphasis": "large",
    "LowGrayLevelEmphasis": "low",
    "HighGrayLevelEmphasis": "high",
    "SmallDependenceLowGrayLevelEmphasis": "small_low",
    "SmallDependenceHighGrayLevelEmphasis": "small_high",
    "LargeDependenceLowGrayLevelEmphasis": "large_low",
    "LargeDependenceHighGrayLevelEmphasis": "large_high",
    "GrayLevelNonUniformity": "level_non_uniformity",
    "DependenceNonUniformity": "size_non_uniformity",
    "DependenceNonUniformityNormalized": "size_non_uniformity_normalised",
    "GrayLevelVariance": "level_variance",
    "DependenceVariance": "size_variance",
    "DependenceEntropy": "entropy",
}
_SIZES = np.arange(1.0, 28)


def features(levels: GreyLevels, wanted: Collection[str]) -> dict[str, float]:
    matrix = _count_dependences(levels.box, levels.region.voxels, levels.region.steps, levels.count)
    return size_matrix.features(matrix, _SIZES, _FORMULAS)


@kernel
def _count_dependences(box: Levels, voxels: Positions, steps: Positions, levels: int) -> Counts:
    first, stop = np.int64(voxels[0]), np.int64(voxels[-1]) + 1
    dependents = np.zeros(box.size, dtype=np.uint16)
    here, counts = box[first:stop], dependents[first:stop]
    for step in steps:
        behind, ahead = box[first - step :], box[first + step :]
        for n in range(here.size):
            counts[n] += np.uint16(here[n] == behind[n]) + np.uint16(here[n] == ahead[n])
    matrix = np.zeros((1, 27, levels + 1), dtype=np.uint32)
    for voxel in voxels:
        matrix[0, dependents[voxel], box[voxel]] += 1
    return matrix
