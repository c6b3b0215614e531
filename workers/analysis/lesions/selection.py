"""Choosing a visit's lesions among its ROIs, one outline for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from workers.analysis.case import Run
from workers.analysis.decisions import REGIONS, UseRoi
from workers.analysis.holds import Choice, Code
from workers.analysis.lesions.candidates import Candidates
from workers.analysis.lesions.fusing import fuse
from workers.analysis.lesions.outlines import Outline, newness
from workers.analysis.lesions.roi_names import Claim
from workers.analysis.visits.assembly import Drawing, Visit
from workers.dicom.structures import Roi
from workers.imaging.shape import Shape

LARGEST_UNNAMED_MM3 = 150_000
WIDEST_MARGIN_MM = 3.5


@dataclass(frozen=True)
class Evidence:
    """What the rest of the analysis knows about an ROI."""

    is_planned: Callable[[Drawing, Roi], bool]
    is_targeted: Callable[[Shape], bool]
    is_tracked: Callable[[Shape], bool]
    repeats: Callable[[Shape], str]


class Selection:
    """`chosen` has an outline for each lesion, and `candidates.left_out` every other ROI with the reason."""

    def __init__(self, run: Run, visit: Visit, evidence: Evidence) -> None:
        self._run, self._visit, self._evidence = run, visit, evidence
        self.candidates = Candidates(run, visit, evidence.is_planned)
        outlines = self._supported(self.candidates.outlines)
        self._mark_copies([outline for outline in outlines if outline.claim != Claim.MARGIN])
        outlines = self._innermost(outlines)
        self._mark_copies([outline for outline in outlines if outline.claim == Claim.MARGIN])
        self.chosen = sorted(self._one_each(outlines), key=lambda outline: (outline.roi.number, outline.ref))
        if visit.for_regions:
            self.chosen = fuse(self.chosen, visit.scan.grid, run.cache)
            self._mark_copies([outline for outline in self.chosen if outline.parts])
        for outline in self.chosen:
            self._question(outline)

    def _hold(self, code: Code, outline: Outline, problem: str, choices: Sequence[Choice]) -> None:
        message = f"ROI {outline.name} of {self._visit.day} {problem}"
        self._run.hold(code, outline.ref, message, choices, self._visit.key)

    def _is_decisive(self, outline: Outline) -> bool:
        """Whether a response may be read from it."""
        return outline.kind == "metastasis" or self._visit.for_regions

    def _mark_copies(self, outlines: Sequence[Outline]) -> None:
        for outline in outlines:
            if outline.claim != Claim.DECIDED and self._is_decisive(outline):
                outline.repeats = self._evidence.repeats(outline.shape)

    def _supported(self, outlines: Sequence[Outline]) -> list[Outline]:
        """Drop ROIs of unknown name that nothing speaks for."""
        kept = []
        for outline in outlines:
            if outline.claim not in (Claim.UNKNOWN, Claim.OLD) or self._has_support(outline, outlines):
                kept.append(outline)
                continue
            twin = next((o for o in outlines if o.claim <= Claim.PLANNED and o.overlap(outline) > 0.5), None)
            unknown = "its name is unknown, it matches no tracked lesion and no dose targets it"
            self.candidates.leave(outline, f"it is another outline of {twin.name}" if twin else unknown)
            self.candidates.offers[:0] = self.candidates.offer(outline.roi.name, outline.ref)
        return kept

    def _has_support(self, outline: Outline, others: Sequence[Outline]) -> bool:
        return outline.volume_mm3 <= LARGEST_UNNAMED_MM3 and (
            self._evidence.is_tracked(outline.shape)
            or any(_is_built_on(other, outline) for other in others)
            or self._evidence.is_targeted(outline.shape)
        )

    def _innermost(self, outlines: Sequence[Outline]) -> list[Outline]:
        """Drop margins round other targets, unions of them, and old outlines that were carried forward by name."""
        kept = []
        for outline in outlines:
            others = [other for other in outlines if other is not outline and other.kind in ("metastasis", "ctv")]
            reason, cores = _as_wrapping(outline, others)
            if reason:
                self.candidates.leave(outline, reason)
                for core in cores:
                    core.within.append(outline)
            else:
                kept.append(outline)
        return kept

    def _one_each(self, outlines: Sequence[Outline]) -> list[Outline]:
        chosen: list[Outline] = []
        for outline in sorted(outlines, key=lambda o: (self._precedence(o), o.roi.number, o.ref)):
            best = max(filter(outline.is_same_lesion, chosen), key=outline.dice, default=None)
            if best is None:
                chosen.append(outline)
                continue
            self.candidates.leave(outline, f"it is another outline of {best.name}")
            best.replaces.append(outline)
            best.within += outline.within
            if not _are_alike(best, outline):
                self._question_rival(best, outline)
        return chosen

    def _precedence(self, outline: Outline) -> tuple[object, ...]:
        """Lower comes first."""
        decisions = self._run.decisions.recorded
        own = [r.number for r in decisions if isinstance(r.decision, UseRoi) and r.decision.roi == outline.ref]
        drawing, claim = outline.drawing, outline.claim
        superseded = any(drawing.structures.uid in other.structures.predecessors for other in self._visit.drawings)
        on_scan = drawing.drawn_on is not None and drawing.drawn_on.header is self._visit.scan.header
        return (
            claim != Claim.DECIDED,
            bool(outline.repeats),
            drawing.late and not own,
            max(claim, Claim.PLANNED),
            superseded,
            -newness(drawing),
            -max(own, default=0),
            claim,
            not on_scan,
        )

    def _question_rival(self, best: Outline, rival: Outline) -> None:
        would_replace = rival.claim <= max(best.claim, Claim.PLANNED) and not best.claim == Claim.DECIDED != rival.claim
        if self._precedence(best) == self._precedence(rival):
            best.held = True
            problem = f"and ROI {rival.name} outline the same lesion differently. Choose one."
            self._hold(Code.RIVAL_OUTLINES, best, problem, [best.using(), rival.using()])
        elif rival.drawing.late and not best.drawing.late and not rival.repeats and would_replace:
            problem = "was drawn long after that scan and would replace its outline. Is it meant for that scan?"
            self._hold(Code.LATE_CONTOURS, rival, problem, [rival.using(), rival.dropping()])

    def _question(self, outline: Outline) -> None:
        grid = self._visit.scan.grid
        indices = grid.to_index(outline.shape.probes_mm)
        outside = float(((indices < -0.51) | (indices > np.array(grid.size) - 0.49)).any(axis=1).mean())
        if outside > 0.01 and self._is_decisive(outline) and not (outline.claim == Claim.DECIDED and outside < 1):
            outline.held = True
            keep = [outline.using("Measure its volume all the same")] * (outside < 1)
            problem = f"lies {outside:.0%} outside the scan. Check that the contours and the images belong together."
            self._hold(Code.OUTSIDE_IMAGE, outline, problem, [*keep, outline.dropping()])
        elif outline.repeats:
            outline.held = True
            problem = f"repeats the outline of {outline.repeats}, so it is no measurement. Send a redrawn one."
            choices = [outline.using("It was redrawn, and the lesion is unchanged"), outline.dropping()]
            self._hold(Code.COPIED_CONTOUR, outline, problem, choices)


def _is_built_on(outer: Outline, core: Outline) -> bool:
    """Whether a planner made `outer` from `core`, as a union of targets or by adding a margin."""
    width_mm = (outer.shape.diameter_mm - core.shape.diameter_mm) / 2
    is_snug = outer.volume_mm3 < 5 * core.volume_mm3 or width_mm <= WIDEST_MARGIN_MM
    return (outer.claim == Claim.UNION or (outer.is_margin and is_snug)) and outer.encloses(core)


def _as_wrapping(outline: Outline, others: Sequence[Outline]) -> tuple[str, list[Outline]]:
    """Why an outline is no lesion of its own, if so, and the targets that it stands round."""
    if outline.claim == Claim.DECIDED or outline.kind in REGIONS:
        return "", []
    inner = [other for other in others if outline.encloses(other)]
    if outline.claim == Claim.OLD and outline.repeats:
        return f"it is the outline of {outline.repeats}, carried forward", inner
    if _is_union(outline, inner):
        return "it is the union of other targets", inner
    if outline.claim == Claim.MARGIN:
        cores = [other for other in others if other.claim < Claim.MARGIN and outline.overlap(other) > 0.5]
        cores = cores or [other for other in inner if _margin_order(other) < _margin_order(outline)]
        return f"it is a margin round {cores[0].name}" if cores else "", cores
    cores = [other for other in inner if other.claim <= Claim.PLANNED < outline.claim and not other.repeats]
    return f"it is a wider outline round {cores[0].name}" if cores else "", cores


def _is_union(outline: Outline, inner: Sequence[Outline]) -> bool:
    """A target with a few regions marked inside it is no union: they would have to fill it."""
    parts = [o for o in inner if o.drawing is outline.drawing and not o.repeats and o.claim <= Claim.UNKNOWN]
    parts = [part for part in parts if part.volume_mm3 < 0.999 * outline.volume_mm3]
    is_filled = outline.claim > Claim.PLANNED or sum(part.volume_mm3 for part in parts) >= 0.8 * outline.volume_mm3
    return is_filled and any(a.overlap(b) < 0.1 for a, b in combinations(parts, 2))


def _margin_order(outline: Outline) -> tuple[bool, float]:
    return outline.kind != "ctv", outline.volume_mm3


def _are_alike(a: Outline, b: Outline) -> bool:
    """Sets that were exported for different series are cut into different slices, so they differ a little."""
    return abs(a.volume_mm3 / b.volume_mm3 - 1) <= (0.01 if a.drawing is b.drawing else 0.05) and a.dice(b) > 0.8
