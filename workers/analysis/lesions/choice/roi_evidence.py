"""Weighing an ROI's name and type against the plan, the dose, its shape, the MR and the earlier lesions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from workers.analysis.lesions.choice.appearance import Appearance
from workers.analysis.lesions.choice.dividing import MatchEarlier
from workers.analysis.lesions.matching import is_stray
from workers.analysis.lesions.outlines import LARGEST_UNNAMED_MM3, Outline
from workers.analysis.roi_names import Claim
from workers.analysis.visits.assembly import Drawing
from workers.dicom.structures import Roi
from workers.imaging.pieces import pieces_of
from workers.imaging.shape import Shape
from workers.imaging.solidity import is_compact, is_hollow, surrounds

WIDEST_MARGIN_MM = 3.5
LARGEST_PLAIN_MM3 = 65_000
"""An ROI over 5 cm across that does not enhance is a part of the brain."""
LARGEST_NAMED_FOR_PLACE_MM3 = 15_000
"""An ROI with an organ's name is looked at on the MR only up to 3 cm across. A brain stem is larger."""
_MOST_PIECES = 20


@dataclass(frozen=True)
class Evidence:
    """The questions that can be asked of the plans, the doses, the MR and the earlier lesions about an ROI."""

    is_planned: Callable[[Drawing, Roi], bool]
    is_targeted: Callable[[Shape], bool]
    tracked_as: Callable[[Shape], set[str]]
    """The ROI names under which the earlier lesions at a shape were last seen."""
    repeats: Callable[[Shape], str]
    appearance: Callable[[Shape], Appearance]
    match_earlier: MatchEarlier


@dataclass(frozen=True)
class Judgement:
    """What to do with an ROI that is not known to be a lesion. `reason` is a clause that starts with "it" or "its"."""

    action: Literal["leave", "mention", "ask"]
    """leave: it is no lesion. mention: it might be one, so page one names it. ask: a hold asks."""
    reason: str


def core_of_shell(outline: Outline, others: Sequence[Outline], evidence: Evidence) -> Outline | None:
    """The target inside an outline that is a hollow planning shell, or None. An enhancing ring is no shell."""
    if outline.claim in (Claim.DECIDED, Claim.SITE_RULE, Claim.PLANNED) or outline.kind != "metastasis":
        return None
    is_named = outline.claim == Claim.NAMED
    cores = [o for o in others if o.kind in ("metastasis", "ctv") and (o.claim <= Claim.NAMED or not is_named)]
    if len(cores) < 2 or not is_hollow(outline.shape) or evidence.is_planned(outline.drawing, outline.roi):
        return None
    cores = [
        o for o in cores if surrounds(outline.shape, pieces_of(o.shape)[0].centroid_mm) and o.overlap(outline) < 0.5
    ]
    core = min(cores, key=lambda o: (o.claim, o.volume_mm3), default=None)
    if core and (outline.is_margin or core.claim < outline.claim or not evidence.appearance(outline.shape).enhances):
        return core
    return None


def is_supported(outline: Outline, others: Sequence[Outline], evidence: Evidence) -> bool:
    """Whether an ROI of unknown name is a lesion: it continues one, or the plan's ROIs or its dose are built on it."""
    shape = outline.shape
    if shape.volume_mm3 > LARGEST_UNNAMED_MM3:
        return False
    has_sign = (
        any(_is_built_on(other, outline) for other in others)
        or bool(evidence.tracked_as(shape))
        or _is_targeted(shape, evidence)
    )
    return has_sign and (not is_hollow(shape) or evidence.appearance(shape).enhances)


def is_treated(outline: Outline, evidence: Evidence) -> bool:
    """Whether a plan names the ROI or a margin round it, or a dose is shaped round it."""
    is_named = any(evidence.is_planned(one.drawing, one.roi) for one in (outline, *outline.within))
    return is_named or _is_targeted(outline.shape, evidence)


