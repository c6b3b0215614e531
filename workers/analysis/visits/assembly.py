"""Assembling visits: a complete MR series with the structure sets that belong to it, in its coordinates."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import NamedTuple

import numpy as np
from pydicom.uid import RTStructureSetStorage

from store.settings.rules import Rules
from workers.analysis.case import Run
from workers.analysis.decisions import Accept, ChooseSeries, MoveStudy, SamePerson
from workers.analysis.holds import Choice, HoldCode, choice, ignoring
from workers.analysis.roi_names import Claim, classify
from workers.analysis.visits.exams import (
    Exam,
    Link,
    Pending,
    is_named,
    link,
    missing_images,
    name_of,
    named_with,
    series_choices,
)
from workers.analysis.visits.flair_regions import divide, has_only_regions
from workers.analysis.visits.inventory import Inventory, hold_versions
from workers.analysis.visits.laterality import by_side, midline_mm
from workers.analysis.visits.mr_sequences import Suitability, suitability, weighting
from workers.analysis.visits.scans import Scans
from workers.dicom.header import Person
from workers.dicom.label import SEG_CLASSES
from workers.dicom.objects import Instance
from workers.dicom.series import Stack
from workers.dicom.structures import StructureSet
from workers.imaging.rigid import move
from workers.imaging.volume import Floats

WHOLE_HEAD_MM = 80
THIN_SLICE_MM = 2.05
FEWEST_SLICES = 8


@dataclass(frozen=True, eq=False)
class Drawing:
    """A structure set, with the matrix that takes its points to the visit's scan."""

    structures: StructureSet
    to_scan: Floats
    drawn_on: Stack | None
    inputs: tuple[Instance, ...]
    note: str
    late: bool


@dataclass(frozen=True, eq=False)
class Visit:
    exam: Exam
    taken_at: datetime
    scan: Stack
    drawings: tuple[Drawing, ...]
    on_flair: bool = False
    """Its regions are on a FLAIR, or on a series of no known kind that a decision chose."""

    @property
    def key(self) -> str:
        return self.exam.key

    @property
    def day(self) -> date:
        return self.taken_at.date()

    @property
    def rules(self) -> Rules:
        return self.exam.pins.rules

    @property
    def for_regions(self) -> bool:
        return self.exam.for_regions


class NotReady(Exception):
    """The visit waits or is on hold; the run already has the reason."""

    def __init__(self, *, waiting: bool) -> None:
        self.waiting = waiting


def assemble(run: Run, inventory: Inventory, scans: Scans, exams: Sequence[Exam]) -> tuple[list[Visit], list[Pending]]:
    """The visits of both timelines that are ready, in time order, and those that are not."""
    contoured, pending = defaultdict(list), []
    for source in inventory.structure_sets:
        found = link(run, inventory, exams, source)
        if isinstance(found, Link):
            contoured[found.exam].append(found)
        elif found:
            pending.append(replace(found, for_regions=has_only_regions(source.content, run.case.rules)))
    links = {home: own for exam, ties in contoured.items() for home, own in divide(run, inventory, exam, ties).items()}
    readable = {(exam.day, exam.for_regions) for exam in links if exam.day}
    flair_frames = {exam.frame_uid for exam in exams if exam.is_flair_only}
    for header in (instance.header for instance in inventory.withheld):
        day = header.taken_at and header.taken_at.date()
        for_regions = header.sop_class in SEG_CLASSES or header.frame_uid in flair_frames
        if header.sop_class in {RTStructureSetStorage, *SEG_CLASSES} and (day, for_regions) not in readable:
            pending.append(Pending(day, waiting=False, for_regions=for_regions))

    visits: list[Visit] = []
    people: list[Person] = []
    # Whoever already has a report is the patient, whatever arrives later under the same ID.
    for exam in sorted(links, key=lambda exam: (exam.key not in run.case.reports, exam.taken_at or datetime.max)):
        try:
            visits.append(_visit(run, inventory, scans, exam, links[exam], exams, people))
        except NotReady as reason:
            pending.append(Pending(exam.day, reason.waiting, exam.key, exam.for_regions))
    for exam in exams:
        if exam not in contoured:
            run.unused.append(f"MR of {exam.day or 'unknown date'}: images only.")
    return sorted(visits, key=lambda visit: (visit.taken_at, visit.key)), pending


