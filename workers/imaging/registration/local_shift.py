"""How far the tissue round a lesion has moved between two scans that are already registered rigidly."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from workers.imaging.rigid import move
from workers.imaging.shape import Solid
from workers.imaging.volume import Floats, Grid, Volume

FURTHEST_MM = 13.5
"""The longest shift along an axis that can be found."""
WINDOWS_MM = (5.0, 9.0)
"""Widths of the Gaussians that weight tissue by its distance from the lesion. The first with a clear fit counts."""
LEAST_CORRELATIONS = (0.4, 0.3)
"""Of a clear fit, in each window. The wider one holds more tissue, and so fits less well by chance."""
LEAST_LEAD = 0.15
"""By how much the best fit's correlation must exceed that of any other peak."""

_VOXEL_MM = 1.5
_SEARCH = round(FURTHEST_MM / _VOXEL_MM) + 1
_CONTEXT_MM = 21.0
_LARGEST_RADIUS_MM = 35.0
_BONE, _FLUID, _ENHANCING = 0.3, 0.5, 1.4
"""Intensities, against the median of the tissue nearby."""

Values = NDArray[np.float32]


def local_shift_mm(
    before: Volume, after: Volume, before_to_after: Floats, lesion: Solid, lesions: Sequence[Solid]
) -> Floats | None:
    """Where the sulci, ventricles and white matter round `lesion` went, as a vector in the coordinates of `before`.

    `lesions` are all those of the earlier scan. They, and whatever enhances, take no part, so one lesion cannot be
    mistaken for its neighbour. None where no shift fits clearly better than the others.
    """
    radius_mm = min(lesion.diameter_mm / 2, _LARGEST_RADIUS_MM)
    half = round((radius_mm + _CONTEXT_MM) / _VOXEL_MM) + _SEARCH
    side = 2 * half + 1
    grid = Grid((side, side, side), lesion.centroid_mm - half * _VOXEL_MM, np.full(3, _VOXEL_MM), np.eye(3))
    points = grid.centres_mm().reshape(*grid.shape, 3)
    distance_mm = np.linalg.norm(points - lesion.centroid_mm, axis=-1)
    context = distance_mm <= (half - _SEARCH) * _VOXEL_MM
    outlined = np.zeros_like(context)
    outlined[context] = Solid(tuple(shape for one in lesions for shape in one.shapes)).contains(points[context])
    old, old_usable = _detail(_sampled(before, points), context, outlined)
    new, new_usable = _detail(_sampled(after, move(before_to_after, points)), context, np.zeros_like(context))
    size = [fft.next_fast_len(side, real=True)] * 3
    details, energies, usable = (fft.rfftn(values, size) for values in (new, new * new, new_usable))

    def sums(weights: Values, spectrum: NDArray[np.complex64]) -> Values:
        """The weighted sum of the later scan's values, for each shift."""
        circular = np.roll(fft.irfftn(fft.rfftn(weights, size).conj() * spectrum, size), _SEARCH, axis=(0, 1, 2))
        return np.asarray(circular[(slice(2 * _SEARCH + 1),) * 3])

    for width_mm, least in zip(WINDOWS_MM, LEAST_CORRELATIONS, strict=True):
        nearness = np.exp(-0.5 * (np.maximum(distance_mm - radius_mm, 0) / width_mm) ** 2)
        weights = (nearness * context * old_usable).astype(np.float32)
        # Where little overlaps, the floor keeps a few voxels from fitting well by chance.
        floor = max(0.1 * float((weights * old * old).sum()) ** 2, 1.0)
        scale = np.sqrt(np.maximum(sums(weights, energies) * sums(weights * old * old, usable), floor))
        if (peak := _clear_peak(sums(weights * old, details) / scale, least)) is not None:
            return np.asarray((peak[::-1] - _SEARCH) * _VOXEL_MM)
    return None


def _sampled(scan: Volume, points_mm: Floats) -> Values:
    """NaN outside the scan."""
    indices = np.moveaxis(scan.grid.to_index(points_mm)[..., ::-1], -1, 0)
    return np.asarray(ndimage.map_coordinates(scan.array, indices, output=np.float32, order=1, cval=np.nan))


def _detail(values: Values, context: NDArray[np.bool_], outlined: NDArray[np.bool_]) -> tuple[Values, Values]:
    """The brain's fine pattern, at an even contrast, and 1 where it is usable. The skull is not: it never moves."""
    seen = values[context & (values > 0)]
    if not seen.size:
        return np.zeros_like(values), np.zeros_like(values)
    level = values / np.median(seen[seen > 0.3 * np.percentile(seen, 75)])
    bone = ndimage.binary_dilation(ndimage.binary_erosion(level < _BONE), iterations=3)
    usable = ~(np.isnan(level) | bone | ndimage.binary_dilation(outlined | (level > _ENHANCING)))
    weights = usable.astype(np.float32)

    def mean(of: Values, width_mm: float) -> Values:
        total, count = (ndimage.gaussian_filter(one, width_mm / _VOXEL_MM, truncate=3) for one in (of, weights))
        return np.asarray(total / (count + 1e-6))

    level = np.where(usable, np.maximum(level, _FLUID), 0).astype(np.float32)
    detail = (mean(level, 1) - mean(level, 3)) * weights
    return detail / np.sqrt(mean(detail * detail, 4) + 0.015**2), weights


def _clear_peak(correlations: Values, least: float) -> Floats | None:
    """The best shift's index, to a part of a voxel, unless it is weak, has a rival or lies at the search's edge."""
    best, indices = correlations.max(), np.moveaxis(np.indices(correlations.shape), 0, -1)
    peak = np.array(np.unravel_index(correlations.argmax(), correlations.shape))
    is_near = np.linalg.norm(indices - peak, axis=-1) * _VOXEL_MM <= 4
    rival = correlations[(correlations == ndimage.maximum_filter(correlations, 3)) & ~is_near].max(initial=0)
    if best < least or best - rival < LEAST_LEAD or np.abs(peak - _SEARCH).max() == _SEARCH:
        return None
    return np.asarray(np.average(indices[is_near], axis=0, weights=np.maximum(correlations[is_near] - 0.7 * best, 0)))
