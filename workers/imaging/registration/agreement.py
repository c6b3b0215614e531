"""Whether two aligned scans show the same head in the same place.

Any two heads correlate, and can be laid so that midline, ventricles and skull nearly coincide. Only scans of one person
also fit in every small part at once. So the head is cut into blocks, and each is asked whether its edges run more
nearly parallel where the registration puts it than a few millimetres away in any direction. The direction of an edge
needs no common contrast, so this holds across MR sequences and for a CT.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from workers.imaging.compiled import summing_kernel
from workers.imaging.volume import Floats, Volume

ENOUGH = 0.2
"""The least agreement that counts as a good registration. docs/registration.md has the scores on either side."""

_BLOCK_MM = 30.0
_DEPTH_MM = 12.0
_FEWEST_BLOCKS = 8
_SAMPLES = 20_000
_CERTAIN = 0.5
_HIDDEN_BY_NOISE = 3.0
"""Where blurring improves the alignment by this factor, the fine edges are mostly noise."""


@dataclass(frozen=True)
class _Scale:
    blur_mm: float
    aside_mm: float
    noise: float
    """An edge counts half if its squared gradient is this many times the median."""
    is_sparse: bool
    """Whether many blocks may hold only noise, which then have little say."""


_FOLDS = _Scale(blur_mm=1.0, aside_mm=6.0, noise=1.0, is_sparse=False)
_OUTLINES = _Scale(blur_mm=2.5, aside_mm=6.5, noise=4.0, is_sparse=True)
"""For a noisy MR, in which the folds of the cortex do not show."""
_BONE = _Scale(blur_mm=2.3, aside_mm=8.0, noise=4.0, is_sparse=True)
"""For a CT, which may show little but the skull and the ventricles."""


@dataclass(frozen=True)
class BlockComparison:
    agreement: float
    """0 where the blocks fit no better in place than beside it, rising towards 1 where they fit only in place."""
    alignment: float
    """How nearly parallel all the edges run, from 0 to 1. It ranks two matrices for one pair, but tells no person."""


def compare(fixed: Volume, moving: Volume, fixed_to_moving: Floats, *, has_ct: bool) -> BlockComparison:
    """Score a matrix between two scans whose values run from 0 to 1."""
    transform = sitk.AffineTransform(fixed_to_moving[:3, :3].ravel().tolist(), fixed_to_moving[:3, 3].tolist())
    other = sitk.GetArrayFromImage(sitk.Resample(moving.to_sitk(), fixed.to_sitk(), transform, sitk.sitkLinear, -1.0))
    spacing_mm = fixed.grid.spacing_mm[::-1]
    seen = ndimage.minimum_filter(other >= 0, 3, mode="constant", cval=False)
    other = np.maximum(other, 0)
    where = np.flatnonzero(_inside_head(np.minimum(fixed.array, other), seen, spacing_mm))
    voxels = np.column_stack(np.unravel_index(where[:: max(1, len(where) // _SAMPLES)], seen.shape))
    cells = (voxels * spacing_mm // _BLOCK_MM).astype(int)
    _, blocks, counts = np.unique(cells @ [1 << 20, 1 << 10, 1], return_inverse=True, return_counts=True)
    if len(counts) < _FEWEST_BLOCKS or len(where) * fixed.grid.voxel_mm3 < 50_000:
        return BlockComparison(0.0, 0.0)
    # A sliver of a block has too few edges to find its place.
    sizes = np.where(counts > 0.3 * np.quantile(counts, 0.9), counts, 0)

    def at(scale: _Scale) -> BlockComparison:
        mine, theirs = (
            ndimage.gaussian_filter(a, scale.blur_mm / spacing_mm, output=np.float32, truncate=2.5)
            for a in (fixed.array, other)
        )
        shifts = _shifts(spacing_mm, scale.aside_mm)
        edges, twins = (_gradients(array, voxels, spacing_mm) for array in (mine, theirs))
        edges /= np.sqrt((edges**2).sum(axis=1) + _faint(edges, scale))[:, None]
        parallel = _parallel(edges, theirs, seen, voxels, blocks, shifts, spacing_mm, _faint(twins, scale))
        return _scored(parallel, sizes, scale)

    fine = at(_FOLDS)
    if fine.agreement >= _CERTAIN:
        return fine
    coarse = at(_BONE if has_ct else _OUTLINES)
    # Two people's outlines can nearly fit, so between MRs they count only where noise hides the folds.
    if has_ct or coarse.alignment > _HIDDEN_BY_NOISE * fine.alignment:
        return BlockComparison(max(fine.agreement, coarse.agreement), fine.alignment)
    return fine


def _inside_head(tissue: Floats, seen: NDArray[np.bool_], spacing_mm: Floats) -> NDArray[np.bool_]:
    """The voxels of both scans that lie well below the skin, which a mask or a head rest moves."""
    bright = ndimage.uniform_filter(tissue, np.ceil(8 / spacing_mm).astype(int)) > 0.08
    head = np.ones_like(bright)
    for axis in (1, 2):
        head &= np.logical_or.accumulate(bright, axis)
        head &= np.flip(np.logical_or.accumulate(np.flip(bright, axis), axis), axis)
    return np.asarray(ndimage.minimum_filter(head | ~seen, 2 * np.round(_DEPTH_MM / spacing_mm).astype(int) + 1) & seen)


def _shifts(spacing_mm: Floats, aside_mm: float) -> NDArray[np.int64]:
    """No shift, and then whole voxels in up to 26 directions. Their length matters more than their exact direction."""
    directions = np.array([one for one in product((-1, 0, 1), repeat=3) if any(one)])
    wanted_mm = aside_mm * directions / np.linalg.norm(directions, axis=1)[:, None]
    lattice = np.array([one for one in product(range(-6, 7), repeat=3) if any(one)])
    off_course_mm = np.linalg.norm(lattice * spacing_mm - wanted_mm[:, None], axis=2)
    off_length_mm = np.abs(np.linalg.norm(lattice * spacing_mm, axis=1) - aside_mm)
    return np.vstack([[0, 0, 0], lattice[np.unique((off_course_mm + 2 * off_length_mm).argmin(axis=1))]])


def _gradients(array: Floats, voxels: NDArray[np.int64], spacing_mm: Floats) -> Floats:
    """One row for each voxel, none of which is on the array's border."""
    flat, index = array.ravel(), np.ravel_multi_index(tuple(voxels.T), array.shape)[:, None]
    steps = np.array([array.shape[1] * array.shape[2], array.shape[2], 1])
    return np.asarray((flat[index + steps] - flat[index - steps]) / spacing_mm)