def _held(run: Run, code: HoldCode, exam: Exam, message: str, choices: Sequence[Choice]) -> NotReady:
    run.hold(code, exam.key, message, choices)
    return NotReady(waiting=False)


def _visit(
    run: Run,
    inventory: Inventory,
    scans: Scans,
    exam: Exam,
    links: list[Link],
    exams: Sequence[Exam],
    people: list[Person],
) -> Visit:
    scan = _choose_scan(run, inventory, exam, links)
    ignore = ignoring("this study", exam.study_uid)
    if disputed := [one.uid for one in scan.instances if one.uid in inventory.disputed]:
        for sop_uid in disputed:
            hold_versions(run, f"An image of {scan.name}", inventory.disputed[sop_uid])
        raise NotReady(waiting=False)
    if not is_same_person(run, [*scan.instances, *(one.source.instance for one in links)], people):
        raise NotReady(waiting=False)
    if exam.taken_at is None:
        dating = choice("Give its date", "date", series=scan.header.series_uid, date=None)
        raise _held(
            run, HoldCode.NO_DATE, exam, f"{scan.name} has no date. Give the date of the scan.", [dating, ignore]
        )
    if problem := scans.problem(scan):
        raise _held(run, HoldCode.UNREADABLE, exam, f"{scan.name} of {exam.day} {problem}. Send it again.", [ignore])
    next_scan = min((e.taken_at for e in exams if e.taken_at and (e.taken_at - exam.taken_at).days >= 7), default=None)
    drawings = tuple(_drawing(run, inventory, scans, scan, one, next_scan) for one in links)
    if not exam.for_regions:
        return Visit(exam, exam.taken_at, scan, drawings)
    middle_mm = midline_mm(run.cache, scans, scan)
    drawings = tuple(replace(one, structures=by_side(one.structures, one.to_scan, middle_mm)) for one in drawings)
    is_unknown = scan.header.acquisition is not None and weighting(scan.header.acquisition) == "unknown"
    is_vouched = is_unknown and bool(run.decisions.latest(ChooseSeries, series=[scan.header.series_uid]))
    on_flair = is_vouched or any(stack.header.series_uid == scan.header.series_uid for stack in exam.flairs)
    return Visit(exam, exam.taken_at, scan, drawings, on_flair)


def is_same_person(run: Run, instances: Sequence[Instance], people: list[Person]) -> bool:
    """Cross-check objects against each other and against `people`, which gains their demographics if they pass."""
    vouched = {one.subject for one in [*run.decisions.all(SamePerson), *run.decisions.all(MoveStudy)]}
    seen = list(people)
    for study_uid, person in dict.fromkeys((one.header.study_uid, one.header.person) for one in instances):
        if study_uid in vouched:
            continue
        fields = sorted({field for other in seen for field in person.conflicts_with(other)})
        if fields or not run.case.patient_id:
            moving = choice("Move it to another patient", "move_study", study=study_uid, to_patient=None)
            same = choice("It is the same person", "same_person", study=study_uid)
            problem = (
                f"differs from this patient's other objects in {' and '.join(fields)}"
                if fields
                else "has no patient ID"
            )
            message = f"Study {study_uid} {problem}. Say whose it is."
            run.hold(HoldCode.IDENTITY, study_uid, message, [*[same] * bool(fields), moving, ignoring("it", study_uid)])
            return False
        seen.append(person)
    people[:] = dict.fromkeys(seen)
    return True


