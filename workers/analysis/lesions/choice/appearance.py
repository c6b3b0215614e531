"""What the MR shows at an ROI: whether it enhances, and whether it lies in the brain."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from workers.imaging.shape import Shape, even_jitter
from workers.imaging.volume import Floats, Volume

SURROUNDINGS_MM = 2.0, 8.0
"""From how near to how far outside an ROI its surroundings reach."""
ENHANCING = 1.2
"""The upper quartile in an ROI, against that of its surroundings and against the brain's median."""
TISSUE = 0.65, 1.35
"""Brain against its median. Fluid, bone and air are darker, and fat is brighter."""
LEAST_TISSUE = 0.4
"""The share of an ROI's surroundings that looks like brain. It is less in the orbit and the skull base."""


@dataclass(frozen=True)
class Appearance:
    """What the MR shows at one ROI."""

    enhances: bool
    outside_brain: bool
    """False also where the scan cannot tell: the ROI lies beyond it, or in the air."""


def appearance(scan: Volume, shape: Shape) -> Appearance:
    """Compare the MR inside a shape with its surroundings and the brain. `shape` is in the scan's coordinates."""
    low, high = shape.bounds_mm + SURROUNDINGS_MM[1] * np.array([[-1], [1]])
    points = low + (high - low) * even_jitter(6000)
    away_mm = KDTree(shape.probes_mm).query(points, distance_upper_bound=SURROUNDINGS_MM[1])[0]
    points = points[(away_mm > SURROUNDINGS_MM[0]) & np.isfinite(away_mm)]
    inside, around = _values(scan, shape.probes_mm), _values(scan, points[~shape.contains(points)])
    brain = _brain_level(scan)
    if not (inside.size and around.size and brain > 0):
        return Appearance(enhances=False, outside_brain=False)
    enhances = np.percentile(inside, 75) > ENHANCING * max(float(np.percentile(around, 75)), brain)
    tissue = ((around > TISSUE[0] * brain) & (around < TISSUE[1] * brain)).mean()
    is_air = np.percentile(around, 75) < 0.15 * brain
    return Appearance(bool(enhances), outside_brain=bool(tissue < LEAST_TISSUE and not is_air))


def _values(scan: Volume, points_mm: Floats) -> Floats:
    """At those of the points that the scan covers."""
    indices = scan.grid.to_index(points_mm)[:, ::-1].T
    values = ndimage.map_coordinates(scan.array, indices, output=np.float64, order=1, cval=np.nan)
    return np.asarray(values[~np.isnan(values)])


def _brain_level(scan: Volume) -> float:
    """The median intensity within 50 mm of the middle of the head."""
    points = scan.grid.to_patient(even_jitter(30_000) * (np.array(scan.grid.size) - 1.001))
    values = _values(scan, points)
    head = values > 0.2 * np.percentile(values, 99) if len(values) == len(points) else np.zeros(0, dtype=bool)
    if not head.any():
        return 0.0
    middle = head & (np.linalg.norm(points - points[head].mean(axis=0), axis=1) < 50)
    return float(np.median(values[middle if middle.any() else head]))
