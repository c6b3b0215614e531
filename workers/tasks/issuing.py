"""Turning drafts into issued reports, and issued reports back into drafts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from store import outbox
from store.database import Record, Transaction
from store.home import Home
from store.settings import Format
from workers.analysis.cache import Cache
from workers.analysis.case import Case
from workers.analysis.core import Analysis, analyse
from workers.analysis.drafts import Draft
from workers.analysis.result import FORMAT, Result
from workers.reports.documents import Cover, Document
from workers.reports.encapsulated_pdf import encapsulated_pdf
from workers.reports.issue import Issue, Review
from workers.reports.secondary_capture import secondary_capture
from workers.tasks.cases import PINS, issued_report


@dataclass(frozen=True)
class Signed:
    """A report whose documents are in the archive: a SOP Instance UID and a digest for each page of each format."""

    report: outbox.Report
    documents: Mapping[Format, list[tuple[str, str]]]


def archived(home: Home, documents: Iterable[Document]) -> list[tuple[str, str]]:
    return [(document.sop_uid, home.archive.put([document.data])) for document in documents]


def printed(home: Home, cover: Cover, pdf: bytes, issue: Issue) -> dict[Format, list[tuple[str, str]]]:
    """A PDF in the archive, with its pages as images if some destination takes those."""
    wants_pages = any("sc" in destination.formats for destination in home.settings.destinations)
    return {
        "pdf": archived(home, [encapsulated_pdf(cover, pdf, issue)]),
        "sc": archived(home, secondary_capture(cover, pdf, issue)) if wants_pages else [],
    }


def commit(tx: Transaction, home: Home, patient: int, signed: Signed) -> None:
    number = outbox.issue(tx, patient, signed.report)
    for format_name, pages in signed.documents.items():
        outbox.add_documents(tx, number, format_name, pages)
    outbox.post(tx, number, home.settings.destinations)


def sign(home: Home, case: Case, draft: Draft, sr: Document, *, for_sending: bool, review: Review | None) -> Signed:
    content = Result(
        case.patient_id, case.issuer, (), tuple(draft.time_points), tuple(draft.lesions), tuple(draft.treatments)
    )
    report = outbox.Report(
        kind="adaptation",
        time_point=draft.time_point,
        revision=draft.revision,
        fingerprint=draft.fingerprint,
        sop_uid=sr.sop_uid,
        series_uid=sr.series_uid,
        study=draft.study,
        pins=PINS.dump_python(draft.pins, mode="json"),
        content={**content.to_json(), "format": FORMAT, "remarks": list(draft.remarks)},
        for_sending=for_sending,
        reviewed_by=review.reviewer if review else None,
        reviewed_at=review.at if review else None,
    )
    return Signed(report, {"sr": archived(home, [sr])})


def redraft(case: Case, cache: Cache, row: Record) -> tuple[Draft, Analysis] | None:
    """A draft that would supersede an issued report and says exactly what it said; None if its inputs have changed.

    The analysis gives the contours and pictures. Every number comes from the stored report.
    """
    latest = case.reports[row.time_point]
    analysis = analyse(replace(case, reports={**case.reports, row.time_point: replace(latest, fingerprint="")}), cache)
    for draft in analysis.drafts:
        if (draft.time_point, draft.fingerprint) == (row.time_point, row.fingerprint):
            content: dict[str, Any] = row.content
            said = Result.from_json(content)
            if any(one.key not in draft.scans for one in said.time_points):
                return None
            stored = replace(draft, time_points=said.time_points, lesions=said.lesions, treatments=said.treatments)
            return replace(stored, remarks=content["remarks"], pins=issued_report(row).pins, study=row.study), analysis
    return None