def _choose_scan(run: Run, inventory: Inventory, exam: Exam, links: list[Link]) -> Stack:
    sets = [one.source.content for one in links]
    newest = max(sets, key=lambda structures: (structures.drawn_at or datetime.min, structures.uid))
    eligible = exam.series_uids
    if any(one.shared for one in links):
        eligible = frozenset(s.header.series_uid for s in exam.stacks if (s in exam.flairs) == exam.for_regions)
    decided = run.decisions.latest(ChooseSeries, structure_set=[s.uid for s in sets], series=eligible)
    chosen = [s for s in exam.stacks if decided and (s.header.series_uid, s.part) == (decided.series, decided.part)]
    best = chosen or _best_series(exam, links)
    scan = best[0].narrowed_to(newest.contoured_images or newest.images)
    arrivals = [*(one for stack in best for one in stack.instances), *(one.source.instance for one in links)]
    choices = [*series_choices(newest, exam.stacks), ignoring("this study", exam.study_uid)]
    what = f"{scan.name} of {exam.day or 'unknown date'}"

    # A decision takes the series as it is, whatever the contours name.
    naming = [] if chosen else [structures for structures in sets if scan.count_named_in(structures.images)]
    if flaw := _flaw(inventory, scan, naming):
        count = _shortfall(inventory, scan, naming)
        if run.is_awaited(arrivals, f"{what}: {count}." if count else f"{what} {flaw}."):
            raise NotReady(waiting=True)
        raise _held(run, HoldCode.MISSING_SLICES, exam, f"{what} {flaw}. Send the series again.", choices)
    if chosen:
        return scan
    fit = suitability(scan, exam.pins.rules.names, for_regions=exam.for_regions)
    wanted = "FLAIR" if exam.for_regions else "contrast T1"
    known_whole = any(_lists_whole_series(structures, scan) for structures in naming)
    if not known_whole and run.is_settling(arrivals, f"{what}: {len(scan.places)} images so far."):
        raise NotReady(waiting=True)
    if fit >= Suitability.OTHER and run.is_settling(arrivals, f"{what} is no {wanted}: one may follow."):
        raise NotReady(waiting=True)
    if len(best) > 1 or (not naming and fit == Suitability.LOCALISER):
        message = f"It is not clear on which MR series {name_of(newest)} should be measured. Choose one."
        raise _held(run, HoldCode.AMBIGUOUS_SERIES, exam, message, choices)
    return scan


def _shortfall(inventory: Inventory, scan: Stack, naming: Sequence[StructureSet]) -> str:
    """Such as "175 of 176 images", unless some structure set has all the images that it names."""
    counts = [missing_images(inventory, scan, structures) for structures in naming]
    return "{} of {} images".format(*counts[0]) if counts and counts[0] and all(counts) else ""


def _flaw(inventory: Inventory, scan: Stack, naming: Sequence[StructureSet]) -> str:
    """Why a series cannot be measured, in the most exact terms at hand."""
    named = {sop_uid for structures in naming for sop_uid in named_with(scan, structures)} & inventory.images.keys()
    if problem := max((inventory.images[sop_uid].header.problem for sop_uid in named), default=""):
        return f"has an image that {problem}"
    count = _shortfall(inventory, scan, naming)
    return f"has {count} that the contours name" if count and not scan.flaw.startswith("lacks") else scan.flaw


class _Rank(NamedTuple):
    """The lowest is the best series."""

    cannot_serve: bool
    suitability: Suitability
    images_unnamed: bool
    series_unnamed: bool
    contours_age: timedelta
    derived: bool
    thick: bool


def _best_series(exam: Exam, links: list[Link]) -> list[Stack]:
    """The series of the best rank. Where several share it, the one that the contours name settles the matter."""
    ranks = {stack: _rank(exam, stack, links) for stack in exam.stacks}

    def lowest(stacks: Sequence[Stack]) -> list[Stack]:
        return [stack for stack in stacks if ranks[stack] == min(ranks[other] for other in stacks)]

    best = lowest(exam.stacks)
    named = [stack for stack in exam.stacks if not ranks[stack].images_unnamed]
    return lowest(named) if len(best) > 1 and named else best


