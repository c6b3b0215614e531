"""Whether a dose that came through a registration is centred on its targets."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from workers.imaging.doses.grid import DoseGrid, best_known
from workers.imaging.registration.outline_match import IN_PLACE_MM, SEARCH_MM
from workers.imaging.shape import Solid

_STEP_MM = 2.0
_POINTS = 150
_CLEARLY_HIGHER = 1.05


def misplacement_mm(grids: Sequence[DoseGrid], targets: Sequence[Solid]) -> float:
    """How far the targets must move together to lie on a peak of the dose, where their mean is clearly higher.

    0 if they lie in place, or if the dose has no peak within `SEARCH_MM` along each axis.
    """
    shapes = [shape for solid in targets for shape in solid.shapes]
    points_mm = np.vstack([shape.scatter(max(_POINTS // len(shapes), 20)) for shape in shapes])
    reach = int(SEARCH_MM / _STEP_MM)
    shifts_mm = _STEP_MM * (np.moveaxis(np.indices((2 * reach + 1,) * 3), 0, -1) - reach)
    gy = np.array([best_known(grids, (plane[:, :, None] + points_mm).reshape(-1, 3)) for plane in shifts_mm], "f4")
    gy = gy.reshape(*shifts_mm.shape[:3], -1)
    totals_gy, known = np.nansum(gy, axis=3), np.isfinite(gy).sum(axis=3)
    best = np.unravel_index(totals_gy.argmax(), totals_gy.shape)
    # A dose that rises to the edge of its grid, or of the search, has shown no peak.
    is_peak = ndimage.minimum_filter(known, 3, mode="constant")[best] == known[best]
    away_mm = float(np.linalg.norm(shifts_mm[best]))
    is_higher = totals_gy[best] > _CLEARLY_HIGHER * totals_gy[reach, reach, reach]
    return away_mm if is_peak and is_higher and away_mm > IN_PLACE_MM else 0.0
