"""The adaptation report as a PDF."""

from pathlib import Path

from workers.pictures.scenes import scenes_of
from workers.reports.adaptation import Draft
from workers.reports.formats.pdf.album import album_of
from workers.reports.formats.pdf.appendix import appendix
from workers.reports.formats.pdf.heading import adaptation_heading
from workers.reports.formats.pdf.lesion import lesion_page
from workers.reports.formats.pdf.summary import summary_row, treatment_rows
from workers.reports.formats.pdf.typesetting import typeset
from workers.reports.report import Issue


def adaptation_pdf(draft: Draft, issue: Issue) -> bytes:
    """Every number is the draft's, as in the SR. The analysis that made the draft gives the pixels and the doses."""
    scenes = scenes_of(draft.analysis, draft.result, draft.scans)
    album = album_of(draft, scenes, [stage.visit for stage in draft.analysis.stages])
    content = {
        "heading": adaptation_heading(draft, issue),
        "summary": [summary_row(draft, lesion) for lesion in draft.lesions],
        "treatments": treatment_rows(draft),
        "lesions": [lesion_page(draft, lesion, scenes, album) for lesion in draft.lesions],
        "appendix": appendix(draft, issue, album) if draft.time_points else None,
    }
    return typeset(content, Path(__file__).with_name("report.typ"))
