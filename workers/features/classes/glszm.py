"""Grey level size zone matrix: zones of one level, connected through faces, edges or corners."""

from collections.abc import Collection
from functools import cache

import numpy as np
from numpy.typing import NDArray

from workers.features.classes import size_matrix
from workers.features.levels import Counts, GreyLevels, Levels
from workers.features.region import DIRECTIONS, Positions
from workers.imaging.compiled import kernel
from workers.imaging.volume import Floats

_FORMULAS = {
    "SmallAreaEmphasis": "small",
    "LargeAreaEmphasis": "large",
    "LowGrayLevelZoneEmphasis": "low",
    "HighGrayLevelZoneEmphasis": "high",
    "SmallAreaLowGrayLevelEmphasis": "small_low",
    "SmallAreaHighGrayLevelEmphasis": "small_high",
    "LargeAreaLowGrayLevelEmphasis": "large_low",
    "LargeAreaHighGrayLevelEmphasis": "large_high",
    "GrayLevelNonUniformity": "level_non_uniformity",
    "GrayLevelNonUniformityNormalized": "level_non_uniformity_normalised",
    "SizeZoneNonUniformity": "size_non_uniformity",
    "SizeZoneNonUniformityNormalized": "size_non_uniformity_normalised",
    "GrayLevelVariance": "level_variance",
    "ZoneVariance": "size_variance",
    "ZoneEntropy": "entropy",
    "ZonePercentage": "percentage",
}


def features(levels: GreyLevels, wanted: Collection[str]) -> dict[str, float]:
    region = levels.region
    matrix, sizes = _count_zones(levels.box, levels.alike, region.voxels, region.steps, _links(), levels.count)
    return size_matrix.features(matrix, sizes, _FORMULAS)


@cache
def _links() -> NDArray[np.uint32]:
    """For each set of alike neighbours behind a voxel, one direction to each group of them that touch.

    Neighbours that touch are in one zone already, so most voxels need one link and not up to 13. The directions are
    packed as direction + 1 in four bits each.
    """
    touching = (np.abs(DIRECTIONS[:, None] - DIRECTIONS).max(axis=2) <= 1) @ (1 << np.arange(13))
    sets = np.arange(1 << 13)
    touched = np.bitwise_or.reduce([(sets >> d & 1) * touching[d] for d in range(13)])
    links, left = np.zeros_like(sets), sets
    for direction in range(13):
        group = left & (1 << direction)
        links = np.where(group, links << 4 | direction + 1, links)
        while ((grown := touched[group] & left) != group).any():
            group = grown
        left = left & ~group
    return links.astype(np.uint32)


@kernel
def _count_zones(
    box: Levels, alike: NDArray[np.uint16], voxels: Positions, steps: Positions, links: NDArray[np.uint32], levels: int
) -> tuple[Counts, Floats]:
    """The matrix, with a row only for each size that occurs, and those sizes. Zones are found by union-find."""
    labels = np.empty(box.size, dtype=np.uint32)
    parent = np.empty(voxels.size, dtype=np.uint32)
    size = np.zeros(voxels.size, dtype=np.uint32)
    level = np.empty(voxels.size, dtype=np.uint16)
    zones = 0
    for voxel in voxels:
        pending = links[alike[voxel]]
        if pending:
            zone = labels[voxel - steps[(pending & 15) - 1]]
            while pending > 15:
                pending >>= 4
                other = labels[voxel - steps[(pending & 15) - 1]]
                while zone != parent[zone]:
                    parent[zone] = parent[parent[zone]]
                    zone = parent[zone]
                while other != parent[other]:
                    parent[other] = parent[parent[other]]
                    other = parent[other]
                parent[max(zone, other)] = min(zone, other)
                zone = min(zone, other)
        else:
            zone = np.uint32(zones)
            parent[zone], level[zone] = zone, box[voxel]
            zones += 1
        labels[voxel] = zone
        size[zone] += 1

    # A parent is older than its children, so one pass from the youngest gathers each zone's size at its root.
    row_of_size = np.zeros(voxels.size + 1, dtype=np.uint32)
    sizes = np.empty(zones)
    rows = 0
    for n in range(zones - 1, -1, -1):
        if parent[n] != n:
            size[parent[n]] += size[n]
        elif not row_of_size[size[n]]:
            sizes[rows] = size[n]
            rows += 1
            row_of_size[size[n]] = rows
    matrix = np.zeros((1, rows, levels + 1), dtype=np.uint32)
    for n in range(zones):
        if parent[n] == n:
            matrix[0, row_of_size[size[n]] - 1, level[n]] += 1
    return matrix, sizes[:rows]
