"""A 1 mm mask as distances from its surface, which lets it grow, shrink and move by less than a voxel."""

import numpy as np
from numpy.typing import NDArray

from workers.features.preparation.lattice import Flags
from workers.imaging.compiled import kernel
from workers.imaging.volume import Floats

REACH_MM = 3
"""How far from the surface distances are known, and the border that a redrawn mask has."""

_SMALLEST_SHARE = 0.3
"""What 1 mm of shrinkage leaves of a 6 mm sphere. Smaller and thinner lesions shrink by less, and so never vanish."""

_FEWEST_VOXELS = 6

_BALL = np.array(list(np.ndindex(5, 5, 5))) - 2
_BALL_SQUARES = np.square(_BALL).sum(axis=1).astype(np.int8)
_FAR = REACH_MM**2


class Boundary:
    """Takes a mask cut to its bounding box. Growth runs from -1, most shrunk, to 1, grown by 1 mm."""

    def __init__(self, inside: Flags) -> None:
        self._inside = np.ascontiguousarray(np.pad(inside, REACH_MM), dtype=bool)
        self._squares = _squared_distances(self._inside.ravel(), _BALL @ self._inside.strides, _BALL_SQUARES)
        # The surface lies half a voxel short of the nearest centre on the other side.
        signed = np.arange(-_FAR, _FAR + 1)
        self._distances_mm = np.sign(signed) * (np.sqrt(np.abs(signed)) - 0.5)
        self._counts = np.bincount(self._squares + _FAR, minlength=signed.size)
        steps_mm = np.linspace(0, 1, 21)
        kept = [self._volume_at(-step) >= _SMALLEST_SHARE * self._volume_at(0) for step in steps_mm]
        self._shrinkage_mm = float(steps_mm[kept].max())

    def volume(self, growth: float) -> float:
        """In voxels, counting the part of each that the moved surface passes."""
        return self._volume_at(growth if growth > 0 else growth * self._shrinkage_mm)

    def redrawn(self, growth: float, shift_mm: Floats) -> Flags:
        """The mask with `volume(growth)` voxels, moved by a (z, y, x) shift of up to 1 mm, and a border of REACH_MM."""
        distances = self._distances_mm[self._squares + _FAR].reshape(self._inside.shape)
        from_centre = np.zeros(())
        for axis, length in enumerate(self._inside.shape):
            shift = float(shift_mm[axis])
            distances = (1 - abs(shift)) * distances + abs(shift) * np.roll(distances, int(np.sign(shift)), axis)
            from_centre = np.add.outer(from_centre, (np.arange(length) - (length - 1) / 2 - shift) ** 2)
        # A flat face has one distance throughout, and should grow from its middle.
        rank = distances + 1e-9 * from_centre
        count = max(round(self.volume(growth)), min(round(self.volume(0)), _FEWEST_VOXELS))
        return np.asarray(rank <= np.partition(rank.ravel(), count - 1)[count - 1])

    def _volume_at(self, growth_mm: float) -> float:
        return float(self._counts @ np.clip(0.5 + growth_mm - self._distances_mm, 0, 1))


@kernel
def _squared_distances(inside: Flags, steps: NDArray[np.int64], squares: NDArray[np.int8]) -> NDArray[np.int8]:
    """From each voxel of a flat box to the nearest on the other side, up to _FAR, and negative inside."""
    result = np.full(inside.size, _FAR, dtype=np.int8)
    faces = steps[squares == 1]
    for voxel in range(inside.size):
        if not inside[voxel]:
            continue
        for face in faces:
            if not inside[voxel + face]:
                # The nearest voxel on the other side is always one of a pair that share a face of the surface.
                for n in range(steps.size):
                    for source in (voxel, voxel + face):
                        target = source + steps[n]
                        if inside[target] != inside[source]:
                            result[target] = min(result[target], squares[n])
    for voxel in range(inside.size):
        if inside[voxel]:
            result[voxel] = -result[voxel]
    return result
