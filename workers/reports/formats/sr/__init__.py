"""A report as a Comprehensive SR."""

from pydicom.uid import ComprehensiveSRStorage

from workers.reports.adaptation import AdaptationReport
from workers.reports.formats.documents import Document
from workers.reports.formats.sr.adaptation import adaptation_sr
from workers.reports.formats.sr.statement import statement_sr
from workers.reports.report import Issue, Report
from workers.reports.statement import StatementReport

SOP_CLASS = ComprehensiveSRStorage


def render(report: Report, issue: Issue) -> list[Document]:
    assert isinstance(report, AdaptationReport | StatementReport)
    return [adaptation_sr(report, issue) if isinstance(report, AdaptationReport) else statement_sr(report, issue)]
