"""Lesions that one structure set has and a later version of it lacks."""

from collections.abc import Sequence
from dataclasses import dataclass

from workers.analysis.lesions.outlines import Outline, newness
from workers.analysis.roi_names import Claim
from workers.analysis.visits.assembly import Drawing


@dataclass(frozen=True)
class Deletion:
    """A later structure set's omission of a lesion.

    `is_declared`: it names the lesion's set as a predecessor. `is_certain`: it is also approved, was not drawn long
    after the scan, and has nothing where the lesion lay.
    """

    successor: Drawing
    is_declared: bool
    is_certain: bool


def is_superseded(drawing: Drawing, drawings: Sequence[Drawing]) -> bool:
    """Whether a set that is not rejected names this one as its predecessor."""
    return any(not other.structures.is_rejected for other in _declared_successors(drawing, drawings))


def deletion(outline: Outline, outlines: Sequence[Outline], drawings: Sequence[Drawing]) -> Deletion | None:
    """How a later set leaves out a lesion, if one does. `outlines` are all of the visit's that may be lesions.

    Sets that hold different lesions add to each other. An approved one that repeats some of an older set's lesions
    may be its successor, though it does not say so.
    """
    own = outline.drawing
    declared = _declared_successors(own, drawings)
    for later in sorted(drawings, key=lambda drawing: -newness(drawing)):
        structures, drawn = later.structures, [other for other in outlines if other.drawing is later]
        if (
            later is own
            or structures.is_rejected
            or (own.structures.is_approved and structures.approval == "UNAPPROVED")
        ):
            continue
        is_inferred = structures.is_approved and newness(later) > newness(own) > 0 and _repeats(drawn, own, outlines)
        if later not in declared and not is_inferred:
            continue
        there = [other for other in drawn if other.overlap(outline) >= 0.3]
        own_outlines = (one for one in there if one.claim != Claim.UNION or outline.claim == Claim.UNION)
        if any(one.is_margin <= outline.is_margin and one.kind == outline.kind for one in own_outlines):
            return None
        if any(roi.name == outline.roi.name and roi.problem for roi in structures.rois):
            return None
        is_declared = later in declared
        return Deletion(later, is_declared, is_declared and structures.is_approved and not later.late and not there)
    return None


def _declared_successors(drawing: Drawing, drawings: Sequence[Drawing]) -> list[Drawing]:
    """Those that name it as their predecessor, and theirs in turn."""
    line = [drawing]
    for known in line:
        line += [one for one in drawings if known.structures.uid in one.structures.predecessors and one not in line]
    return line[1:]


def _repeats(drawn: Sequence[Outline], older: Drawing, outlines: Sequence[Outline]) -> bool:
    return any(new.is_same_lesion(old) for old in outlines if old.drawing is older for new in drawn)
