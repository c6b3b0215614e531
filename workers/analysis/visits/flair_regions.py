"""Which ROIs are regions of necrosis or oedema. Those have a timeline of their own, apart from the metastases'."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date

from store.settings.rules import Rules
from workers.analysis.cache import fingerprint
from workers.analysis.case import Run
from workers.analysis.decisions import REGIONS, BevacizumabCourse, Decisions, UseRoi, roi_ref
from workers.analysis.roi_names import Claim, classify, is_vague
from workers.analysis.visits.exams import Exam, Link
from workers.analysis.visits.inventory import Inventory
from workers.dicom.structures import Roi, StructureSet


def is_diagnosed(decisions: Decisions, rules: Rules, day: date) -> bool:
    """Whether a necrosis is on record for a scan of this day. The diagnosis often follows the scan that showed it."""
    days = {one.roi: one.diagnosis for one in decisions.all(BevacizumabCourse) if one.diagnosis}
    return any((diagnosis - day).days <= rules.schedule.planning_days for diagnosis in days.values())


def has_only_regions(structures: StructureSet, rules: Rules) -> bool:
    """As far as its names tell, for contours that are tied to no scan yet."""
    drawn = [(roi, classify(roi, rules.names)) for roi in structures.rois if roi.rings or roi.problem]
    telling = [verdict for roi, verdict in drawn if verdict.claim != Claim.NONE and not is_vague(roi, verdict)]
    return all(verdict.kind in REGIONS for verdict in telling) and (bool(telling) or structures.is_segmentation)


def divide(run: Run, inventory: Inventory, exam: Exam, links: Sequence[Link]) -> dict[Exam, list[Link]]:
    """An exam's contours, under the exam as each timeline has it."""
    key = fingerprint(exam.key, "regions")[:16]
    series_uids = {stack.header.series_uid for stack in exam.flairs or exam.stacks}
    for_regions = replace(exam, key=key, pins=run.pins(key, series_uids), for_regions=True)
    rois = {roi_ref(one.source.content.uid, r.number): r for one in links for r in one.source.content.rois}
    uses = {rois[one.roi].name: one.use for one in run.decisions.all(UseRoi, roi=rois) if one.use != "none"}
    # Some planning systems export their contours once for each series.
    elsewhere = {roi.name for one in links if one.drawn_on not in exam.flairs for roi in one.source.content.rois}
    divided: dict[Exam, list[Link]] = {}
    for one in links:
        for is_regions, part in _parts(inventory, one, uses, elsewhere):
            home = for_regions if is_regions else exam
            divided.setdefault(home, []).append(replace(part, exam=home))
    return divided


def _parts(inventory: Inventory, one: Link, uses: Mapping[str, str], known: set[str]) -> Iterator[tuple[bool, Link]]:
    """Contours for treatment keep their regions, as volumes only, where the exam has no FLAIR to measure them on."""
    structures, exam = one.source.content, one.exam
    regions: list[Roi] = []
    has_vague = False
    treats = any(plan.content.structure_set_uid == structures.uid for plan in inventory.plans.values())
    for roi in (roi for roi in structures.rois if roi.rings or roi.problem):
        verdict = classify(roi, exam.pins.rules.names)
        if uses.get(roi.name, verdict.kind) in REGIONS:
            regions.append(roi)
        elif roi.name not in {*uses, *known} and is_vague(roi, verdict):
            has_vague = True
        else:
            treats |= roi.name in uses or verdict.claim != Claim.NONE
    if not treats or not (regions and exam.flairs):
        yield not treats and bool(regions or has_vague), one
        return
    for is_regions in (False, True):
        part = replace(structures, rois=tuple(roi for roi in structures.rois if (roi in regions) == is_regions))
        yield is_regions, replace(one, source=replace(one.source, content=part), shared=True)