def overrules_name(outline: Outline, evidence: Evidence) -> bool:
    """Whether an ROI that is named or typed like an organ or a helper is a lesion all the same.

    One sign is not enough, but for that of an earlier lesion of the same name in the same place.
    """
    shape = outline.shape
    if outline.roi.name in evidence.tracked_as(shape):
        return True
    if outline.verdict.is_helper or not _is_lesion_shaped(shape) or not _is_targeted(shape, evidence):
        return False
    return evidence.is_planned(outline.drawing, outline.roi) or evidence.appearance(shape).enhances


def weigh_excluded(outline: Outline, evidence: Evidence) -> Judgement:
    """Judge an ROI that is named or typed like an organ or a planning helper, and lies on no lesion."""
    shape, verdict = outline.shape, outline.verdict
    said = "its name or type is that of " + ("a planning helper" if verdict.is_helper else "an organ")
    if evidence.is_planned(outline.drawing, outline.roi):
        return Judgement("ask", f"{said}, but the plan has it as a target")
    if _is_lesion_shaped(shape):
        if _is_targeted(shape, evidence):
            return Judgement("ask", f"{said}, but a dose is shaped round it")
        if verdict.names_target:
            return Judgement("ask", f"{said}, but it is also named like a target and lies on no other")
        if verdict.may_be_place and shape.volume_mm3 <= LARGEST_NAMED_FOR_PLACE_MM3:
            looks = evidence.appearance(shape)
            if looks.enhances and not looks.outside_brain:
                return Judgement("ask", f"{said}, but it is compact and enhances")
    return Judgement("leave", verdict.reason)


def weigh_unsupported(outline: Outline, evidence: Evidence) -> Judgement:
    """Judge an ROI of unknown name that no plan, dose or earlier lesion supports, and that lies on no lesion."""
    shape = outline.shape
    unknown = "its name is unknown, it matches no tracked lesion and no dose targets it"
    if shape.volume_mm3 > LARGEST_UNNAMED_MM3:
        return Judgement("leave", unknown)
    if outline.claim == Claim.OLD:
        return Judgement("mention", "it is named like an old outline, and no tracked lesion or dose explains it")
    if outline.verdict.names_target:
        return Judgement("ask", f"it is named like a target but has the type {outline.roi.interpreted_type}")
    looks = [(piece, evidence.appearance(piece)) for piece in sizeable_pieces(shape)]
    enhancing = [piece for piece, seen in looks if seen.enhances]
    plain = [seen for piece, seen in looks if piece.volume_mm3 <= LARGEST_PLAIN_MM3 and is_compact(piece)]
    if any(is_compact(piece) or is_hollow(piece) for piece in enhancing):
        return Judgement("ask", f"it enhances like a lesion, but {unknown}")
    if not all(seen.outside_brain for seen in plain):
        return Judgement("ask", f"it is solid and compact like a lesion, but {unknown}")
    if is_hollow(shape) and (evidence.tracked_as(shape) or _is_targeted(shape, evidence)):
        return Judgement("ask", "it is hollow and does not enhance, but a dose or an earlier lesion lies at it")
    return Judgement("mention" if enhancing or plain else "leave", unknown)


def sizeable_pieces(shape: Shape) -> list[Shape]:
    """A shape's separate pieces, largest first, without the stray marks."""
    largest, *others = pieces_of(shape)[:_MOST_PIECES]
    return [largest, *(piece for piece in others if not is_stray(piece, largest))]


def _is_lesion_shaped(shape: Shape) -> bool:
    return all(map(is_compact, sizeable_pieces(shape)))


def _is_targeted(shape: Shape, evidence: Evidence) -> bool:
    pieces = sizeable_pieces(shape)
    return evidence.is_targeted(shape) or (len(pieces) > 1 and all(map(evidence.is_targeted, pieces)))


def _is_built_on(outer: Outline, core: Outline) -> bool:
    """Whether a planner made `outer` from `core`, as a union of targets or by adding a margin."""
    width_mm = (outer.shape.diameter_mm - core.shape.diameter_mm) / 2
    is_snug = outer.volume_mm3 < 5 * core.volume_mm3 or width_mm <= WIDEST_MARGIN_MM
    return (outer.claim == Claim.UNION or (outer.is_margin and is_snug)) and outer.encloses(core)
