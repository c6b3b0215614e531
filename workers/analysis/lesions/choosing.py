"""Gathering the evidence on a visit's ROIs, and holding a visit at which no lesion is known."""

from collections.abc import Callable, Sequence
from functools import partial

from workers.analysis.case import Run
from workers.analysis.decisions import Accept
from workers.analysis.holds import Code, choice, ignoring
from workers.analysis.lesions.copied_contours import is_copy, is_near, is_pasted
from workers.analysis.lesions.selection import Evidence, Selection
from workers.analysis.lesions.tracking import Track
from workers.analysis.visits.assembly import Drawing, NotReady, Visit
from workers.analysis.visits.scans import Scans, key_of
from workers.dicom import limits
from workers.dicom.structures import Roi
from workers.imaging.rigid import inverse
from workers.imaging.shape import Shape, Solid
from workers.imaging.volume import Floats


def choose_lesions(
    run: Run,
    scans: Scans,
    tracks: Sequence[Track],
    visit: Visit,
    to_first: Floats,
    is_planned: Callable[[Drawing, Roi], bool],
    is_targeted: Callable[[Shape], bool],
) -> Selection:
    """The visit's lesions. Raises NotReady if the visit waits or is held for want of any."""
    followed = (track for track in tracks if not track.ended and (visit.for_regions or track.kind == "metastasis"))
    known = [track.solid_in(to_first) for track in followed]
    evidence = Evidence(
        is_planned=is_planned,
        is_targeted=is_targeted,
        is_tracked=partial(_is_tracked, known),
        repeats=partial(_repeats, run, scans, tracks, visit, to_first),
    )
    selection = Selection(run, visit, evidence)
    _require_lesions(run, visit, selection)
    return selection


def _is_tracked(known: Sequence[Solid], shape: Shape) -> bool:
    """Whether a shape lies where a lesion was, and is not an organ that merely holds it."""
    solid = Solid((shape,))
    return any(
        solid.shared_mm3(other) >= 0.5 * min(solid.volume_mm3, other.volume_mm3)
        and solid.volume_mm3 < 8 * other.volume_mm3
        for other in known
    )


def _repeats(run: Run, scans: Scans, tracks: Sequence[Track], visit: Visit, to_first: Floats, shape: Shape) -> str:
    from_first = inverse(to_first)
    for sighting in (sighting for track in tracks for sighting in track.sightings if sighting.is_measured):
        for old in (old for old in sighting.solid.shapes if 0.9 < shape.volume_mm3 / old.volume_mm3 < 1.1):
            stacks, matrix = (sighting.visit.scan, visit.scan), from_first @ sighting.to_first
            if is_near(old, shape, matrix) or is_pasted(old, shape):
                images = partial(scans.volume, stacks[0]), partial(scans.volume, stacks[1])
                inputs = old.key, shape.key, matrix.round(6).tolist(), [*map(key_of, stacks)]
                if run.cache.get("copy", inputs, partial(is_copy, old, shape, matrix, images)):
                    return str(sighting.day)
    return ""


def _require_lesions(run: Run, visit: Visit, selection: Selection) -> None:
    ignore = [ignoring(f'"{d.structures.label}"', d.structures.uid) for d in visit.drawings]
    if len(selection.chosen) > limits.LESIONS:
        message = f"The contours of {visit.day} have more lesions than the limit of {limits.LESIONS}."
        run.hold(Code.UNREADABLE, visit.key, message, ignore)
        raise NotReady(waiting=False)
    if selection.chosen or run.decisions.latest(Accept, series=visit.exam.series_uids, check=["no_lesions"]):
        return
    if selection.candidates.has_broken_lesion:
        raise NotReady(waiting=False)
    arrivals = [drawing.inputs[0] for drawing in visit.drawings]
    offers = selection.candidates.offers
    may_be_planned = offers and not all(drawing.structures.is_segmentation for drawing in visit.drawings)
    if may_be_planned and run.is_settling(arrivals, f"Contours of {visit.day}: a dose that shows which are lesions."):
        raise NotReady(waiting=True)
    none = choice(
        "No lesion is contoured on this scan", "accept", series=visit.scan.header.series_uid, check="no_lesions"
    )
    message = f"No ROI of {visit.day} is known to be a lesion. Choose the lesions, or send contours that have them."
    if visit.for_regions:
        message = f"No ROI on the FLAIR of {visit.day} is named as necrosis. Say what each is, or record the diagnosis."
    run.hold(Code.NO_LESIONS, visit.key, message, [*offers, none, *ignore])
    raise NotReady(waiting=False)
