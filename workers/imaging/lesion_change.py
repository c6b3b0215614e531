"""How much a lesion has grown or shrunk between two scans, judged from the images and the earlier outline alone."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, optimize

from workers.imaging.rigid import move
from workers.imaging.shape import Shape, even_jitter
from workers.imaging.volume import Floats, Grid, Volume

RIM_MM = 2.5
_SCALES = np.geomspace(0.5, 1.6, 13)
_SIDE = 36


@dataclass(frozen=True)
class Change:
    """Two estimates of the later volume against the earlier. Both are too rough to report."""

    scaled_ratio: float
    """From the scale at which the earlier image fits the later one best."""
    enhancing_ratio: float
    """From how much is brighter than half way between the surroundings and the lesion. 1 if it does not enhance."""
    correlation: float
    """Of the best fit."""


def lesion_change(lesion: Shape, before: Volume, after: Volume, before_to_after: Floats) -> Change:
    """Fit the earlier image of the lesion and its rim to the later scan, for scale and shift.

    Each scan is blurred by the other's voxels, or a change of slice thickness would pass for one of the lesion.
    """
    centre_mm, turn = lesion.centroid_mm, before_to_after[:3, :3]
    widening = 1 + (2 * RIM_MM + lesion.spacing_mm / 2) / lesion.diameter_mm
    offsets_mm = widening * (lesion.scatter(3000) - centre_mm)
    old = _standardised(_blurred(before, centre_mm + offsets_mm, _blur_mm(after.grid) @ turn))
    inside = lesion.contains(centre_mm + offsets_mm)

    half_mm = 1.4 * np.abs(offsets_mm).max(axis=0) + 1
    near = Grid((_SIDE, _SIDE, _SIDE), -half_mm, 2 * half_mm / (_SIDE - 1), np.eye(3))
    points_mm = move(before_to_after, centre_mm + near.centres_mm())
    new = _blurred(after, points_mm, _blur_mm(before.grid) @ turn.T).reshape(near.shape)

    def misfit(fit: Floats) -> Floats:
        indices = near.to_index(fit[0] * offsets_mm + fit[1:])[:, ::-1].T
        return _standardised(ndimage.map_coordinates(new, indices, order=1, mode="nearest")) - old

    start = min((np.array([scale, 0, 0, 0]) for scale in _SCALES), key=lambda fit: float((misfit(fit) ** 2).sum()))
    best = optimize.least_squares(misfit, start, bounds=([0.4, -3, -3, -3], [1.8, 3, 3, 3]), ftol=1e-4, max_nfev=30)
    shares = [_enhancing_share(values, inside) for values in (old, misfit(np.array([1, *best.x[1:]])) + old)]
    return Change(float(best.x[0] ** 3), shares[1] / shares[0] if shares[0] else 1, float((best.fun + old) @ old))


def _enhancing_share(values: Floats, inside: NDArray[np.bool_]) -> float:
    """The lesion's level is taken near its brightest: the median inside the outline would sink as it shrinks."""
    if inside.all() or not inside.any():
        return 0.0
    around, within = np.median(values[~inside]), np.percentile(values[inside], 80)
    return float((values > (around + within) / 2).mean()) if within > np.percentile(values[~inside], 90) else 0.0


def _standardised(values: Floats) -> Floats:
    centred = values - values.mean()
    return np.asarray(centred / max(float(np.linalg.norm(centred)), 1e-9))


def _blur_mm(grid: Grid) -> Floats:
    """Offsets that spread as far as a voxel and the interpolation between voxels do together."""
    steps = even_jitter(16) * np.sqrt(3)
    return np.asarray((steps - steps.mean(axis=0)) @ (grid.direction * grid.spacing_mm).T)


def _blurred(scan: Volume, points_mm: Floats, blur_mm: Floats) -> Floats:
    indices = scan.grid.to_index(points_mm[None] + blur_mm[:, None])[..., ::-1].T
    return np.asarray(ndimage.map_coordinates(scan.array, indices, np.float64, order=1, mode="nearest").mean(axis=1))
