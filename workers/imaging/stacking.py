"""From loose contours to a shape: their common normal, their planes, and the slab that each plane stands for."""

from collections.abc import Sequence
from itertools import islice, pairwise

import numpy as np

from workers.imaging.polygons import BadContours, boxed_pairs, crossing_mm2
from workers.imaging.rigid import motion
from workers.imaging.shape import Plane, Shape
from workers.imaging.volume import Floats

SAME_PLANE_MM = 0.06
NEAR_MISS_MM = 0.4
"""A lone step shorter than this may be a plane of its own, or a hole or second piece that slipped out of its plane."""
FLATNESS_MM = 0.2
WIDEST_STEP_MM = 6.0
"""Planes further apart than this are separate pieces, unless the slices themselves are that thick."""
CROSSING_SHARE = 0.01
"""Contours may cross by this share of the volume, as a hole does that grazes its outline."""
_PAIRS_COMPARED = 2000


def normal_of(rings: Sequence[Floats]) -> Floats:
    """The direction in which the contours have no extent, pointing along the nearest patient axis."""
    centred = np.concatenate([ring - ring.mean(axis=0) for ring in rings])
    normal = np.linalg.eigh(centred.T @ centred)[1][:, 0]
    return np.asarray(normal * np.sign(normal[np.abs(normal).argmax()]))


def _by_plane(rings: Sequence[Floats], normal: Floats) -> tuple[Floats, list[list[Floats]]]:
    heights = np.array([(ring @ normal).mean() for ring in rings])
    order = np.argsort(heights, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(heights[order]) > SAME_PLANE_MM) + 1)
    return np.array([heights[group].mean() for group in groups]), [[rings[n] for n in group] for group in groups]


def plane_step(rings: Sequence[Floats]) -> Floats | None:
    """The usual step from one plane to the next, as a vector; None for contours in a single plane."""
    normal = normal_of(rings)
    steps = np.diff(_by_plane(rings, normal)[0])
    return normal * np.quantile(steps, 0.5, method="lower") if len(steps) else None


def stack(rings: Sequence[Floats], slice_steps: Sequence[Floats] = (), *, xor: bool = False) -> Shape:
    """Build a shape from closed contours in patient coordinates.

    `slice_steps` are the steps between the slices on which they may have been drawn, most trusted first. They give a
    lone plane its thickness, and steady the normal of small contours with rounded coordinates. With `xor`, the
    source has said that what two contours share is outside. Otherwise contours that cross are refused.
    """
    normal, slice_mm = normal_of(rings), None
    for step in slice_steps:
        length_mm = float(np.linalg.norm(step))
        if abs(step @ normal) / length_mm > np.cos(np.radians(2)):
            slice_mm, steadier = length_mm, step / length_mm * np.sign(step @ normal)
            if _unevenness_mm(rings, steadier) <= _unevenness_mm(rings, normal) + 0.01:
                normal = steadier
            break
    if _unevenness_mm(rings, normal) > FLATNESS_MM:
        raise BadContours("has contours that do not lie in parallel planes")

    across = np.eye(3)[int(abs(normal[0]) > 0.7)]
    across = across - normal * (across @ normal)
    across /= np.linalg.norm(across)
    axes = np.column_stack([across, np.cross(normal, across), normal])
    heights, groups = _by_plane(rings, normal)
    flat = [tuple(ring @ axes[:, :2] for ring in group) for group in groups]
    bottoms, tops = _slabs(heights, flat, slice_mm)
    planes = tuple(map(Plane, heights.tolist(), bottoms.tolist(), tops.tolist(), flat))
    shape = Shape(planes, motion(axes, np.zeros(3)))
    if not xor:
        _refuse_crossings(shape)
    return shape


def _refuse_crossings(shape: Shape) -> None:
    """One planning system fills what two crossing contours share, and another leaves it out."""
    pairs = islice(((plane, pair) for plane in shape.planes for pair in boxed_pairs(plane.rings)), _PAIRS_COMPARED)
    crossed_mm3 = sum(plane.thickness_mm * crossing_mm2(*pair) for plane, pair in pairs)
    if crossed_mm3 > 1e-3 and crossed_mm3 > CROSSING_SHARE * shape.volume_mm3:
        raise BadContours("has contours that cross each other in one plane, so their overlap may be inside or outside")


def _unevenness_mm(rings: Sequence[Floats], normal: Floats) -> float:
    return max(float(np.ptp(ring @ normal)) for ring in rings)


def _slabs(heights: Floats, flat: Sequence[tuple[Floats, ...]], slice_mm: float | None) -> tuple[Floats, Floats]:
    """Each plane reaches half way to its neighbour, and as far again where it has none."""
    steps = np.diff(heights)
    beside = np.pad(steps, 1, constant_values=np.inf)
    if len(steps) > 1 and ((steps < NEAR_MISS_MM) & (4 * steps < np.minimum(beside[:-2], beside[2:]))).any():
        raise BadContours("has contours that lie almost, but not quite, in one plane")
    boxes = [(points.min(axis=0), points.max(axis=0)) for points in map(np.concatenate, flat)]
    facing = np.array([(a[0] < b[1]).all() and (b[0] < a[1]).all() for a, b in pairwise(boxes)], dtype=bool)
    plausible = facing & (steps <= WIDEST_STEP_MM)
    if slice_mm:
        plausible |= steps < 1.5 * slice_mm
    spacing_mm = float(np.quantile(steps[plausible], 0.5, method="lower")) if plausible.any() else slice_mm
    if spacing_mm is None:
        raise BadContours("has no neighbouring planes, and nothing else gives the slice spacing")

    # A wide step that repeats is a change of slice spacing. A lone one is a gap between two pieces.
    alike = np.isclose(steps[1:], steps[:-1], rtol=0.1)
    repeats = np.zeros(len(steps), dtype=bool)
    repeats[1:] |= alike
    repeats[:-1] |= alike
    joined = (steps < 1.5 * spacing_mm) | (repeats & plausible)
    halves = np.concatenate([[np.nan], np.where(joined, steps / 2, np.nan), [np.nan]])
    below, above = halves[:-1], halves[1:]
    below, above = np.where(np.isnan(below), above, below), np.where(np.isnan(above), below, above)
    return heights - np.nan_to_num(below, nan=spacing_mm / 2), heights + np.nan_to_num(above, nan=spacing_mm / 2)


def runs(shape: Shape) -> list[list[Plane]]:
    """The shape's planes, cut wherever one slab does not touch the next."""
    pieces = [[shape.planes[0]]]
    for lower, upper in pairwise(shape.planes):
        if upper.bottom_mm - lower.top_mm > 1e-6:
            pieces.append([])
        pieces[-1].append(upper)
    return pieces
