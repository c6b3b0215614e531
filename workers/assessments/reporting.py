"""An assessment's findings as reports."""

from functools import partial

from workers.analysis.case import Case, IssuedReport, Pins
from workers.analysis.decisions import Decisions
from workers.analysis.pipeline import Analysis
from workers.assessments.interface import Assessed, Assessment
from workers.reports.adaptation import adaptation_reports
from workers.reports.due import Current, Reportable
from workers.reports.report import WITHDRAWN
from workers.reports.statement import StatementReport


def reports_of(
    assessment: Assessment, case: Case, analysis: Analysis, found: Assessed | None
) -> Current[StatementReport]:
    """An assessment's reports as they would be now. None is withdrawn while its visit is held or an object awaited."""
    report = partial(StatementReport, kind=assessment.name, first_series_number=assessment.first_series_number)
    measured = {point.key for point in analysis.result.time_points}
    lost = [(key, one) for key, one in case.reports.items() if key not in measured and one.fingerprint != WITHDRAWN]
    is_held = any(not adaptation_reports(case, analysis).withdrawal(*one) for one in lost)
    reportable = {}
    for one in found.subjects if found and not is_held else ():
        reissue = Decisions(case.decisions).last_reissue({instance.header.series_uid for instance in one.evidence})
        own, pins = f"{one.inputs}/{reissue}", Pins(case.rules, reissue, one.model)
        filed = partial(report, key=one.key, fingerprint=own, pins=pins, study=one.study, evidence=one.evidence)
        write = partial(filed, own_inputs=one.evidence, statement=one.statement, illustrations=one.illustrations)
        reportable[one.key] = Reportable(own, write)

    def withdrawal(key: str, issued: IssuedReport) -> StatementReport | None:
        pins = Pins(issued.pins.rules, issued.pins.decision)
        return (
            None if is_held or analysis.waits else report(key=key, fingerprint=WITHDRAWN, pins=pins, study=issued.study)
        )

    return Current(reportable, withdrawal)
