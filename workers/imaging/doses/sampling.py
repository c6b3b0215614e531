"""Sub-voxel sample points for a DVH, from a surface that passes smoothly through the contours.

Each plane becomes a level function d * (d + 2D), where d is the signed distance from its contours and D the depth of
its deepest point. For a disc that is r^2 - R^2, so a cubic across the planes is exact for spheres, and for cones and
cylinders that stand on the planes. An end that tapers to nothing before the next plane is followed to its tip; any
other end is continued straight for half a slab.
"""

import numpy as np

from workers.imaging import polygons
from workers.imaging.compiled import kernel
from workers.imaging.rigid import move
from workers.imaging.shape import Plane, Shape, Solid, even_jitter
from workers.imaging.stacking import runs
from workers.imaging.volume import Floats

SAMPLES = 60_000
MAX_CELLS = 3_000_000
MAX_DISTANCE_PAIRS = 1e9
TRUSTED_CHANGE = 0.12
"""Where the smooth surface changes the volume by more than this, the contours are too unlike to be joined."""

_JITTER = even_jitter(8191)


def sample(solid: Solid) -> Floats:
    """Points in patient coordinates that each stand for the same share of the solid."""
    pitch_mm = float(np.cbrt(solid.volume_mm3 / SAMPLES))
    return np.concatenate([solid.own(shape, _sample(shape, pitch_mm)) for shape in solid.shapes])


def _sample(shape: Shape, pitch_mm: float) -> Floats:
    count = max(1, round(shape.volume_mm3 / pitch_mm**3))
    pieces = [_smooth(run, pitch_mm) for run in runs(shape)]
    smooth = [points for points in pieces if points is not None]
    if len(smooth) == len(pieces) and abs(sum(map(len, smooth)) / count - 1) <= TRUSTED_CHANGE:
        return move(shape.pose, np.concatenate(smooth))
    return shape.scatter(count)


def _smooth(planes: list[Plane], pitch_mm: float) -> Floats | None:
    """None for a lone plane, and for one so sparse or intricate that the surface would cost too much."""
    corners = np.concatenate([plane.edges[:, :2] for plane in planes])
    low = corners.min(axis=0) - 3 * pitch_mm
    nx, ny = np.ceil((corners.max(axis=0) - low) / pitch_mm).astype(int) + 4
    layers = max(len(planes), (planes[-1].top_mm - planes[0].bottom_mm) / pitch_mm)
    if len(planes) < 2 or nx * ny * layers > MAX_CELLS or nx * ny * len(corners) > MAX_DISTANCE_PAIRS:
        return None
    lattice = low + pitch_mm * np.indices((ny, nx)).reshape(2, -1)[::-1].T
    levels = np.array([_level(plane, lattice).reshape(ny, nx) for plane in planes])
    heights = np.array([plane.height_mm for plane in planes])
    lower_tip = _tip_mm(levels[2::-1], heights[2::-1], 2 * planes[0].bottom_mm - heights[0])
    upper_tip = _tip_mm(levels[-3:], heights[-3:], 2 * planes[-1].top_mm - heights[-1])
    bottom = planes[0].bottom_mm if lower_tip is None else lower_tip
    top = planes[-1].top_mm if upper_tip is None else upper_tip
    points = _inside(levels, heights, bottom, top, lower_tip is not None, upper_tip is not None, pitch_mm, _JITTER)
    points[:, 0] += low[0]
    points[:, 1] += low[1]
    return points


def _level(plane: Plane, lattice: Floats) -> Floats:
    distance = polygons.distances_mm(plane.edges, lattice[:, 0].copy(), lattice[:, 1].copy())
    distance[polygons.inside(plane.edges, lattice)] *= -1
    return np.asarray(distance * (distance + 2 * max(0.0, -distance.min())))


def _tip_mm(levels: Floats, heights: Floats, next_height_mm: float) -> float | None:
    """How far three planes, ending with the outermost, taper on. None if they would reach the plane beyond."""
    if len(levels) < 3:
        return None
    # Depth is asked first: a lying cylinder ends in a ridge, which keeps its length to the last.
    squared_depths = -levels.min(axis=(1, 2))
    beyond = np.linspace(heights[-1], next_height_mm, 101)
    trend = np.polynomial.Polynomial.fit(heights, squared_depths, 2)(beyond)
    if squared_depths[-1] < squared_depths[-2] and trend.min() <= 0.1 * squared_depths[-1]:
        return float(beyond[np.maximum(trend, 0).argmin()])
    weights = np.empty(3)
    _lagrange(heights, 0, 3, next_height_mm, weights)
    filled = levels[-1] < 0
    remains = filled & (np.tensordot(weights, levels, 1) < 0)
    return next_height_mm if remains.sum() <= 0.1 * filled.sum() else None


@kernel
def _lagrange(heights: Floats, first: int, count: int, z: float, weights: Floats) -> None:
    for a in range(count):
        above = below = 1.0
        for b in range(count):
            if a != b:
                above *= z - heights[first + b]
                below *= heights[first + a] - heights[first + b]
        weights[a] = above / below


@kernel
def _bilinear(levels: Floats, k: int, j: int, i: int, v: float, u: float) -> float:
    near = levels[k, j, i] * (1 - u) + levels[k, j, i + 1] * u
    far = levels[k, j + 1, i] * (1 - u) + levels[k, j + 1, i + 1] * u
    return float(near * (1 - v) + far * v)


@kernel
def _inside(
    levels: Floats, heights: Floats, bottom: float, top: float, tip_below: bool, tip_above: bool, pitch: float,
    jitter: Floats,
) -> Floats:  # fmt: skip
    """One jittered point in each cell of a cubic lattice, kept where the interpolated level is negative."""
    planes, ny, nx = levels.shape
    layers = int(np.ceil((top - bottom) / pitch))
    points, weights = np.empty((layers * ny * nx, 3)), np.empty(4)
    kept = cell = 0
    for layer in range(layers):
        below = int(np.searchsorted(heights, bottom + layer * pitch))
        for j in range(ny - 1):
            for i in range(nx - 1):
                cell = cell + 1 if cell + 1 < len(jitter) else 0
                u, v, z = jitter[cell, 0], jitter[cell, 1], bottom + (layer + jitter[cell, 2]) * pitch
                k = below
                while k < planes and heights[k] < z:
                    k += 1
                if z >= top:
                    continue
                if k == 0 or k == planes:
                    if _bilinear(levels, min(k, planes - 1), j, i, v, u) >= 0:
                        continue
                    count = 3 if (tip_below if k == 0 else tip_above) else 1
                    first = 0 if k == 0 else planes - count
                else:
                    first = max(0, k - 2)
                    count = min(planes, k + 2) - first
                _lagrange(heights, first, count, z, weights)
                level = 0.0
                for n in range(count):
                    level += weights[n] * _bilinear(levels, first + n, j, i, v, u)
                if level < 0:
                    points[kept, 0], points[kept, 1], points[kept, 2] = (i + u) * pitch, (j + v) * pitch, z
                    kept += 1
    return points[:kept].copy()