def _faint(gradients: Floats, scale: _Scale) -> float:
    """The squared gradient that parts edges from noise. The mean serves in an image that has no noise."""
    squares = (gradients**2).sum(axis=1)
    return float(max(scale.noise * np.median(squares), 0.1 * squares.mean(), 1e-20))


@summing_kernel
def _parallel(
    edges: Floats,
    other: Floats,
    seen: NDArray[np.bool_],
    voxels: NDArray[np.int64],
    blocks: NDArray[np.int64],
    shifts: NDArray[np.int64],
    spacing_mm: Floats,
    faint: float,
) -> Floats:
    """By block and shift, the mean squared cosine between the edges and the other scan's."""
    cosines = np.zeros((blocks.max() + 1, len(shifts)))
    weights = np.zeros_like(cosines)
    per_z, per_y, per_x = 1 / spacing_mm[0], 1 / spacing_mm[1], 1 / spacing_mm[2]
    for n in range(len(voxels)):
        own = edges[n, 0] ** 2 + edges[n, 1] ** 2 + edges[n, 2] ** 2
        for s in range(len(shifts)):
            z, y, x = voxels[n, 0] + shifts[s, 0], voxels[n, 1] + shifts[s, 1], voxels[n, 2] + shifts[s, 2]
            if 0 <= z < seen.shape[0] and 0 <= y < seen.shape[1] and 0 <= x < seen.shape[2] and seen[z, y, x]:
                dz = (other[z + 1, y, x] - other[z - 1, y, x]) * per_z
                dy = (other[z, y + 1, x] - other[z, y - 1, x]) * per_y
                dx = (other[z, y, x + 1] - other[z, y, x - 1]) * per_x
                square = dz * dz + dy * dy + dx * dx
                share = 1 / (square + faint)
                cosines[blocks[n], s] += (edges[n, 0] * dz + edges[n, 1] * dy + edges[n, 2] * dx) ** 2 * share
                weights[blocks[n], s] += own * square * share
    # One voxel of unrelated edges is added, so that a block with no edges is at chance.
    return np.asarray((cosines + 1 / 3) / (weights + 1))


def _scored(parallel: Floats, sizes: NDArray[np.int64], scale: _Scale) -> BlockComparison:
    """Each block's lead over its best shifted place, as a share of the lead of its best place over the average one."""
    in_place, rival, chance = parallel[:, 0], parallel[:, 1:].max(axis=1), parallel[:, 1:].mean(axis=1)
    lead = np.maximum(in_place, rival) - chance
    weights = sizes * lead if scale.is_sparse else sizes
    agreement = weights @ (in_place - rival) / max(weights @ lead, 1e-9)
    alignment = np.average((in_place - chance) / np.maximum(1 - chance, 1e-9), weights=sizes)
    return BlockComparison(max(0.0, float(agreement)), max(0.0, float(alignment)))
