"""Visits that may be one: the same MR under new UIDs, and different MRs under one date."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from workers.analysis.case import Run
from workers.analysis.decisions import SetDate
from workers.analysis.holds import Choice, Code, choice, ignoring
from workers.analysis.visits.likely_lesions import lesion_shapes
from workers.analysis.visits.scans import Scans
from workers.analysis.visits.visit import Visit
from workers.imaging.volume import Floats


def without_repeats(run: Run, scans: Scans, visits: Sequence[Visit]) -> tuple[list[Visit], list[Visit]]:
    """The visits that have a place of their own in time, and those that are held for want of one.

    A copy of a visit's MR on the same day only adds its contours to that visit. Of copies, the first listed is kept.
    """
    distinct: list[Visit] = []
    undated: list[Visit] = []
    for visit in visits:
        if not (found := _original_of(scans, visit, distinct)):
            distinct.append(visit)
            continue
        original, matrix = found
        if original.day == visit.day:
            added = (replace(one, to_scan=matrix @ one.to_scan) for one in visit.drawings)
            distinct[distinct.index(original)] = replace(original, drawings=(*original.drawings, *added))
            run.unused.append(f"{visit.scan.name} of {visit.day}: a copy of the measured series under new UIDs.")
        else:
            _hold_copy(run, original, visit)
            undated.append(visit)

    by_day = defaultdict(list)
    for visit in distinct:
        by_day[visit.day, visit.for_regions].append(visit)
    for together in by_day.values():
        if len(together) > 1 and not _is_order_confirmed(run, together):
            _hold_same_day(run, sorted(together, key=lambda visit: visit.key))
            undated += together
    return [visit for visit in distinct if visit not in undated], undated


def _original_of(scans: Scans, visit: Visit, others: Sequence[Visit]) -> tuple[Visit, Floats] | None:
    """The visit whose images this one repeats, and the matrix to its coordinates."""
    for other in others:
        if other.for_regions == visit.for_regions and (matrix := scans.copy_of(other.scan, visit.scan)) is not None:
            return other, matrix
    return None


def _is_order_confirmed(run: Run, visits: Sequence[Visit]) -> bool:
    """Whether a decision says that these scans do share a day. Their times of day then order them."""
    is_dated = any(run.decisions.latest(SetDate, series=visit.exam.series_uids) for visit in visits)
    return is_dated and len({visit.taken_at for visit in visits}) == len(visits)


def _hold_copy(run: Run, original: Visit, copy: Visit) -> None:
    message = (
        f"The MR of {copy.day} has the same images as that of {original.day}, so it is no second visit. "
        "Say which date is right."
    )
    choices = [
        choice(f"Both are the scan of {right.day}", "date", series=wrong.scan.header.series_uid, date=str(right.day))
        for right, wrong in ((original, copy), (copy, original))
    ]
    run.hold(Code.NO_DATE, copy.key, message, [*choices, *_ignoring(copy, [original], f"the MR of {copy.day}")])


def _hold_same_day(run: Run, visits: Sequence[Visit]) -> None:
    names = [f"MR {number} ({_described(visit)})" for number, visit in enumerate(visits, 1)]
    message = (
        f"{len(visits)} different MRs with contours are dated {visits[0].day}, so their order and the time between "
        f"them are not known: {'; '.join(names)}. Give each its true date, or ignore one."
    )
    choices = [
        choice(f"Give the date of {name}", "date", series=visit.scan.header.series_uid, date=None)
        for visit, name in zip(visits, names, strict=True)
    ]
    for number, visit in enumerate(visits, 1):
        choices += _ignoring(visit, [other for other in visits if other is not visit], f"MR {number}")
    run.hold(Code.NO_DATE, [visit.key for visit in visits], message, choices)


def _ignoring(visit: Visit, others: Sequence[Visit], name: str) -> list[Choice]:
    """Its study, if that holds no other visit and all of its contours. Otherwise the contours."""
    study_uid = visit.exam.study_uid
    is_apart = all(other.exam.study_uid != study_uid for other in others)
    if is_apart and all(one.inputs[0].header.study_uid == study_uid for one in visit.drawings):
        return [ignoring(f"the study with {name}", study_uid)]
    return [ignoring(f'"{one.structures.label}" on {name}', one.structures.uid) for one in visit.drawings]


def _described(visit: Visit) -> str:
    """What tells two scans apart once an anonymiser has been at their headers."""
    shapes = [s for one in visit.drawings for s in lesion_shapes(one.structures, visit.rules.names, [visit.scan])]
    acquisition = visit.scan.header.acquisition
    facts = [(acquisition and acquisition.description) or visit.scan.name]
    facts += [f"largest lesion {max(shape.volume_mm3 for shape in shapes):,.0f} mm3"] if shapes else []
    return ", ".join(facts)
