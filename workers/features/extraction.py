"""From a scan and a contour to features."""

import math
from collections.abc import Callable, Collection
from typing import Literal

import numpy as np

from workers.features import numba_engine
from workers.features.limits import Unmeasurable
from workers.features.names import ChosenFeatures, feature_names, select
from workers.features.preparation.head import HeadStatistics, head_statistics
from workers.features.preparation.lattice import Contour, at_1mm, bounds, box, locate, mask_at_1mm
from workers.features.preparation.outline import Boundary
from workers.features.preparation.resampling import values_on
from workers.features.profiles import PROFILES, Recipe
from workers.imaging.volume import Grid, Volume

__all__ = [
    "Engine",
    "HeadStatistics",
    "Unmeasurable",
    "extract",
    "feature_mask",
    "feature_names",
    "head_statistics",
    "warm_up",
]

Engine = Literal["numba", "pyradiomics"]


def extract(
    image: Volume,
    mask: Volume,
    recipe: Recipe,
    *,
    names: Collection[str] | None = None,
    engine: Engine = "numba",
    head: HeadStatistics | None = None,
) -> dict[str, float]:
    """The features of one region: those in `names`, or all, in PyRadiomics' order.

    `image` is the whole scan, and `mask` is on its grid or on a window of that lattice. Pass `head` to measure the head
    once for all of a scan's lesions. Raises Unmeasurable for a region that has no features, and ValueError for an
    unknown name or a mask on another lattice.
    """
    selection = select(recipe, names)
    return measure(*prepare(image, mask, recipe, head), recipe, selection, engine)


def feature_mask(mask: Volume, scan: Grid, recipe: Recipe, *, margin_mm: int = 0) -> Volume:
    """The mask on the 1 mm grid that `extract` uses for it on `scan`.

    The grid has the filters' padding and `margin_mm` more on every side, also past the edge of the scan. An image
    sampled onto it goes through `extract` with no further interpolation.
    """
    resampled = mask_at_1mm(locate(mask, scan), recipe.padding_mm)
    start, stop = bounds(resampled.array)
    padding = recipe.padding_mm + margin_mm
    grid = resampled.grid.window(start - padding, stop + padding)
    return Volume(np.pad(resampled.array[box(start, stop)], padding), grid)


def warm_up() -> None:
    """Compile or load every kernel, so that the first patient does not wait."""
    # At 0.6 mm some samples fall on voxels, so the integer image takes both ways of interpolating.
    grid = Grid((12, 12, 12), np.zeros(3), np.full(3, 0.6), np.eye(3))
    inside = np.pad(np.ones((5, 5, 5), dtype=bool), (3, 4))
    noise = np.random.default_rng(0).uniform(1, 200, grid.shape)
    for dtype in (np.int16, np.float32):
        extract(Volume(noise.astype(dtype), grid), Volume(inside, grid), PROFILES["paper"].flair)
    Boundary(inside)


def prepare(image: Volume, mask: Volume, recipe: Recipe, head: HeadStatistics | None) -> tuple[Volume, Volume]:
    """The image and the mask at 1 mm, around the lesion."""
    contour = locate(mask, image.grid)
    resampled = mask_at_1mm(contour, recipe.padding_mm)
    _check_contour(image, contour)
    values = values_on(resampled.grid, image, (head or head_statistics(image)) if recipe.standardise else None)
    return Volume(values, resampled.grid), resampled


def measure(image: Volume, mask: Volume, recipe: Recipe, selection: ChosenFeatures, engine: Engine) -> dict[str, float]:
    """The features of an image and a mask that share a grid, as they are."""
    values = load_engine(engine)(image, mask, recipe, selection)
    if not math.isfinite(sum(values.values())):
        name = next(name for name, value in values.items() if not math.isfinite(value))
        raise Unmeasurable(f"The region leaves {name} undefined.")
    return values


def load_engine(engine: Engine) -> Callable[[Volume, Volume, Recipe, ChosenFeatures], dict[str, float]]:
    """Raises ModuleNotFoundError, with what to install, if the engine is missing."""
    if engine == "numba":
        return numba_engine.measure
    from workers.features import pyradiomics_engine

    return pyradiomics_engine.measure


def _check_contour(image: Volume, contour: Contour) -> None:
    if ((contour.stop - contour.start == 1) & ~at_1mm(image.grid)).any():
        raise Unmeasurable("The contour is one slice or one voxel thick, so it has no shape or texture in 3D.")
    values = image.array[box(contour.start, contour.stop)][contour.inside]
    if values.size > 1 and values.min() == values.max():
        raise Unmeasurable("The image has one value throughout the contour, so it has no texture.")
