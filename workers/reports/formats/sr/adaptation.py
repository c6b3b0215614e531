"""The adaptation report as an SR."""

from collections.abc import Iterator

from workers.reports import wording
from workers.reports.adaptation import Draft
from workers.reports.formats.documents import Document
from workers.reports.formats.sr.document import sr_document
from workers.reports.formats.sr.measurement_groups import measurement_group
from workers.reports.formats.sr.treatment_items import treatment_record
from workers.reports.report import Issue


def adaptation_sr(draft: Draft, issue: Issue) -> Document:
    order = {time_point.key: number for number, time_point in enumerate(draft.time_points, 1)}
    groups = [
        measurement_group(
            lesion, o, order[o.time_point], draft.scans[o.time_point], draft.solids.get((lesion.label, o.time_point))
        )
        for lesion in draft.lesions
        for o in lesion.observations
    ]
    record = [treatment_record(draft.treatments)] if draft.treatments else []
    return sr_document(draft, issue, groups, _remarks(draft), draft.changes(issue.previous), record)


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
