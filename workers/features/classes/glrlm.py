"""Grey level run length matrix: straight runs of one level, averaged over the directions."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from workers.features.classes import size_matrix
from workers.features.levels import Counts, GreyLevels, Levels
from workers.features.region import Positions
from workers.imaging.compiled import kernel

_FORMULAS = {
    "ShortRunEmphasis": "small",
    "LongRunEmphasis": "large",
    "LowGrayLevelRunEmphasis": "low",
    "HighGrayLevelRunEmphasis": "high",
    "ShortRunLowGrayLevelEmphasis": "small_low",
    "ShortRunHighGrayLevelEmphasis": "small_high",
    "LongRunLowGrayLevelEmphasis": "large_low",
    "LongRunHighGrayLevelEmphasis": "large_high",
    "GrayLevelNonUniformity": "level_non_uniformity",
    "GrayLevelNonUniformityNormalized": "level_non_uniformity_normalised",
    "RunLengthNonUniformity": "size_non_uniformity",
    "RunLengthNonUniformityNormalized": "size_non_uniformity_normalised",
    "GrayLevelVariance": "level_variance",
    "RunVariance": "size_variance",
    "RunEntropy": "entropy",
    "RunPercentage": "percentage",
}


def features(levels: GreyLevels, wanted: Collection[str]) -> dict[str, float]:
    region = levels.region
    runs = np.zeros((13, max(region.inside.shape), levels.count + 1), dtype=np.uint32)
    longest = _count_runs(levels.box, levels.alike, region.voxels, region.steps, runs)
    matrices = np.ascontiguousarray(runs[region.spanned, :longest])
    return size_matrix.features(matrices, np.arange(1.0, longest + 1), _FORMULAS)


@kernel
def _count_runs(box: Levels, alike: NDArray[np.uint16], voxels: Positions, steps: Positions, runs: Counts) -> int:
    """Fill runs[direction, length - 1, level], and return the longest length."""
    _count_places(box, alike, voxels, steps, runs)
    longest = 0
    for matrix in runs:
        for row in range(len(matrix) - 1):
            longer = 0
            for level in range(matrix.shape[1]):
                longer += matrix[row + 1, level]
                matrix[row, level] -= matrix[row + 1, level]
            if not longer:
                longest = max(longest, row + 1)
                break
    return longest


@kernel
def _count_places(box: Levels, alike: NDArray[np.uint16], voxels: Positions, steps: Positions, runs: Counts) -> None:
    """Counting the nth voxel of each run gives the runs of length n or more, with no branch on where runs end."""
    recent = 2 ** int(np.log2(steps.max()) + 1)  # a ring of the last voxels, which reaches back the longest step
    places, ring = np.zeros((recent, 16), dtype=np.uint16), np.uint64(recent - 1)
    cells, lengths, levels = runs.ravel(), np.uint64(runs.shape[1]), np.uint64(runs.shape[2])
    for voxel in voxels:
        level, continued = box[voxel], alike[voxel]
        for direction in range(13):
            before = places[(voxel - steps[direction]) & ring, direction]
            place = np.uint16((before + 1) * ((continued >> direction) & 1))
            places[voxel & ring, direction] = place
            cells[(np.uint64(direction) * lengths + place) * levels + level] += 1
