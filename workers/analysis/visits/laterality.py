"""Left and right. One ROI often holds the necrosis of both temporal lobes, which are two lesions."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from workers.analysis.cache import Cache
from workers.analysis.decisions import Side
from workers.analysis.visits.scans import Scans, key_of
from workers.dicom.series import Stack
from workers.dicom.structures import Roi, StructureSet
from workers.imaging.rigid import move
from workers.imaging.stacking import plane_step
from workers.imaging.volume import Floats

MIDLINE_MM = 5.0
"""How far to either side of the head's middle the midline may lie, in a head that is turned a little."""
LEAST_SIDE_MM3 = 100.0
"""Less than this in the other hemisphere is a stray mark, not a lesion."""


def midline_mm(cache: Cache, scans: Scans, scan: Stack) -> float:
    """The patient x of the middle of the head."""

    def measure() -> float:
        volume = scans.volume(scan)
        low, high = np.percentile(volume.array[::2, ::2, ::2], [1, 99])
        head = volume.array >= low + 0.15 * (high - low)
        return float(volume.grid.to_patient(np.array(ndimage.center_of_mass(head))[::-1])[0])

    return cache.get("midline", key_of(scan), measure)


def side_of(x_mm: float, middle_mm: float) -> Side:
    return "midline" if abs(x_mm - middle_mm) < MIDLINE_MM else "left" if x_mm > middle_mm else "right"


def by_side(structures: StructureSet, to_scan: Floats, middle_mm: float) -> StructureSet:
    """With each ROI that has a piece in both hemispheres as two."""
    return replace(structures, rois=tuple(part for roi in structures.rois for part in _parts(roi, to_scan, middle_mm)))


def _parts(roi: Roi, to_scan: Floats, middle_mm: float) -> Iterator[Roi]:
    step = plane_step(roi.rings) if roi.rings and not roi.problem else None
    slab_mm = roi.slab_mm or (1.0 if step is None else float(np.linalg.norm(step)))
    xs = [move(to_scan, ring)[:, 0] for ring in roi.rings]
    # A sagittal contour has no width of its own.
    reach_mm = 0.5 + (0 if step is None else 0.6 * abs(float(to_scan[0, :3] @ step)))
    lows, highs = np.array([x.min() - reach_mm for x in xs]), np.array([x.max() + reach_mm for x in xs])
    order = np.argsort(lows)
    starts, ends = np.maximum.accumulate(highs[order])[:-1], lows[order][1:]
    away_mm = np.where(starts < ends, np.abs(np.clip(middle_mm, starts, ends) - middle_mm), np.inf)
    if len(away_mm) and away_mm.min() <= 3 * MIDLINE_MM:
        is_left = lows >= ends[away_mm.argmin()]
        parts = {"left": np.flatnonzero(is_left), "right": np.flatnonzero(~is_left)}
        if all(
            side_of((lows[rings].min() + highs[rings].max()) / 2, middle_mm) == side
            and slab_mm * sum(_area_mm2(roi.rings[n]) for n in rings) >= LEAST_SIDE_MM3
            for side, rings in parts.items()
        ):
            for side, rings in parts.items():
                own = tuple(roi.rings[n] for n in rings)
                yield replace(roi, name=f"{roi.name} ({side})", rings=own, stated_volume_cc=None, side=side[0].upper())
            return
    yield roi


def _area_mm2(ring: Floats) -> float:
    return float(np.linalg.norm(np.cross(ring, np.roll(ring, -1, axis=0)).sum(axis=0))) / 2
