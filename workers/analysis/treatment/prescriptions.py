"""Which lesions a plan names, and what it prescribes to each."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from store.identity import folded
from workers.analysis.decisions import Decisions, SetPrescription
from workers.analysis.lesions.outlines import Outline
from workers.analysis.lesions.tracking import Sighting
from workers.analysis.treatment.entries import Entry, Target
from workers.analysis.visits.assembly import Drawing
from workers.dicom.plans import DoseReference, Plan
from workers.dicom.structures import Roi
from workers.imaging.rigid import move
from workers.imaging.shape import Solid

_FITTING_D95 = 0.95, 1.08
"""The D95, as a share of a prescription, of a structure that it may have been prescribed to."""


def names(plan: Plan, reference: DoseReference, drawing: Drawing, roi: Roi) -> bool:
    """Whether a dose reference names an ROI."""
    if reference.roi_number is not None and plan.structure_set_uid == drawing.structures.uid:
        return reference.roi_number == roi.number
    # GammaPlan writes the target's letter first, as in "A:TV".
    return folded(roi.name) in {folded(reference.name), folded(reference.name.partition(":")[2])} - {""}


def named_in_plan(entry: Entry, sighting: Sighting, target: Target) -> Target:
    """The target with what the plan prescribes to the lesion itself, to a margin or union round it, or at a point."""
    if not entry.plan:
        return target
    plan = entry.plan.content
    own = _naming(plan, (other for outline in sighting.outlines for other in (outline, *outline.replaces)))
    found: list[tuple[DoseReference, Outline | None]] = [(reference, None) for reference, _ in own]
    found += sorted(_naming(plan, _wider(sighting)), key=lambda pair: pair[1].volume_mm3)
    for reference in plan.targets:
        if reference.point_mm is not None and entry.to_scan is not None:
            point_mm = move(entry.to_scan, reference.point_mm[None])
            found += [(reference, None)] if sighting.solid.contains(point_mm) else []
            if entry.dose and reference.prescription_gy and sighting.solid.contains(point_mm):
                target = replace(target, at_point_gy=(gy := entry.dose.at(point_mm)) and gy * entry.to_total)
    points_gy = {one.prescription_gy for one, _ in found if one.at_point and one.prescription_gy}
    target = replace(target, is_named=bool(found), point_gy=points_gy.pop() if len(points_gy) == 1 else None)
    if margins := [(one, outline) for one, outline in found if one.prescription_gy and not one.at_point]:
        reference, outline = margins[0]
        if len({one.prescription_gy for one, other in margins if other is outline}) == 1:
            gy, fractions = reference.prescription_gy, reference.fractions
            return replace(target, margin_gy=gy, prescribed_to=outline, fractions=fractions)
    return target


def with_plan_wide(entry: Entry, targets: Mapping[Sighting, Target], decisions: Decisions) -> dict[Sighting, Target]:
    """The targets, with the prescriptions added that a person entered, or that the plan gives without naming an ROI.

    The plan's is that of its one lesion, or of each of several whose dose fits it.
    """
    found = dict(targets)
    treated = [sighting for sighting, target in targets.items() if target.is_treated]
    if (plan_gy := unnamed_prescription_gy(entry)) and not any(target.margin_gy for target in targets.values()):
        for sighting in treated:
            outline, fits = _best_fit(entry, sighting, plan_gy)
            if fits or len(treated) == 1:
                found[sighting] = replace(found[sighting], margin_gy=plan_gy, prescribed_to=outline)
    for decision in (one for one in decisions.all(SetPrescription) if one.subject in entry.uids):
        for sighting, target in found.items():
            wider = next((outline for outline in _wider(sighting) if decision.roi in outline.refs), None)
            if wider or decision.roi in sighting.refs or (decision.roi is None and sighting in treated):
                outline = wider if decision.roi else _best_fit(entry, sighting, decision.prescription_gy)[0]
                entered = replace(target, margin_gy=decision.prescription_gy, prescribed_to=outline, point_gy=None)
                found[sighting] = replace(entered, is_named=True, is_treated=True)
    return found


def unnamed_prescription_gy(entry: Entry) -> float | None:
    """The plan's one margin prescription, if it names no ROI of the visit, as in Monaco, or is for the whole brain."""
    if not entry.plan:
        return None
    plan, drawings = entry.plan.content, entry.visit.drawings if entry.visit else ()
    stated = [one for one in plan.targets if one.prescription_gy and not one.at_point]
    is_named = any(names(plan, one, d, roi) for one in stated for d in drawings for roi in d.structures.rois)
    is_for_all = len(stated) == 1 and (entry.whole_brain or (stated[0].roi_number is None and not is_named))
    return stated[0].prescription_gy if is_for_all else None


def prescribed_solid(sighting: Sighting, outline: Outline | None) -> Solid:
    """The volume that a prescription applies to: the pieces of `outline` round the lesion, or else the lesion."""
    pieces = outline.shape.pieces if outline else ()
    around = tuple(piece for piece in pieces if Solid((piece,)).shared_mm3(sighting.solid))
    return Solid(around) if around else sighting.solid


def _wider(sighting: Sighting) -> list[Outline]:
    return [wider for outline in sighting.outlines for wider in outline.within]


def _naming(plan: Plan, outlines: Iterable[Outline]) -> list[tuple[DoseReference, Outline]]:
    """A number in the plan's own set settles the matter: other sets may give its name to another lesion."""
    every = list(outlines)
    own = [outline for outline in every if outline.drawing.structures.uid == plan.structure_set_uid] or every
    return [(one, o) for o in own for one in plan.targets if names(plan, one, o.drawing, o.roi)]


def _best_fit(entry: Entry, sighting: Sighting, prescription_gy: float) -> tuple[Outline | None, bool]:
    """Of the lesion and the margins round it, the one whose D95 is nearest to a prescription, and whether it fits."""
    shares: dict[Outline | None, float] = {}
    for outline in (None, *sorted(_wider(sighting), key=lambda outline: outline.volume_mm3)):
        if entry.dose and (dvh := entry.dose.dvh(prescribed_solid(sighting, outline))):
            shares[outline] = dvh.dose_to_gy(0.95) * entry.to_total / prescription_gy
    best = min(shares, key=lambda outline: round(abs(shares[outline] - 1), 2), default=None)
    return best, _FITTING_D95[0] <= shares.get(best, 0) <= _FITTING_D95[1]
