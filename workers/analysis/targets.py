"""Which lesions a plan names, and which its dose treats."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from store.identity import folded
from workers.analysis.case import Run
from workers.analysis.lesions.outlines import Outline
from workers.analysis.lesions.tracking import Sighting
from workers.analysis.plan_doses import PlanDose, VisitDoses
from workers.analysis.treatment import Delivery, Review
from workers.analysis.visits.assembly import Drawing, Visit
from workers.dicom.plans import Plan, Target
from workers.dicom.structures import Roi
from workers.imaging.dose import best_known
from workers.imaging.rigid import move
from workers.imaging.shape import Shape
from workers.imaging.volume import Floats

_REACHED = 0.3
"""The least part of a lesion inside the grid from which its mean dose is judged."""


def is_planned(doses: VisitDoses, drawing: Drawing, roi: Roi) -> bool:
    plans = [dose.plan.content for dose in doses.plans if dose.plan]
    return any(_names(plan, target, drawing, roi) for plan in plans for target in plan.targets)


def is_targeted(run: Run, visit: Visit, doses: VisitDoses, shape: Shape) -> bool:
    """Whether a dose is high throughout a shape and falls off on every side of it."""
    for dose in doses.plans:
        mean_gy = run.cache.get("conformal", (dose.key, shape.key), partial(_conformal_mean_gy, dose, shape))
        if mean_gy * _to_total(visit, dose) >= visit.rules.dose.treated_gy:
            return True
    return False


def judge(review: Review, dose: PlanDose) -> Delivery:
    """A plan with its prescriptions, its mean doses and the lesions that it treats."""
    to_total, rules = _to_total(review.visit, dose), review.visit.rules.dose
    dvhs = {sighting: dose.dvh(sighting.solid) for sighting in review.outlined}
    means_gy = {s: dvh.mean_gy * to_total for s, dvh in dvhs.items() if dvh and dvh.covered_fraction >= _REACHED}
    named = prescriptions(review, dose.plan.content, dose.sources[0].to_scan) if dose.plan else {}
    delivery = Delivery(dose, to_total, named, means_gy)
    for sighting in (s for s in review.targets if s in means_gy):
        prescription_gy = delivery.prescriptions_gy.get(sighting)
        if means_gy[sighting] >= (rules.treated_fraction * prescription_gy if prescription_gy else rules.treated_gy):
            delivery.treats.append(sighting)
    if dose.ruling and not delivery.treats:
        delivery.treats = [sighting for sighting in delivery.prescriptions_gy if sighting in means_gy]
    return delivery


def _to_total(visit: Visit, dose: PlanDose) -> float:
    return float(dose.fractions or visit.rules.schedule.pulses[0]) if dose.per_session else 1.0


def _conformal_mean_gy(dose: PlanDose, shape: Shape) -> float:
    """The mean dose in a shape, or 0 if the dose is not shaped round it."""
    outward = shape.vertices_mm - shape.centroid_mm
    shell = shape.vertices_mm + 3 * outward / np.maximum(np.linalg.norm(outward, axis=1, keepdims=True), 1e-6)
    inside, around = best_known(dose.grids, shape.probes_mm), best_known(dose.grids, shell[~shape.contains(shell)])
    if np.isnan(inside).any() or np.isnan(around).all():
        return 0.0
    falls_off = inside.mean() > max(1.15 * np.nanmean(around), np.nanpercentile(around, 90))
    return float(inside.mean()) if falls_off and np.percentile(inside, 5) > 0.5 * inside.mean() else 0.0


def _names(plan: Plan, target: Target, drawing: Drawing, roi: Roi) -> bool:
    if target.roi_number is not None and plan.structure_set_uid == drawing.structures.uid:
        return target.roi_number == roi.number
    # GammaPlan writes the target's letter first, as in "A:TV".
    return folded(roi.name) in {folded(target.name), folded(target.name.partition(":")[2])} - {""}


def prescriptions(review: Review, plan: Plan, to_scan: Floats | None) -> dict[Sighting, float | None]:
    """For each lesion that the plan names, its prescription, or None where that is unstated or not unique."""
    found = {}
    for sighting in review.targets:
        if ways := [way for way in _references(review, plan, to_scan, sighting) if way]:
            stated = next(filter(None, ({target.prescription_gy for target in way} - {None} for way in ways)), set())
            found[sighting] = stated.pop() if len(stated) == 1 else None
    return found


def _references(review: Review, plan: Plan, to_scan: Floats | None, sighting: Sighting) -> list[list[Target]]:
    """The dose references that mean a lesion, most direct first: its ROI, a margin, a point, or the only target."""
    drawings = review.visit.drawings

    def naming(outlines: Iterable[Outline]) -> list[Target]:
        # A number in the plan's own set settles the matter: other sets may give its name to another lesion.
        pairs = [(outline.drawing, outline.roi) for outline in outlines]
        pairs = [pair for pair in pairs if pair[0].structures.uid == plan.structure_set_uid] or pairs
        return [target for target in plan.targets if any(_names(plan, target, *pair) for pair in pairs)]

    def lies_in(target: Target) -> bool:
        if target.point_mm is None or to_scan is None:
            return False
        return bool(sighting.solid.contains(move(to_scan, target.point_mm[None]))[0])

    alone = len(review.targets) == 1 and any(d.structures.uid == plan.structure_set_uid for d in drawings)
    return [
        naming(other for outline in sighting.outlines for other in (outline, *outline.replaces)),
        naming(other for outline in sighting.outlines for other in outline.within),
        [target for target in plan.targets if lies_in(target)],
        [target for target in plan.targets if alone and target.roi_number is None and target.point_mm is None],
    ]
