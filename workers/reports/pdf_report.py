"""The report that people read."""

from pathlib import Path

from workers.analysis.core import Analysis
from workers.analysis.drafts import Draft
from workers.pictures.scenes import scenes_of
from workers.reports.issue import Issue
from workers.reports.pages.album import album_of
from workers.reports.pages.appendix import appendix
from workers.reports.pages.heading import adaptation_heading
from workers.reports.pages.lesion import lesion_page
from workers.reports.pages.summary import summary_row, treatment_rows
from workers.reports.pages.typesetting import typeset


def pdf_report(draft: Draft, analysis: Analysis, issue: Issue) -> bytes:
    """Every number is the draft's, as in the SR. The analysis that made the draft gives the pixels and the doses."""
    scenes = scenes_of(analysis, draft)
    album = album_of(draft, scenes, [stage.visit for stage in analysis.stages])
    content = {
        "heading": adaptation_heading(draft, issue),
        "summary": [summary_row(draft, lesion) for lesion in draft.lesions],
        "treatments": treatment_rows(draft),
        "lesions": [lesion_page(draft, lesion, scenes, album) for lesion in draft.lesions],
        "appendix": appendix(draft, issue, album) if draft.time_points else None,
    }
    return typeset(content, Path(__file__).with_name("pages") / "report.typ")