def _rank(exam: Exam, stack: Stack, links: list[Link]) -> _Rank:
    sets = [one.source.content for one in links if is_named(stack, one.source.content)]
    named = any(stack.count_named_in(s.contoured_images or s.images) for s in sets)
    fit = suitability(stack, exam.pins.rules.names, for_regions=exam.for_regions)
    could_cover = len(stack.places) >= FEWEST_SLICES and (bool(stack.flaw) or _covers_targets(exam, stack, links))
    return _Rank(
        cannot_serve=not (named or could_cover),
        suitability=Suitability.T1 if named and fit == Suitability.UNKNOWN else fit,
        images_unnamed=not named,
        series_unnamed=not sets,
        contours_age=datetime.max - max((s.drawn_at for s in sets if s.drawn_at), default=datetime.min),
        derived="DERIVED" in stack.first.image_type,
        thick=bool(stack.grid.spacing_mm[2] > THIN_SLICE_MM),
    )


def _covers_targets(exam: Exam, stack: Stack, links: list[Link]) -> bool:
    for one in links:
        for roi in one.source.content.rois:
            if one.chain and roi.rings and classify(roi, exam.pins.rules.names).claim <= Claim.NAMED:
                indices = stack.grid.to_index(move(one.chain.matrix, np.concatenate(roi.rings)))
                if (indices < -0.5).any() or (indices > np.array(stack.grid.size) - 0.5).any():
                    return False
    return True


def _lists_whole_series(structures: StructureSet, scan: Stack) -> bool:
    """Some systems list only the slices that have contours, which says nothing of how many are still to come."""
    listed = scan.count_named_in(structures.listed_images)
    spans_head = listed * scan.grid.spacing_mm[2] >= WHOLE_HEAD_MM
    return len(scan.instances) == 1 or spans_head or listed > scan.count_named_in(structures.contoured_images) > 0


def _drawing(
    run: Run, inventory: Inventory, scans: Scans, scan: Stack, one: Link, next_scan: datetime | None
) -> Drawing:
    structures, chain, other = one.source.content, one.chain, one.drawn_on
    late = one.late or bool(next_scan and structures.drawn_at and structures.drawn_at.date() >= next_scan.date())
    regs = [reg.instance for reg in inventory.registrations if chain and reg.content.uid in chain.uids]
    inputs = (one.source.instance, *regs)
    if chain and not chain.uids:
        note = "" if is_named(scan, structures) else "The contours name another series in the same frame of reference."
        return Drawing(structures, chain.matrix, other, inputs, note, late)
    ignore = ignoring("the contours", structures.uid)
    if other and not other.flaw and not missing_images(inventory, other, structures) and not scans.problem(other):
        fit = scans.check(scan, other, chain.matrix) if chain else scans.register(scan, other)
        how = "the planning system's registration" if chain else "a rigid registration made here"
        if not fit.is_good and not run.decisions.latest(Accept, series=one.exam.series_uids, check=["registration"]):
            accept = choice("Use it as it is", "accept", series=scan.header.series_uid, check="registration")
            message = (
                f"{other.name} does not line up with {scan.name} under {how}. "
                "Check that both are this patient's, and send a correct REG."
            )
            raise _held(run, HoldCode.POOR_REGISTRATION, one.exam, message, [accept, ignore])
        note = f"The contours were drawn on {other.name} and carried over by {how}."
        return Drawing(structures, fit.matrix, other, inputs, note, late)
    if chain is None:
        message = f"{name_of(structures)} was drawn on images that cannot be read. Send them again, or send the REG."
        raise _held(run, HoldCode.MISSING_IMAGES, one.exam, message, [ignore])
    note = "The contours were carried over by the planning system's registration, with no images at hand to check it."
    return Drawing(structures, chain.matrix, None, inputs, note, late)
