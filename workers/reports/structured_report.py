"""The adaptation report as an SR."""

from collections.abc import Iterator
from datetime import datetime

from workers.analysis.drafts import Draft
from workers.analysis.result import Result
from workers.reports import wording
from workers.reports.changes import changes
from workers.reports.documents import Document, cover_of
from workers.reports.issue import Review
from workers.reports.measurement_groups import measurement_group
from workers.reports.sr_document import sr_document
from workers.reports.treatment_items import treatment_record


def structured_report(
    draft: Draft, now: datetime, previous: Result | None = None, review: Review | None = None
) -> Document:
    """`previous` is the predecessor's content."""
    order = {time_point.key: number for number, time_point in enumerate(draft.time_points, 1)}
    groups = [
        measurement_group(
            lesion, o, order[o.time_point], draft.scans[o.time_point], draft.solids.get((lesion.label, o.time_point))
        )
        for lesion in draft.lesions
        for o in lesion.observations
    ]
    changed = changes(previous, draft) if previous else ()
    record = [treatment_record(draft.treatments)] if draft.treatments else []
    return sr_document(cover_of(draft), now, review, groups, _remarks(draft), changed, record)


def _remarks(draft: Draft) -> Iterator[str]:
    if draft.time_points:
        yield wording.METHOD
        if draft.pins.model is None:
            yield f"{wording.NO_MODEL}, so this report has no prediction."
    for time_point in draft.time_points:
        yield from (f"{time_point.date}: {note}" for note in time_point.notes)
        yield from (
            f'{time_point.date}: ROI "{roi.roi_name}" is left out, as {roi.reason}.' for roi in time_point.left_out
        )
    yield from draft.remarks
