"""What a scan shows in and round an outline that was drawn on other images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from workers.imaging.shape import Shape
from workers.imaging.volume import Floats, Grid, Volume

SEARCH_MM = 24.0
IN_PLACE_MM = 3.0

_BAND_MM = 3.0
_LEAST_CORRELATION = 0.4


@dataclass(frozen=True)
class OutlineMatch:
    """How well the outline follows the edge of something bright, as a correlation from -1 to 1."""

    in_place: float
    """The best within `IN_PLACE_MM` of where it lies."""
    elsewhere: float
    """The best further off, within `SEARCH_MM`."""

    @property
    def confirms(self) -> bool:
        return self.in_place >= max(self.elsewhere, _LEAST_CORRELATION)

    @property
    def contradicts(self) -> bool:
        return self.elsewhere >= max(1.2 * self.in_place, _LEAST_CORRELATION)


def is_confirmed(matches: Sequence[OutlineMatch]) -> bool:
    """True if most outlines follow something bright on the scan, and none would do so clearly better elsewhere."""
    return 2 * sum(one.confirms for one in matches) > len(matches) and not any(one.contradicts for one in matches)


def brightness(scan: Volume, outline: Shape) -> float:
    """The brighter part of what lies inside, relative to the surroundings. A necrotic centre does not lower it."""
    grid, inside, depth_mm = _lattice_round(outline)
    values = _sampled(scan, grid)
    around = np.median(values[~inside & (depth_mm > 1) & (depth_mm <= _BAND_MM + 1)])
    return float(np.percentile(values[inside], 75) / around) if around > 0 else 1.0


def match(scan: Volume, outline: Shape) -> OutlineMatch:
    """Slide the outline over the scan, comparing a band just inside it with a band just outside."""
    grid, inside, depth_mm = _lattice_round(outline)
    step_mm = float(grid.spacing_mm[0])
    reach = int(SEARCH_MM / step_mm)
    values = _sampled(scan, grid.window(np.full(3, -reach), np.add(grid.size, reach)))
    values -= values.mean()
    band = depth_mm <= _BAND_MM
    template = np.where(band, inside - inside[band].mean(), 0.0)
    size = [fft.next_fast_len(n, real=True) for n in values.shape]

    def sums(image: Floats, weights: Floats) -> Floats:
        every = fft.irfftn(fft.rfftn(image, size) * fft.rfftn(weights, size).conj(), size)
        return np.asarray(every[(slice(2 * reach + 1),) * 3])

    spread = sums(values**2, band.astype(float)) - sums(values, band.astype(float)) ** 2 / band.sum()
    # In air or in an even part of a drawn image, the faintest ripple would correlate.
    spread = np.maximum(spread, 0.05 * values.var() * band.sum() + 1e-12)
    correlation = sums(values, template) / np.sqrt(spread * (template**2).sum())
    away_mm = np.linalg.norm(np.indices(correlation.shape) - reach, axis=0) * step_mm
    is_near = away_mm <= IN_PLACE_MM
    return OutlineMatch(float(correlation[is_near].max()), float(correlation[~is_near & (away_mm <= SEARCH_MM)].max()))


def _lattice_round(outline: Shape) -> tuple[Grid, NDArray[np.bool_], Floats]:
    """A lattice round the outline, which of its voxels are inside, and how far each is from the other side."""
    step_mm = 1.0 if outline.diameter_mm < 16 else 1.5
    low, high = outline.bounds_mm + np.array([[-1], [1]]) * (_BAND_MM + 1)
    x, y, z = (np.ceil((high - low) / step_mm).astype(int) + 1).tolist()
    grid = Grid((x, y, z), low, np.full(3, step_mm), np.eye(3))
    inside = outline.contains(grid.centres_mm()).reshape(grid.shape)
    if not inside.any():
        inside[tuple(np.rint(grid.to_index(outline.centroid_mm)).astype(int)[::-1])] = True
    return (
        grid,
        inside,
        ndimage.distance_transform_edt(inside, step_mm) + ndimage.distance_transform_edt(~inside, step_mm),
    )


def _sampled(scan: Volume, grid: Grid) -> Floats:
    indices = scan.grid.to_index(grid.centres_mm()).T[::-1]
    return np.reshape(ndimage.map_coordinates(scan.array, indices, np.float64, order=1, mode="nearest"), grid.shape)
