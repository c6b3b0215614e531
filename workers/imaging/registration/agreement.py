"""Whether two aligned scans show the same head in the same place.

Correlation of intensities cannot tell: any two heads correlate, and two sequences of one head may not. So this compares
the direction of edges inside the head, which needs no common contrast, and asks how much better they agree where the
scans lie than a few millimetres to each side.
"""

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from workers.imaging.volume import Floats, Volume

ENOUGH = 0.22
"""The least agreement that counts as a good registration."""

_DEPTH_MM = 12.0
_ASIDE_MM = 7.0
_SAMPLES = 30_000


def agreement(fixed: Volume, moving: Volume, fixed_to_moving: Floats) -> float:
    """0 for unrelated anatomy, rising towards 1 where every edge has its twin."""
    transform = sitk.AffineTransform(fixed_to_moving[:3, :3].ravel().tolist(), fixed_to_moving[:3, 3].tolist())
    other = sitk.GetArrayFromImage(sitk.Resample(moving.to_sitk(), fixed.to_sitk(), transform, sitk.sitkLinear, -1.0))
    spacing_mm = fixed.grid.spacing_mm[::-1]
    seen = ndimage.minimum_filter(other >= 0, 3, mode="constant", cval=False)
    head = ndimage.uniform_filter(np.minimum(fixed.array, other), np.ceil(8 / spacing_mm).astype(int)) > 0.08
    inner = ndimage.minimum_filter(head | ~seen, 2 * np.round(_DEPTH_MM / spacing_mm).astype(int) + 1) & seen
    where = np.flatnonzero(inner)
    if len(where) * fixed.grid.voxel_mm3 < 50_000:
        return 0.0
    index = np.array(np.unravel_index(where[:: max(1, len(where) // _SAMPLES)], inner.shape))

    blur_mm = max(2.0, 0.4 * max(spacing_mm.max(), moving.grid.spacing_mm.max()))
    mine, theirs = (ndimage.gaussian_filter(a, blur_mm / spacing_mm, truncate=2.5) for a in (fixed.array, other))
    edges = _edge_directions(mine, index, spacing_mm)

    def alignment(shift: Floats) -> float:
        twins = _edge_directions(theirs, index + np.round(shift / spacing_mm).astype(int)[:, None], spacing_mm)
        weights = (edges**2).sum(axis=0) * (twins**2).sum(axis=0)
        return float(((edges * twins).sum(axis=0) ** 2).sum() / max(weights.sum(), 1e-30))

    chance = np.mean([alignment(sign * _ASIDE_MM * axis) for axis in np.eye(3) for sign in (-1, 1)])
    return max(0.0, float((alignment(np.zeros(3)) - chance) / max(1 - chance, 1e-9)))


def _edge_directions(array: Floats, index: NDArray[np.integer], spacing_mm: Floats) -> Floats:
    """Gradients at some voxels, of length near 1 on strong edges and near 0 in noise."""
    last = np.array(array.shape)[:, None] - 1
    steps = np.eye(3, dtype=int)[:, :, None]
    rises = [array[tuple(np.clip(index + s, 0, last))] - array[tuple(np.clip(index - s, 0, last))] for s in steps]
    gradient = np.array(rises) / spacing_mm[:, None]
    square = (gradient**2).sum(axis=0)
    return np.asarray(gradient / np.sqrt(square + square.mean() + 1e-30))
