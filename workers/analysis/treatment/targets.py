"""Which lesions a plan treats."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from workers.analysis.case import Run
from workers.analysis.lesions.tracking import Sighting, Track
from workers.analysis.treatment.entries import Entry, Target
from workers.analysis.treatment.plan_doses import PlanDose
from workers.analysis.treatment.prescriptions import named_in_plan, names, with_plan_wide
from workers.analysis.visits.assembly import Drawing, Visit
from workers.dicom.structures import Roi
from workers.imaging.doses.grid import best_known
from workers.imaging.shape import Shape

WHOLE_BRAIN_MM3 = 600_000
"""No focal plan gives 70% of its maximum to this much tissue."""
BRAIN_MM3 = 900_000
"""No adult brain is smaller."""
_REACHED = 0.3
"""The least part of a lesion inside the grid from which its mean dose is judged."""


def is_planned(entries: Sequence[Entry], drawing: Drawing, roi: Roi) -> bool:
    """Whether a plan that has a dose names this ROI as a target."""
    plans = [entry.plan.content for entry in entries if entry.plan and entry.dose]
    return any(names(plan, reference, drawing, roi) for plan in plans for reference in plan.targets)


def is_targeted(entries: Sequence[Entry], shape: Shape) -> bool:
    """Whether a dose is high throughout a shape and falls off on every side of it."""
    return any(_shaped_mean_gy(entry, shape) >= _least_gy(entry) for entry in entries if entry.dose)


def with_targets(run: Run, entry: Entry, visit: Visit, lesions: Mapping[Sighting, Track]) -> Entry:
    """The entry with what it means for each of the lesions that are outlined at its visit."""
    targets = {}
    for sighting, track in lesions.items():
        dvh = entry.dose.dvh(sighting.solid) if entry.dose else None
        target = named_in_plan(entry, sighting, Target(track))
        if dvh and dvh.covered_fraction >= _REACHED:
            target = replace(target, mean_gy=dvh.mean_gy * entry.to_total, d95_gy=dvh.dose_to_gy(0.95) * entry.to_total)
        targets[sighting] = replace(target, is_treated=_treats(entry, visit, sighting, target))
    targets = with_plan_wide(entry, targets, run.decisions)
    # A wide dose may be that of a head-and-neck or glioma CTV. Whole-brain plans may have a CTV too.
    ctvs = {one for s in lesions for outline in s.outlines for one in (outline, *outline.within) if one.kind == "ctv"}
    has_ctv = any(one.volume_mm3 < BRAIN_MM3 and "brain" not in one.roi.name.casefold() for one in ctvs)
    if entry.dose and not has_ctv and run.cache.get("wide", entry.dose.key, partial(_is_wide, entry.dose)):
        return replace(entry, whole_brain=True, targets={s: replace(t, is_treated=False) for s, t in targets.items()})
    return replace(entry, targets=targets)


def _treats(entry: Entry, visit: Visit, sighting: Sighting, target: Target) -> bool:
    """A named target whose dose box was not exported was treated all the same."""
    if target.mean_gy is None or not entry.dose:
        return target.is_named
    if entry.dose.ruling and target.is_named:
        return True
    if target.margin_gy:
        return target.mean_gy >= visit.rules.dose.treated_fraction * target.margin_gy
    is_high = target.mean_gy >= entry.dose.max_gy * entry.to_total / 2
    if is_high and (target.mean_gy >= visit.rules.dose.treated_gy or entry.dose.ruling):
        return True
    # What spills from a neighbour is not shaped round the lesion.
    is_enough = target.mean_gy >= _least_gy(entry) and target.mean_gy >= entry.dose.max_gy * entry.to_total / 4
    return is_enough and any(_shaped_mean_gy(entry, shape) for shape in sighting.solid.shapes)


def _least_gy(entry: Entry) -> float:
    """The least mean dose that treats a lesion. A dose of one fraction, or of an unknown number, may be one pulse."""
    return entry.visit.rules.dose.treated_gy / (2 if entry.count.planned in (1, None) else 1) if entry.visit else np.inf


def _is_wide(dose: PlanDose) -> bool:
    return any((grid.gy >= 0.7 * dose.max_gy).sum() * grid.voxel_mm3 >= WHOLE_BRAIN_MM3 for grid in dose.grids)


def _shaped_mean_gy(entry: Entry, shape: Shape) -> float:
    """The plan's mean dose in a shape, or 0 if the dose is not shaped round it."""
    dose = entry.dose
    mean_gy = (
        dose.cache.get("conformal", (dose.key, shape.key), partial(_conformal_mean_gy, dose, shape)) if dose else 0
    )
    return mean_gy * entry.to_total


def _conformal_mean_gy(dose: PlanDose, shape: Shape) -> float:
    outward = shape.vertices_mm - shape.centroid_mm
    shell = shape.vertices_mm + 3 * outward / np.maximum(np.linalg.norm(outward, axis=1, keepdims=True), 1e-6)
    inside, around = best_known(dose.grids, shape.probes_mm), best_known(dose.grids, shell[~shape.contains(shell)])
    if np.isnan(inside).any() or np.isnan(around).all():
        return 0.0
    falls_off = inside.mean() > max(1.15 * np.nanmean(around), np.nanpercentile(around, 90))
    return float(inside.mean()) if falls_off and np.percentile(inside, 5) > 0.5 * inside.mean() else 0.0
