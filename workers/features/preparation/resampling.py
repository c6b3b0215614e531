"""A scan's values on a 1 mm grid, as ITK's cubic B-spline over the whole scan gives them, from a crop."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from workers.features.limits import Unmeasurable
from workers.features.preparation import spline
from workers.features.preparation.head import HeadStatistics
from workers.features.preparation.lattice import Indices, at_1mm, box, row_ends
from workers.imaging.compiled import summing_kernel
from workers.imaging.volume import Floats, Grid, Volume

_STANDARD_STEP = 2.0**-30
"""Standardised values are rounded to this. In flat tissue the last bit decides a high-pass bin, and gain must not."""


def values_on(grid: Grid, image: Volume, head: HeadStatistics | None) -> NDArray[Any]:
    """The image on `grid`, which has its axes: standardised if `head` is given, else in the image's own type."""
    first = image.grid.to_index(grid.origin_mm)
    if at_1mm(image.grid).all():
        start = np.rint(first).astype(np.int64)
        values = _read(image, start, start + grid.size, head)
    else:
        values = _interpolate(grid, first, image, head)
    return values if head is None else np.rint(values / _STANDARD_STEP) * _STANDARD_STEP


def _read(image: Volume, start: Indices, stop: Indices, head: HeadStatistics | None) -> NDArray[Any]:
    values = image.array[box(start, stop)]
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise Unmeasurable("The image holds values that are not finite numbers in or near the contour.")
    return values if head is None else np.subtract(values, head.mean, dtype=np.float64) * (100 / head.sd)


def _interpolate(grid: Grid, first: Floats, image: Volume, head: HeadStatistics | None) -> NDArray[Any]:
    scan = image.grid
    steps = 1 / scan.spacing_mm
    last = first + (np.array(grid.size) - 1) * steps
    dtype = image.array.dtype if head is None else np.dtype(np.float64)

    def crop(reach: int) -> tuple[Floats, Indices]:
        start = np.maximum(np.floor(first).astype(np.int64) - reach, 0)
        stop = np.minimum(np.ceil(last).astype(np.int64) + reach + 1, scan.size)
        return np.ascontiguousarray(_read(image, start, stop, head), dtype=np.float64), start

    # The fast way is off by about 1e-12. That matters only where a sample sits on a knife's edge: on the scan's border,
    # on an integer that is about to be truncated, or on a voxel's centre, where stored values tie with each other and
    # with the edges of bins.
    on_border = (np.abs(last + 0.5 - scan.size) < 1e-6).any()
    on_centres = head is None and dtype == np.float64 and _meets_voxel_centres(first, steps, grid.size)
    values = None
    if np.array_equal(grid.direction, scan.direction) and not on_border and not on_centres:
        voxels, start = crop(spline.REACH_VOXELS)
        values = spline.separable(voxels, first - start, steps, grid.size)
        precision = 2e-10 if first.min() < 4 else 2e-12  # ITK cuts a series short at the start of each line
        if dtype.kind != "f" and _touches_an_integer(values.ravel(), precision * max(voxels.max(), -voxels.min())):
            values = None
    if values is None:
        values = spline.as_itk(*crop(spline.EXACT_REACH_VOXELS), row_ends(grid, scan), grid.size[0])
    if dtype.kind != "f":
        values = np.clip(values, np.iinfo(dtype.name).min, np.iinfo(dtype.name).max)
    return values.astype(dtype, copy=False)


def _meets_voxel_centres(first: Floats, steps: Floats, size: tuple[int, int, int]) -> bool:
    axes = (first[n] + steps[n] * np.arange(size[n]) for n in range(3))
    return all((np.abs(positions - np.rint(positions)) < 1e-9).any() for positions in axes)


@summing_kernel
def _touches_an_integer(values: Floats, tolerance: float) -> bool:
    count = 0
    for n in range(values.size):
        count += (abs(values[n]) > 0.5) & (abs(values[n] - np.rint(values[n])) < tolerance)
    return count > 0
