"""Recognising an outline that was carried forward from an earlier visit."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from workers.imaging.rigid import motion, move
from workers.imaging.shape import Shape, even_jitter
from workers.imaging.volume import Floats, Grid, Volume

SHIFT_MM = 2.5
"""How far the planning system's registration may have put a copy from where ours puts the original."""

_SURROUNDINGS_MM = 2.5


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
    lesion that has not changed, so that counts only when the images show a change.
    """
    coarseness = max(old.spacing_mm, new.spacing_mm) / old.diameter_mm
    offset_mm, near = new.centroid_mm - move(old_to_new, old.centroid_mm), is_near(old, new, old_to_new)
    if (near or is_pasted(old, new)) and _same_areas(old, new):
        return True
    if not near or abs(new.volume_mm3 / old.volume_mm3 - 1) > min(0.02 + 0.6 * coarseness**2, 0.08):
        return False
    onto_new = motion(np.eye(3), offset_mm) @ old_to_new
    if old.moved(onto_new).fraction_inside(new) < 0.965 - 0.4 * coarseness:
        return False
    before, after = scans[0](), scans[1]()
    # The lesion may have drifted, and its outline with it.
    return not any(_looks_unchanged(old, before, after, matrix, coarseness) for matrix in (onto_new, old_to_new))


def _same_areas(old: Shape, new: Shape) -> bool:
    before, after = ([plane.area_mm2 for plane in shape.planes] for shape in (old, new))
    return len(before) == len(after) and any(np.allclose(before, after[::way], rtol=2e-3) for way in (1, -1))


def _looks_unchanged(lesion: Shape, before: Volume, after: Volume, old_to_new: Floats, coarseness: float) -> bool:
    """Each scan is blurred by the other's voxels, or a change of slice thickness would pass for one of the lesion."""
    widening = 1 + (2 * _SURROUNDINGS_MM + lesion.spacing_mm / 2) / lesion.diameter_mm
    points = lesion.centroid_mm + widening * (lesion.scatter(4000) - lesion.centroid_mm)
    inside = lesion.contains(points)
    if inside.all() or not inside.any():
        return False
    turn = old_to_new[:3, :3]
    old = _enhancement(before, points, _blur_mm(after.grid) @ turn, inside)
    new = _enhancement(after, move(old_to_new, points), _blur_mm(before.grid) @ turn.T, inside)
    if old is None or new is None:
        return False
    change = abs((new > 0.5).sum() / (old > 0.5).sum() - 1)
    return bool(np.corrcoef(old, new)[0, 1] > 0.8 and change < 0.08 + 0.25 * coarseness)


def _blur_mm(grid: Grid) -> Floats:
    """Offsets that spread as far as a voxel and the interpolation between voxels do together."""
    steps = even_jitter(24) * np.sqrt(3)
    return np.asarray((steps - steps.mean(axis=0)) @ (grid.direction * grid.spacing_mm).T)


def _enhancement(scan: Volume, points_mm: Floats, blur_mm: Floats, inside: np.ndarray) -> Floats | None:
    """Intensities on a scale from the surroundings' (0) to the lesion's (1). None where the two are the same.

    The lesion's level is taken near its brightest: the median inside the outline would sink as the lesion shrinks.
    """
    indices = scan.grid.to_index(points_mm[None] + blur_mm[:, None])[..., ::-1].T
    values = ndimage.map_coordinates(scan.array, indices, output=np.float64, order=1, mode="nearest").mean(axis=1)
    around, within = np.median(values[~inside]), np.percentile(values[inside], 80)
    return np.asarray((values - around) / (within - around)) if within != around else None
