"""Whether a shape is solid or hollow, and compact or drawn out."""

import numpy as np

from workers.imaging.pieces import pieces_of
from workers.imaging.shape import Shape
from workers.imaging.volume import Floats

SURROUNDED = 0.65
"""The share of all directions in which a shell must lie. One that was cropped at the skin is open on that side."""
LONGEST_TO_SHORTEST = 3.0
LEAST_FILL = 0.6
"""A compact shape's volume, against that of the ellipsoid with the same second moments."""

_BLUR_MM = 0.8
"""Added to each axis, or a small lesion on one thin slice would count as flat."""
_HEIGHTS, _TURNS = (np.arange(48) + 0.5) / 24 - 1, np.arange(48) * np.pi * (3 - np.sqrt(5))
_WIDTHS = np.sqrt(1 - _HEIGHTS**2)
_DIRECTIONS = np.column_stack([_WIDTHS * np.cos(_TURNS), _WIDTHS * np.sin(_TURNS), _HEIGHTS])


def surrounds(shape: Shape, point_mm: Floats) -> bool:
    """Whether a point lies in a hollow of the shape, however its contours encode that."""
    for piece in pieces_of(shape):
        low, high = piece.bounds_mm
        if (low < point_mm).all() and (point_mm < high).all() and not piece.contains(point_mm[None])[0]:
            taken = np.unique(((piece.probes_mm - point_mm) @ _DIRECTIONS.T).argmax(axis=1))
            if len(taken) >= SURROUNDED * len(_DIRECTIONS):
                return True
    return False


def is_hollow(shape: Shape) -> bool:
    """Whether its largest piece surrounds its own centre."""
    return surrounds(shape, pieces_of(shape)[0].centroid_mm)


def is_compact(piece: Shape) -> bool:
    """Whether it is solid and roughly round, as a metastasis is and a nerve, a vessel or a shell is not."""
    variances = np.maximum(np.linalg.eigvalsh(np.cov(piece.probes_mm.T)), 0)
    shortest, _, longest = np.sqrt(variances + _BLUR_MM**2)
    ellipsoid_mm3 = 4 / 3 * np.pi * np.sqrt(np.prod(5 * variances))
    is_round = longest <= LONGEST_TO_SHORTEST * shortest and piece.volume_mm3 >= LEAST_FILL * ellipsoid_mm3
    return bool(is_round) and not is_hollow(piece)
