"""A lesion's dose statistics and plan-quality indices, and its dose summed over courses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workers.analysis.cache import Cache
from workers.analysis.lesions.tracking import Sighting
from workers.analysis.result import Cumulative, Dosimetry
from workers.analysis.treatment import Delivery, Treatment
from workers.imaging.dose import best_known
from workers.imaging.dvh import Dvh, eqd2_gy, extreme_points, histogram
from workers.imaging.isodose import Cloud, cloud
from workers.imaging.rigid import inverse, move
from workers.imaging.sampling import sample
from workers.imaging.shape import Solid
from workers.imaging.volume import Floats

_INDICES = ("selectivity", "paddick_index", "gradient_index")
_OPEN = "The {:.3g} Gy isodose runs out of the dose grid."


def own_delivery(sighting: Sighting, treatment: Treatment) -> Delivery | str:
    """The plan that treats a lesion, or else the one that gives it most; or why there is none."""
    if sighting in treatment.doubts:
        return treatment.doubts[sighting]
    if not treatment.deliveries:
        return "There is no dose for this time point."
    treating = [delivery for delivery in treatment.deliveries if sighting in delivery.treats]
    # What spills from another lesion's plan must not pass for the dose of a target whose box was not exported.
    treating = treating or [d for d in treatment.deliveries if sighting in d.aims_at - d.means_gy.keys()]
    best = (treating or sorted(treatment.deliveries, key=lambda d: -d.means_gy.get(sighting, -1)))[0]
    found = best.dose.dvh(sighting.solid)
    if found is None or not found.is_whole:
        return f"The dose grid reaches only {int(100 * (found.covered_fraction if found else 0))}% of the lesion."
    return best


def dosimetry(cache: Cache, sighting: Sighting, delivery: Delivery, neighbours: Sequence[Solid]) -> Dosimetry:
    dose, solid = delivery.dose, sighting.solid
    dvh = dose.dvhs(solid)[0][1].scaled(delivery.factor)
    planned_gy = delivery.prescriptions_gy.get(sighting)
    prescription_gy = planned_gy and planned_gy * delivery.factor / delivery.to_total
    statistics = Dosimetry(
        mean_gy=dvh.mean_gy,
        max_gy=dvh.max_gy,
        min_gy=dvh.min_gy,
        d99_gy=dvh.dose_to_gy(0.99),
        d95_gy=dvh.dose_to_gy(0.95),
        d50_gy=dvh.dose_to_gy(0.5),
        d5_gy=dvh.dose_to_gy(0.05),
        d1_gy=dvh.dose_to_gy(0.01),
        treats=sighting in delivery.treats,
        plan=dose.plan.content.label if dose.plan else "",
        dose_uids=dose.uids,
        fractions=delivery.fractions,
        effective=any(source.read.content.dose_type == "EFFECTIVE" for source in dose.sources),
        prescription_gy=prescription_gy,
    )
    levels_gy = (12.0, 20.0, 24.0, *((prescription_gy, prescription_gy / 2) if prescription_gy else ()))

    def closed_cloud(level_gy: float) -> Cloud | None:
        covering = [grid for grid in dose.grids if not np.isnan(grid.at(solid.centroid_mm[None])[0])]
        found = (cloud(solid, grid, level_gy / delivery.factor, neighbours) for grid in covering)
        return next(filter(None, found), None)

    inputs = dose.key, solid.key, delivery.factor, levels_gy, [other.key for other in neighbours]
    clouds = cache.get("clouds", inputs, lambda: {gy: closed_cloud(gy) for gy in levels_gy})
    values = _indices(dvh, prescription_gy, clouds)
    absent = {name: value for name, value in values.items() if isinstance(value, str)}
    known: dict[str, Any] = {name: value for name, value in values.items() if name not in absent}
    return replace(statistics, absent=absent, **known)


def _indices(dvh: Dvh, prescription_gy: float | None, clouds: dict[float, Cloud | None]) -> dict[str, float | str]:
    """Each value, or the reason why it is absent."""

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
        reason = "No plan gives this lesion a prescription."
        return values | dict.fromkeys(("prescription_gy", "coverage", *_INDICES), reason)
    coverage = values["coverage"] = dvh.fraction_above(prescription_gy)
    prescribed, half = volume_mm3(prescription_gy), volume_mm3(prescription_gy / 2)
    if isinstance(prescribed, str) or not prescribed:
        return values | dict.fromkeys(_INDICES, prescribed or "The lesion nowhere reaches its prescription.")
    selectivity = min(1.0, coverage * dvh.volume_mm3 / prescribed)
    gradient = half if isinstance(half, str) else half / prescribed
    return values | dict(zip(_INDICES, (selectivity, coverage * selectivity, gradient), strict=True))


def cumulative(
    cache: Cache, sighting: Sighting, past: Sequence[tuple[Floats, Treatment]], alpha_beta_gy: float
) -> Cumulative | str:
    """Sum every plan so far, point by point. `past` has each visit's matrix to the first visit, with its treatment."""
    if any(treatment.doubt for _, treatment in past):
        return "A dose that belongs in the sum is in doubt."
    terms = [(inverse(to_first) @ sighting.to_first, d) for to_first, treatment in past for d in treatment.deliveries]
    if not terms:
        return "There is no dose so far."
    if any(delivery.dose.plan and len(delivery.dose.plan.content.groups) > 1 for _, delivery in terms):
        return "A plan has several fraction groups, so the dose of each fraction is unknown."

    def add_up() -> Cumulative | str:
        solid = sighting.solid
        samples = sample(solid)
        peaks = [
            move(inverse(matrix), extreme_points(solid.moved(matrix), grid))
            for matrix, delivery in terms
            for grid in delivery.dose.grids
        ]
        points = np.concatenate([samples, *peaks])
        sum_gy, sum_eqd2_gy = np.zeros(len(points)), np.zeros(len(points))
        for matrix, delivery in terms:
            gy = best_known(delivery.dose.grids, move(matrix, points)) * delivery.factor
            sum_gy += gy
            sum_eqd2_gy += eqd2_gy(gy, delivery.fractions, alpha_beta_gy)
        physical, eqd2 = (histogram(solid.volume_mm3, *np.split(gy, [len(samples)])) for gy in (sum_gy, sum_eqd2_gy))
        if not physical.is_whole:
            return "The grid of a plan does not reach all of the lesion, and dose outside a grid is unknown."
        return Cumulative(
            plans=len(terms),
            mean_gy=physical.mean_gy,
            max_gy=physical.max_gy,
            d95_gy=physical.dose_to_gy(0.95),
            mean_eqd2_gy=eqd2.mean_gy,
            max_eqd2_gy=eqd2.max_gy,
            d95_eqd2_gy=eqd2.dose_to_gy(0.95),
            alpha_beta_gy=alpha_beta_gy,
        )

    inputs = [(d.dose.key, d.factor, d.fractions, matrix.round(6).tolist()) for matrix, d in terms]
    return cache.get("cumulative", (sighting.solid.key, inputs, alpha_beta_gy), add_up)
