"""A lesion's dose statistics and plan-quality indices."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workers.analysis.cache import Cache
from workers.analysis.lesions.tracking import Sighting
from workers.analysis.result import Basis, Dosimetry
from workers.analysis.treatment.entries import Entry, Target
from workers.analysis.treatment.plan_doses import Delivery
from workers.analysis.treatment.prescriptions import prescribed_solid
from workers.imaging.doses.dvh import Dvh
from workers.imaging.doses.isodose import Cloud, cloud
from workers.imaging.shape import Solid

_BASES: tuple[Basis, ...] = ("planned", "confirmed", "recorded")
"""The least certain first."""
_INDICES = ("selectivity", "paddick_index", "gradient_index")
_OPEN = "The {:.3g} Gy isodose runs out of the dose grid."


def dosimetry(
    cache: Cache, sighting: Sighting, entries: Sequence[Entry], delivery: Delivery, neighbours: Sequence[Solid]
) -> Dosimetry:
    """A lesion's DVH figures and plan-quality indices under `delivery`, the summed dose of `entries`."""
    dose, solid = delivery.dose, sighting.solid
    dvh = dose.dvhs(solid)[0][1].scaled(delivery.factor)
    targets = {entry: entry.targets[sighting] for entry in entries if sighting in entry.targets}
    wider = {target.prescribed_to for target in targets.values()}
    prescription_gy = _delivered_gy(targets, "margin_gy") if len(wider) == 1 else None
    outline = wider.pop() if prescription_gy else None
    counts = [
        entry.fractions or (entry.count.share == 1 and target.fractions) or 0 for entry, target in targets.items()
    ]
    counts = counts or [entry.fractions or 0 for entry in entries]
    statistics = Dosimetry(
        mean_gy=dvh.mean_gy,
        max_gy=dvh.max_gy,
        min_gy=dvh.min_gy,
        d99_gy=dvh.dose_to_gy(0.99),
        d95_gy=dvh.dose_to_gy(0.95),
        d50_gy=dvh.dose_to_gy(0.5),
        d5_gy=dvh.dose_to_gy(0.05),
        d1_gy=dvh.dose_to_gy(0.01),
        treats=any(target.is_treated for target in targets.values()),
        plan=" + ".join(filter(None, (entry.label for entry in entries))),
        dose_uids=dose.uids,
        fractions=sum(counts) if all(counts) else None,
        effective=dose.is_effective,
        prescription_gy=prescription_gy,
        basis=min((entry.basis for entry in entries), key=_BASES.index),
        whole_brain=entries[0].whole_brain,
        prescribed_to=(outline.roi.name if outline else sighting.name) if prescription_gy else None,
        point_prescription_gy=_delivered_gy(targets, "point_gy"),
    )
    levels_gy = (12.0, 20.0, 24.0, *((prescription_gy, prescription_gy / 2) if prescription_gy else ()))

    def closed_cloud(level_gy: float) -> Cloud | None:
        covering = [grid for grid in dose.grids if not np.isnan(grid.at(solid.centroid_mm[None])[0])]
        found = (cloud(solid, grid, level_gy / delivery.factor, neighbours) for grid in covering)
        return next(filter(None, found), None)

    inputs = dose.key, solid.key, delivery.factor, levels_gy, [other.key for other in neighbours]
    clouds = cache.get("clouds", inputs, lambda: {gy: closed_cloud(gy) for gy in levels_gy})
    prescribed = dose.dvh(prescribed_solid(sighting, outline))
    values = _indices(dvh, prescribed and prescribed.scaled(delivery.factor), prescription_gy, clouds)
    values |= {} if statistics.fractions else {"fractions": "The number of fractions is unknown."}
    absent = {name: value for name, value in values.items() if isinstance(value, str)}
    known: dict[str, Any] = {name: value for name, value in values.items() if name not in absent}
    return replace(statistics, absent=absent, **known)


def _delivered_gy(targets: Mapping[Entry, Target], prescription: str) -> float | None:
    """One kind of prescription for the fractions delivered, if each plan states it."""
    doses_gy = [(getattr(target, prescription) or 0) * entry.count.share for entry, target in targets.items()]
    return float(sum(doses_gy)) if doses_gy and all(doses_gy) else None


def _indices(
    dvh: Dvh, target: Dvh | None, prescription_gy: float | None, clouds: dict[float, Cloud | None]
) -> dict[str, float | str]:
    """Each value, or the reason why it is absent. `dvh` is the lesion's, and `target` that of the ROI prescribed to."""

    def volume_mm3(level_gy: float) -> float | str:
        found = clouds[level_gy]
        if found is None:
            return _OPEN.format(level_gy)
        return f"The {level_gy:.3g} Gy isodose runs on into another lesion." if found.shared else found.volume_mm3

    values: dict[str, float | str] = {}
    for gy in (12, 20, 24):
        whole = volume_mm3(gy)
        if isinstance(whole, str):
            values[f"v{gy}_cc"] = values[f"v{gy}_outside_cc"] = whole
        else:
            values[f"v{gy}_cc"] = whole / 1000
            values[f"v{gy}_outside_cc"] = max(0.0, whole - dvh.fraction_above(gy) * dvh.volume_mm3) / 1000
    if not prescription_gy:
        reason = "No plan gives this lesion a margin prescription. One can be entered."
        return values | dict.fromkeys(("prescription_gy", "coverage", *_INDICES), reason)
    if not (target and target.is_whole):
        return values | dict.fromkeys(
            ("coverage", *_INDICES), "The dose grid does not reach all of the ROI prescribed to."
        )
    coverage = values["coverage"] = target.fraction_above(prescription_gy)
    prescribed, half = volume_mm3(prescription_gy), volume_mm3(prescription_gy / 2)
    if isinstance(prescribed, str) or not prescribed:
        return values | dict.fromkeys(_INDICES, prescribed or "The lesion nowhere reaches its prescription.")
    selectivity = min(1.0, coverage * target.volume_mm3 / prescribed)
    gradient = half if isinstance(half, str) else half / prescribed
    return values | dict(zip(_INDICES, (selectivity, coverage * selectivity, gradient), strict=True))
