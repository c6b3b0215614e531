"""A head without its scalp and face, cut out roughly, as a start for registering a skull-stripped scan to it."""

import numpy as np
from scipy import ndimage

from workers.imaging.volume import Volume

_THICKEST_SCALP_MM = 16.0
_SHADING_MM = 20.0
_DARK = 0.6
"""Bone and fluid are below this share of the tissue round them."""


def rough_brain(head: Volume, least_tissue: float) -> Volume | None:
    """The largest thick piece of bright tissue, with the coil's shading evened out. None if there is no such piece."""
    spacing_mm, tissue = head.grid.spacing_mm[::-1], head.array > least_tissue
    total, weight = (
        ndimage.gaussian_filter(a, _SHADING_MM / spacing_mm, output="f4") for a in (head.array * tissue, tissue * 1.0)
    )
    even = head.array / (total / (weight + 1e-3) + 1e-2)
    radius_mm = _THICKEST_SCALP_MM / 2
    pieces, count = ndimage.label(ndimage.distance_transform_edt(tissue & (even > _DARK), spacing_mm) > radius_mm)
    if not count:
        return None
    core = pieces == np.bincount(pieces.ravel())[1:].argmax() + 1
    # Growing it too far and shrinking it back closes the ventricles and the sulci.
    grown = ndimage.distance_transform_edt(~core, spacing_mm) < 2 * radius_mm + 4
    brain = ndimage.distance_transform_edt(grown, spacing_mm) > radius_mm + 2
    return Volume((np.clip(even / 2, 0, 1) * brain).astype(np.float32), head.grid)
