"""Where a contour lies on its scan, and its mask on the 1 mm grid that PyRadiomics would choose."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from workers.features.limits import MAX_BOX_VOXELS, Unmeasurable
from workers.imaging.compiled import kernel
from workers.imaging.volume import Floats, Grid, Volume

Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]

_CORNERS = np.array([(x, y, z) for x in (0, 1) for y in (0, 1) for z in (0, 1)])
_HEADER_ROUNDING_VOXELS = 0.01


def box(start: Indices, stop: Indices) -> tuple[slice, slice, slice]:
    """The array slices for (x, y, z) bounds."""
    return slice(start[2], stop[2]), slice(start[1], stop[1]), slice(start[0], stop[0])


def bounds(inside: Flags) -> tuple[Indices, Indices]:
    """The (x, y, z) start and stop of the box around a mask's voxels."""
    z = np.flatnonzero(inside.any(axis=(1, 2)))
    if not z.size:
        raise Unmeasurable("The contour holds no voxel.")
    shadow = np.asarray(inside[z[0] : z[-1] + 1].any(axis=0))
    y, x = np.flatnonzero(shadow.any(axis=1)), np.flatnonzero(shadow.any(axis=0))
    return np.array([x[0], y[0], z[0]]), np.array([x[-1], y[-1], z[-1]]) + 1


def at_1mm(grid: Grid) -> Flags:
    """For each axis, whether it is close enough to 1 mm for PyRadiomics to leave it alone."""
    return np.abs(grid.spacing_mm - 1) <= 1e-5 + 1e-8


@dataclass(frozen=True, eq=False)
class Contour:
    """A mask cut to its bounding box, which runs from `start` to `stop` on a scan's `lattice`."""

    inside: Flags
    start: Indices
    stop: Indices
    lattice: Grid


def locate(mask: Volume, scan: Grid) -> Contour:
    """Place a mask on its scan. Raises ValueError unless it is on the scan's grid or on a window of that lattice."""
    corners = _CORNERS * mask.grid.size
    offsets = scan.to_index(mask.grid.to_patient(corners)) - corners
    offset = np.rint(offsets[0]).astype(np.int64)
    if not np.abs(offsets - offset).max() <= _HEADER_ROUNDING_VOXELS:
        raise ValueError("The mask's voxels do not coincide with the image's. Resample the mask onto the image's grid.")
    inside = mask.array.astype(bool, copy=False)
    start, stop = bounds(inside)
    if (start + offset < 0).any() or (stop + offset > scan.size).any():
        raise Unmeasurable("The contour reaches beyond the image.")
    # PyRadiomics builds its grid from the mask's header, which may be rounded differently from the image's.
    lattice = mask.grid if mask.grid.size == scan.size and not offset.any() else scan
    return Contour(inside[box(start, stop)].copy(), start + offset, stop + offset, lattice)


def mask_at_1mm(contour: Contour, padding_mm: int) -> Volume:
    """The contour by nearest neighbour at 1 mm, with padding as far as the scan reaches."""
    lattice, spacing = contour.lattice, contour.lattice.spacing_mm
    if np.prod((contour.stop - contour.start) * spacing) > MAX_BOX_VOXELS:
        raise Unmeasurable(f"The box around the contour is larger than the limit of {MAX_BOX_VOXELS // 1000:,} cc.")
    if at_1mm(lattice).all():
        start = np.maximum(contour.start - padding_mm, 0)
        grid = lattice.window(start, np.minimum(contour.stop + padding_mm, lattice.size))
        inside = np.zeros(grid.shape, dtype=bool)
        inside[box(contour.start - start, contour.stop - start)] = contour.inside
        return Volume(inside, grid)

    first = np.maximum(np.floor((contour.start - 0.5) * spacing - padding_mm), 0)
    last = np.minimum(np.ceil((contour.stop - 0.5) * spacing + padding_mm), np.ceil(lattice.size * spacing) - 1)
    x, y, z = (int(n) for n in last - first + 1)
    first_index = 0.5 * (1 - spacing) / spacing + first / spacing
    origin_mm = _geometry_in_itk(lattice).TransformContinuousIndexToPhysicalPoint(first_index.tolist())
    grid = Grid((x, y, z), np.array(origin_mm), np.ones(3), lattice.direction)
    return Volume(_nearest(contour.inside, contour.start, row_ends(grid, lattice), x), grid)


def row_ends(grid: Grid, scan: Grid) -> Floats:
    """The scan's continuous index at the start of each row of a 1 mm grid and one past its end, as [z, y, end, axis].

    ITK resamples along the line between these, and they are computed to the last bit as ITK does. That bit decides
    which voxel a sample midway between two belongs to, and on a 0.5 mm scan every sample is midway.
    """
    image = _geometry_in_itk(scan)
    image.SetOrigin((0.0, 0.0, 0.0))
    to_index = np.array([image.TransformPhysicalPointToContinuousIndex(axis) for axis in np.eye(3).tolist()]).T
    # Copied into one memory layout, because numba compiles a kernel again for each.
    origin, direction, scan_origin, to_index = (
        np.array(part, dtype=np.float64, order="C")
        for part in (grid.origin_mm, grid.direction, scan.origin_mm, to_index)
    )
    return _row_ends(grid.size, origin, direction, scan_origin, to_index)


def _geometry_in_itk(grid: Grid) -> sitk.Image:
    image = sitk.Image([1, 1, 1], sitk.sitkUInt8)
    image.SetOrigin(grid.origin_mm.tolist())
    image.SetSpacing(grid.spacing_mm.tolist())
    image.SetDirection(grid.direction.ravel().tolist())
    return image


@kernel
def _row_ends(
    size: tuple[int, int, int], origin: Floats, direction: Floats, scan_origin: Floats, to_index: Floats
) -> Floats:
    ends = np.empty((size[2], size[1], 2, 3))
    offset = np.empty(3)
    for z, y, end in np.ndindex(size[2], size[1], 2):
        for n in range(3):
            point = origin[n] + direction[n, 0] * (end * size[0]) + direction[n, 1] * y + direction[n, 2] * z
            offset[n] = point - scan_origin[n]
        for n in range(3):
            ends[z, y, end, n] = to_index[n, 0] * offset[0] + to_index[n, 1] * offset[1] + to_index[n, 2] * offset[2]
    return ends


@kernel
def _nearest(source: Flags, start: Indices, ends: Floats, width: int) -> Flags:
    out = np.zeros((ends.shape[0], ends.shape[1], width), dtype=np.bool_)
    for z, y in np.ndindex(ends.shape[0], ends.shape[1]):
        first, last = ends[z, y, 0], ends[z, y, 1]
        for x in range(width):
            i = int(np.floor(first[0] + x / width * (last[0] - first[0]) + 0.5)) - start[0]
            j = int(np.floor(first[1] + x / width * (last[1] - first[1]) + 0.5)) - start[1]
            k = int(np.floor(first[2] + x / width * (last[2] - first[2]) + 0.5)) - start[2]
            if 0 <= k < source.shape[0] and 0 <= j < source.shape[1] and 0 <= i < source.shape[2]:
                out[z, y, x] = source[k, j, i]
    return out
