"""Recognising an outline that was carried forward from an earlier visit."""

from collections.abc import Callable
from math import log

import numpy as np

from workers.imaging.lesion_change import lesion_change
from workers.imaging.rigid import motion, move
from workers.imaging.shape import Shape
from workers.imaging.volume import Floats, Volume

SHIFT_MM = 2.5
"""How far the planning system's registration may have put a copy from where ours puts the original."""

MOST_RESLICING_CHANGE = 0.3
"""By how much new slices can change the volume of a small outline, as a natural logarithm."""


def is_like_in_size(old: Shape, new: Shape) -> bool:
    """Whether their volumes differ by no more than new slices could make them."""
    return abs(log(new.volume_mm3 / old.volume_mm3)) <= min(0.04 + 0.5 * _coarseness(old, new), MOST_RESLICING_CHANGE)


def is_near(old: Shape, new: Shape, old_to_new: Floats) -> bool:
    return bool(np.linalg.norm(new.centroid_mm - move(old_to_new, old.centroid_mm)) <= SHIFT_MM)


def is_pasted(old: Shape, new: Shape) -> bool:
    """At the very same coordinates, wherever the head now lies."""
    return bool(np.linalg.norm(new.centroid_mm - old.centroid_mm) < 0.05)


def is_copy(
    old: Shape, new: Shape, old_to_new: Floats, scans: tuple[Callable[[], Volume], Callable[[], Volume]]
) -> bool:
    """Whether `new` repeats `old`. `scans` give the old and the new image, each in its shape's coordinates.

    The same polygons are always a copy. A copy that was cut into new slices looks just like a faithful outline of a
    lesion that has not changed, so that counts only when the images show a change that the outlines do not.
    """
    coarseness, near = _coarseness(old, new), is_near(old, new, old_to_new)
    if (near or is_pasted(old, new)) and _same_areas(old, new):
        return True
    if not near or not is_like_in_size(old, new):
        return False
    onto_new = motion(np.eye(3), new.centroid_mm - move(old_to_new, old.centroid_mm)) @ old_to_new
    if old.moved(onto_new).fraction_inside(new) < 0.91 - 0.55 * coarseness:
        return False
    change, outlined = lesion_change(old, scans[0](), scans[1](), onto_new), new.volume_mm3 / old.volume_mm3

    def contradicts(ratio: float, tolerance: float) -> bool:
        return not any(abs(log(max(ratio, 0.01) / other)) <= tolerance for other in (1, outlined))

    return (
        change.correlation < 0.8
        or contradicts(change.scaled_ratio, 0.1 + 0.12 * coarseness)
        or contradicts(change.enhancing_ratio, 0.12 + 0.25 * coarseness)
    )


def _coarseness(old: Shape, new: Shape) -> float:
    """The thicker slices, against the lesion's diameter. Every tolerance widens with it."""
    return max(old.spacing_mm, new.spacing_mm) / old.diameter_mm


def _same_areas(old: Shape, new: Shape) -> bool:
    before, after = ([plane.area_mm2 for plane in shape.planes] for shape in (old, new))
    return len(before) == len(after) and any(np.allclose(before, after[::way], rtol=2e-3) for way in (1, -1))
