"""Which of an assessment's reports are due."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from workers.analysis.cache import ALGORITHM_VERSION
from workers.analysis.case import Case, IssuedReport, Pins
from workers.analysis.core import Analysis
from workers.analysis.decisions import Decisions
from workers.analysis.drafts import WITHDRAWN
from workers.assessments.statement import Assessment, Kind, Subject
from workers.reports.documents import Cover


@dataclass(frozen=True)
class Notice:
    """A report to issue. With no subject, it only withdraws its predecessor."""

    key: str
    fingerprint: str
    pins: Pins
    cover: Cover
    subject: Subject | None


def series_of(subject: Subject) -> list[str]:
    return sorted({instance.header.series_uid for instance in subject.evidence})


def notice_of(kind: Kind, case: Case, subject: Subject, issued: IssuedReport | None) -> Notice:
    pins = Pins(case.rules, Decisions(case.decisions).last_reissue(series_of(subject)), subject.model)
    cover = Cover(kind, subject.statement.title, subject.study, issued, subject.evidence)
    return Notice(subject.key, f"{subject.inputs}/{pins.decision}", pins, cover, subject)


def due(
    kind: Kind, case: Case, analysis: Analysis, assessment: Assessment | None, issued: Mapping[str, IssuedReport]
) -> Iterator[Notice]:
    """Reports stand while a visit that was reported is back on hold. None is withdrawn while an object is awaited."""
    measured = {point.key for point in analysis.result.time_points} | {draft.time_point for draft in analysis.drafts}
    if any(key not in measured and report.fingerprint != WITHDRAWN for key, report in case.reports.items()):
        return
    subjects = {subject.key: subject for subject in assessment.subjects} if assessment else {}
    for key, subject in subjects.items():
        notice = notice_of(kind, case, subject, issued.get(key))
        if key not in issued or issued[key].fingerprint != notice.fingerprint:
            yield notice
    for key, last in issued.items():
        if not analysis.waits and key not in subjects and last.fingerprint != WITHDRAWN:
            cover = Cover(kind, f"{kind.capitalize()} report withdrawn", last.study, last, ())
            yield Notice(key, WITHDRAWN, replace(last.pins, model=None, algorithm=ALGORITHM_VERSION), cover, None)
