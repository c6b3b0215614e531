"""A report as an Encapsulated PDF. The modules here give its parts as plain data, which Typst templates lay out."""

from weakref import WeakKeyDictionary

from pydicom.uid import ComprehensiveSRStorage, EncapsulatedPDFStorage, generate_uid

from workers.dicom.writing import item
from workers.reports.adaptation import AdaptationReport
from workers.reports.content import REPORT
from workers.reports.encoded import put
from workers.reports.formats.documents import Document, document, series
from workers.reports.formats.pdf.adaptation import adaptation_pdf
from workers.reports.formats.pdf.statement import statement_pdf
from workers.reports.report import Issue, Report
from workers.reports.statement import StatementReport

SOP_CLASS = EncapsulatedPDFStorage

_TYPESET: WeakKeyDictionary[Report, dict[Issue, bytes]] = WeakKeyDictionary()


def pdf_of(report: Report, issue: Issue) -> bytes:
    """The plain PDF. An issue is typeset once, however many formats show it."""
    if issue not in (typeset := _TYPESET.setdefault(report, {})):
        assert isinstance(report, AdaptationReport | StatementReport)
        typeset[issue] = (
            adaptation_pdf(report, issue) if isinstance(report, AdaptationReport) else statement_pdf(report, issue)
        )
    return typeset[issue]


def render(report: Report, issue: Issue) -> list[Document]:
    """The report as one Encapsulated PDF object."""
    return [encapsulated(report, pdf_of(report, issue), issue)]


def encapsulated(report: Report, pdf: bytes, issue: Issue) -> Document:
    """Wrap a PDF as a DICOM object. Revisions of one report share a series, as those of its SR do."""
    own = item(
        SOPClassUID=SOP_CLASS,
        Modality="DOC",
        SeriesInstanceUID=generate_uid(entropy_srcs=[issue.sr_series_uid, "pdf"]),
        **series(report, 2, "report"),
        InstanceNumber=report.revision,
        ConversionType="WSD",
        AcquisitionDateTime="",
        BurnedInAnnotation="YES",
        DocumentTitle=f"{report.title}, revision {report.revision}",
        VerificationFlag="VERIFIED" if issue.review else "UNVERIFIED",
        SourceInstanceSequence=[
            item(ReferencedSOPClassUID=ComprehensiveSRStorage, ReferencedSOPInstanceUID=issue.sr_uid)
        ],
        MIMETypeOfEncapsulatedDocument="application/pdf",
        EncapsulatedDocument=pdf + b"\0" * (len(pdf) % 2),
        EncapsulatedDocumentLength=len(pdf),
    )
    put(own, "ConceptNameCodeSequence", REPORT.sequence())
    return document(report, issue.at, own)
