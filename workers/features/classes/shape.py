"""Shape: the size and form of the region's surface mesh, and its principal axes."""

import math
from collections.abc import Collection

import numpy as np

from workers.features.classes import mesh
from workers.features.preparation.lattice import Flags
from workers.features.region import ABOVE, BELOW, Region
from workers.imaging.compiled import kernel
from workers.imaging.volume import Floats

_DIAMETERS = ("Maximum2DDiameterSlice", "Maximum2DDiameterColumn", "Maximum2DDiameterRow", "Maximum3DDiameter")


def features(region: Region, wanted: Collection[str]) -> dict[str, float]:
    border = slice(BELOW - 1, 1 - ABOVE)
    inside = region.inside[border, border, border].copy()
    spacing_mm = region.grid.spacing_mm[::-1].astype(np.float64)
    area, volume = mesh.area_and_volume(inside, spacing_mm)
    least, minor, major = (4 * math.sqrt(max(v, 0)) for v in np.linalg.eigvalsh(_covariance(inside, spacing_mm)))
    values = {
        "MeshVolume": volume,
        "VoxelVolume": region.voxels.size * region.grid.voxel_mm3,
        "SurfaceArea": area,
        "SurfaceVolumeRatio": area / volume if volume else math.nan,
        "Sphericity": math.cbrt(36 * math.pi * volume**2) / area,
        "MajorAxisLength": major,
        "MinorAxisLength": minor,
        "LeastAxisLength": least,
        "Elongation": minor / major,
        "Flatness": least / major,
    }
    if any(name in wanted for name in _DIAMETERS):
        values.update(zip(_DIAMETERS, mesh.diameters(inside, spacing_mm).tolist(), strict=True))
    return values


@kernel
def _covariance(inside: Flags, spacing: Floats) -> Floats:
    """Of the voxels' centres, as a population. The sums are integers, so nothing cancels."""
    moments = np.zeros((4, 4), dtype=np.int64)
    for z in range(inside.shape[0]):
        for y in range(inside.shape[1]):
            count = sum_x = sum_xx = 0
            for x in range(inside.shape[2]):
                count += inside[z, y, x]
                sum_x += inside[z, y, x] * x
                sum_xx += inside[z, y, x] * x * x
            row = (z * count, y * count, sum_x, count)
            for n in range(4):
                moments[0, n] += z * row[n]
                moments[1, n] += y * row[n]
                moments[3, n] += row[n]
            moments[2, 2] += sum_xx
    covariance = np.empty((3, 3))
    total = moments[3, 3]
    for a in range(3):
        for b in range(a, 3):
            scaled = total * moments[a, b] - moments[3, a] * moments[3, b]
            covariance[a, b] = covariance[b, a] = scaled / total**2 * spacing[a] * spacing[b]
    return covariance
