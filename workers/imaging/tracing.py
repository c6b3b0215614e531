"""From voxels to contours that enclose exactly those voxels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from workers.imaging.polygons import BadContours
from workers.imaging.rigid import motion
from workers.imaging.shape import Plane, Shape, Solid
from workers.imaging.stacking import normal_of, stack
from workers.imaging.volume import Floats, Grid

_FINEST_MM = np.array([0.5, 0.5, 1.5])


def corner_counts(mask: NDArray[np.bool_]) -> NDArray[np.int8]:
    """How often the outline turns at each corner between pixels: twice where two touch only diagonally."""
    padded = np.pad(mask, 1).astype(np.int8)
    return np.asarray(np.abs(padded[1:, 1:] - padded[1:, :-1] - padded[:-1, 1:] + padded[:-1, :-1]))


def trace(mask: NDArray[np.bool_]) -> list[Floats]:
    """Rings along the edges of a slice's pixels, as (column, row) with the first pixel's centre at zero."""
    counts = corner_counts(mask)
    rows, columns = (np.repeat(axis, counts[counts > 0]) for axis in np.nonzero(counts))
    # Along a row, and along a column, the corners pair off in order as the ends of edges.
    by_column = np.lexsort((rows, columns))
    up_or_down = np.empty_like(by_column)
    up_or_down[by_column] = by_column[np.arange(len(by_column)) ^ 1]
    partners, seen, rings = up_or_down.tolist(), [False] * len(rows), []
    for corner in range(len(rows)):
        ring = []
        while not seen[corner]:
            ring += [corner, corner ^ 1]
            seen[corner] = seen[corner ^ 1] = True
            corner = partners[corner ^ 1]
        if ring:
            rings.append(np.column_stack([columns[ring], rows[ring]]).astype(np.float64) - 0.5)
    return rings


def stack_voxels(rings: Sequence[Floats], stated_mm: float, slice_steps: Sequence[Floats]) -> Shape:
    """A segment's shape. Its slices are all of one thickness, and a slice that it leaves out is empty.

    That is the larger of the stated spacing and the images', as some exporters state a thickness that has no gap in it.
    """
    normal = normal_of(rings)
    shape = stack(rings, [normal], xor=True)
    steps = np.diff([plane.height_mm for plane in shape.planes])
    parallel = [float(np.linalg.norm(step)) for step in slice_steps if np.linalg.norm(np.cross(step, normal)) < 0.01]
    for slab_mm in filter(None, [*sorted([stated_mm, *parallel], reverse=True), *sorted(steps.tolist())[:1]]):
        counts = np.maximum(np.rint(steps / slab_mm), 1)
        if (np.abs(steps / counts - slab_mm) <= 0.02 * slab_mm).all():
            heights = np.array([plane.height_mm for plane in shape.planes])
            bottoms, tops = heights - slab_mm / 2, heights + slab_mm / 2
            # Positions are rounded, and neighbouring slabs must still meet.
            tops[:-1][counts == 1] = bottoms[1:][counts == 1] = (heights[:-1] + steps / 2)[counts == 1]
            slabs = zip(shape.planes, bottoms.tolist(), tops.tolist(), strict=True)
            return Shape(tuple(replace(plane, bottom_mm=low, top_mm=high) for plane, low, high in slabs), shape.pose)
    raise BadContours("has no regular slice spacing")


def union(shapes: Sequence[Shape], scan: Grid) -> Shape:
    """Shapes that may overlap, as one. On a subdivision of the scan's voxels, so its own segments lose nothing."""
    parts = 2 * np.ceil((scan.spacing_mm / _FINEST_MM - 1) / 2 - 1e-6).astype(int) + 1
    x, y, z = (parts * scan.size).tolist()
    fine = Grid((x, y, z), scan.to_patient(0.5 / parts - 0.5), scan.spacing_mm / parts, scan.direction)
    mask = Solid(tuple(shapes)).rasterise(fine)
    step_mm = float(fine.spacing_mm[2])
    planes = (
        Plane(n * step_mm, (n - 0.5) * step_mm, (n + 0.5) * step_mm, tuple(r * fine.spacing_mm[:2] for r in trace(one)))
        for n, one in enumerate(mask.array)
        if one.any()
    )
    return Shape(tuple(planes), motion(fine.direction, mask.grid.origin_mm))
