"""Reading a visit's ROIs as outlines, with what their names and the physicists' decisions say of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from workers.analysis.case import Run
from workers.analysis.decisions import REGIONS, UseRoi, roi_ref
from workers.analysis.holds import Choice, Code, choice
from workers.analysis.lesions.outlines import Outline, newness
from workers.analysis.lesions.roi_names import Claim, Verdict, classify
from workers.analysis.result import LeftOut
from workers.analysis.visits.assembly import Drawing, Visit
from workers.analysis.visits.flair_regions import is_diagnosed
from workers.dicom import limits
from workers.dicom.series import Stack
from workers.dicom.structures import Roi
from workers.imaging.polygons import BadContours
from workers.imaging.shape import Shape
from workers.imaging.volume import Floats


class Candidates:
    """`outlines` may be lesions. `offers` are the choices that would make one of an ROI in `left_out`."""

    def __init__(self, run: Run, visit: Visit, is_planned: Callable[[Drawing, Roi], bool]) -> None:
        self._run, self._visit, self._is_planned = run, visit, is_planned
        self.left_out: list[LeftOut] = []
        self.offers: list[Choice] = []
        self.has_broken_lesion = False
        rois = {roi_ref(d.structures.uid, r.number, r.side): (d, r) for d in visit.drawings for r in d.structures.rois}
        # A decision about a whole ROI is about both of its sides.
        self._decisions = {
            ref: decision
            for decision in run.decisions.all(UseRoi)
            for ref in (decision.roi, f"{decision.roi}L", f"{decision.roi}R")
            if ref in rois
        }
        self._decided_names = {rois[ref][1].name for ref, decision in self._decisions.items() if decision.use != "none"}
        outlines = [outline for ref, (drawing, roi) in rois.items() if (outline := self._read(ref, drawing, roi))]
        self._carry_decisions_over(outlines)
        self.outlines = [outline for outline in outlines if self._stands(outline)]
        if visit.for_regions:
            self._name_regions()

    def offer(self, name: str, ref: str) -> list[Choice]:
        """The ways to make a lesion of an ROI."""
        regions = [choice(f'"{name}" is {use}', "roi", roi=ref, use=use) for use in REGIONS if self._visit.for_regions]
        return [*regions, choice(f'"{name}" is a metastasis', "roi", roi=ref.rstrip("LR"), use="metastasis")]

    def _name_regions(self) -> None:
        """Under a diagnosis, contours that name no necrosis mean it by their oedema, or else by whatever they have."""
        vague = [outline for outline in self.outlines if outline.kind not in REGIONS]
        named = [outline for outline in self.outlines if outline.kind in REGIONS]
        for outline in vague:
            outline.vague, outline.verdict = True, Verdict(Claim.UNKNOWN, "oedema")
        diagnosed = is_diagnosed(self._run.decisions, self._visit.rules, self._visit.day)
        if diagnosed and all(outline.kind != "necrosis" for outline in named):
            for outline in (outline for outline in named or vague if outline.claim != Claim.DECIDED):
                outline.verdict = Verdict(Claim.NAMED, "necrosis")

    def leave(self, outline: Outline, reason: str) -> None:
        self.left_out.append(LeftOut(outline.ref, outline.roi.name, reason))

    def _read(self, ref: str, drawing: Drawing, roi: Roi) -> Outline | None:
        verdict, decision = classify(roi, self._visit.rules.names), self._decisions.get(ref)
        if verdict.claim == Claim.UNKNOWN and self._is_planned(drawing, roi):
            verdict = replace(verdict, claim=Claim.PLANNED)
        if not (roi.rings or roi.problem):
            reason = "it has no closed contours"
        elif verdict.claim == Claim.NONE and not decision and roi.name not in self._decided_names:
            reason = verdict.reason
            self.offers += self.offer(roi.name, ref)
        else:
            try:
                return Outline(drawing, roi, self._shape(drawing, roi), verdict, verdict.claim == Claim.MARGIN)
            except BadContours as error:
                reason = f"it {error}"
                is_lesion = decision.use != "none" if decision else verdict.claim <= Claim.PLANNED
                if is_lesion and not self._is_redrawn(drawing, roi):
                    self._hold_broken(ref, roi, error)
        self.left_out.append(LeftOut(ref, roi.name, reason))
        return None

    def _hold_broken(self, ref: str, roi: Roi, error: BadContours) -> None:
        self.has_broken_lesion = True
        message = f'ROI "{roi.name}" of {self._visit.day} {error}. Correct it and send the contours again.'
        leave = choice(f'Leave "{roi.name}" out', "roi", roi=ref, use="none")
        self._run.hold(Code.BAD_CONTOURS, ref, message, [leave], self._visit.key)

    def _newer_than(self, drawing: Drawing) -> list[Drawing]:
        return [other for other in self._visit.drawings if newness(other) > newness(drawing)]

    def _is_redrawn(self, drawing: Drawing, roi: Roi) -> bool:
        twins = (twin for other in self._newer_than(drawing) for twin in other.structures.rois)
        return any(twin.name == roi.name and twin.rings for twin in twins)

    def _shape(self, drawing: Drawing, roi: Roi) -> Shape:
        if roi.frame_uid != drawing.structures.frame_uid:
            raise BadContours("is in another frame of reference than the rest of its structure set")
        if roi.rings and np.ptp(np.concatenate(roi.rings), axis=0).max() > limits.LESION_EXTENT_MM:
            raise BadContours(f"spans more than {limits.LESION_EXTENT_MM} mm")
        own = _step(drawing.drawn_on)
        same_frame = [] if len(drawing.inputs) > 1 else _step(self._visit.scan)
        inputs = (
            drawing.inputs[0].file.digest,
            roi.number,
            roi.side,
            len(roi.rings),
            np.round([*own, *same_frame], 6).tolist(),
        )
        shape = self._run.cache.get("shape", inputs, lambda: drawing.structures.shape(roi, own, same_frame))
        if shape.volume_mm3 > limits.LESION_MM3:
            raise BadContours(f"is larger than {limits.LESION_MM3 // 1000} cc")
        return shape.moved(drawing.to_scan)

    def _carry_decisions_over(self, outlines: Sequence[Outline]) -> None:
        """A decision about an ROI passes to its counterpart in each newer set. The newest set's decision counts."""
        decided = [outline for outline in outlines if outline.ref in self._decisions]
        for old in sorted(decided, key=lambda outline: -newness(outline.drawing)):
            decision = self._decisions[old.ref]
            for drawing in self._newer_than(old.drawing):
                heir = _counterpart(old, drawing, outlines)
                # An outline that was turned down and then redrawn is a new proposal.
                if heir and decision.use == "none":
                    is_unchanged = old.dice(heir) >= 0.9 and abs(heir.volume_mm3 / old.volume_mm3 - 1) < 0.02
                    heir = heir if is_unchanged and _counterpart(heir, old.drawing, outlines) is old else None
                if heir:
                    self._decisions.setdefault(heir.ref, decision)

    def _stands(self, outline: Outline) -> bool:
        """Apply the decision about an outline, and say whether it may still be a lesion."""
        decision = self._decisions.get(outline.ref)
        if decision is None:
            if outline.claim != Claim.NONE:
                return True
            self.leave(outline, outline.verdict.reason)
        elif decision.use == "none":
            self.leave(outline, "a decision leaves it out")
        else:
            kind = "metastasis" if decision.use == "cavity" else decision.use
            outline.verdict = Verdict(Claim.DECIDED, kind, cavity=decision.use == "cavity")
            return True
        return False


def _counterpart(outline: Outline, drawing: Drawing, outlines: Sequence[Outline]) -> Outline | None:
    """The same structure in another set: its namesake in the same place, or else the outline most like it."""
    alike = [other for other in outlines if other.drawing is drawing and other.is_margin == outline.is_margin]
    namesakes = [other for other in alike if other.roi.name == outline.roi.name and other.overlap(outline) >= 0.3]
    renamed = [other for other in alike if other.kind == outline.kind and other.dice(outline) >= 0.5]
    return max(namesakes or renamed, key=outline.dice, default=None)


def _step(stack: Stack | None) -> list[Floats]:
    return [stack.grid.direction[:, 2] * stack.grid.spacing_mm[2]] if stack and not stack.flaw else []
