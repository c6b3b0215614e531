"""A region's values in bins of fixed width, numbered from 1: the input to every texture matrix."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from workers.features.limits import MAX_GREY_LEVELS, Unmeasurable
from workers.features.region import Positions, Region
from workers.imaging.compiled import kernel
from workers.imaging.volume import Floats

Levels = NDArray[np.uint16]
Counts = NDArray[np.uint32]

N_LOG2_N = np.arange(1024) * np.log2(np.arange(1024).clip(1))
"""For entropies: most cells of a texture matrix hold small counts."""


class GreyLevels:
    """One image's values in a region. Raises Unmeasurable if they span too many bins."""

    def __init__(self, values: Floats, region: Region, bin_width: float) -> None:
        self.values = values
        self.region = region
        self.minimum, self.maximum = low, high = float(values.min()), float(values.max())
        if not math.isfinite(high - low):
            raise Unmeasurable("The image's values are too large to filter.")
        self.count = int(high // bin_width - low // bin_width) + 1
        if self.count > MAX_GREY_LEVELS:
            raise Unmeasurable(
                f"The values span {self.count:,} grey levels at a bin width of {bin_width:g}, and the limit is "
                f"{MAX_GREY_LEVELS:,}. Check the image's unit, or use the standard profile for MR."
            )
        self.box: Levels = np.zeros(region.inside.size, dtype=np.uint16)
        """The level of each voxel in the region's flat box, and 0 outside the region."""
        self.histogram = _discretise(values, region.voxels, float(bin_width), low // bin_width, self.count, self.box)
        """The number of voxels, by level."""

    @cached_property
    def alike(self) -> NDArray[np.uint16]:
        """For each voxel in the box, bit d is set if its neighbour one step back along direction d has its level."""
        return _alike(self.box, self.region.steps)


@kernel
def _discretise(values: Floats, voxels: Positions, width: float, lowest: float, count: int, box: Levels) -> Counts:
    levels = np.empty(values.size, dtype=np.uint16)
    for n in range(values.size):
        index = np.floor(values[n] / width)
        # The quotient of a value just below an edge can round up to that edge.
        index -= index * width > values[n]
        levels[n] = min(max(index - lowest + 1, 1), count)
    histogram = np.zeros(count + 1, dtype=np.uint32)
    for n in range(values.size):
        box[voxels[n]] = levels[n]
        histogram[levels[n]] += 1
    return histogram


@kernel
def _alike(box: Levels, steps: Positions) -> NDArray[np.uint16]:
    alike = np.zeros(box.size, dtype=np.uint16)
    for direction, step in enumerate(steps):
        bit = np.uint16(1 << direction)
        here, bits = box[step:], alike[step:]
        for n in range(here.size):
            bits[n] |= bit * (here[n] == box[n])
    return alike
