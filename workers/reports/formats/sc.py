"""The PDF report's pages as images, for a viewer that cannot open a PDF."""

import threading

import pypdfium2  # type: ignore[import-untyped]
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid

from workers.dicom.writing import item
from workers.reports.formats.documents import Document, document, series
from workers.reports.formats.pdf import pdf_of
from workers.reports.report import Issue, Report

SOP_CLASS = SecondaryCaptureImageStorage
DOTS_PER_INCH = 150

_PDFIUM = threading.Lock()
"""PDFium must not be called from two threads at once, even for different documents."""


def render(report: Report, issue: Issue) -> list[Document]:
    """An image of each page. Each issue has its own series, or a viewer would shuffle old pages among the new."""
    series_uid = generate_uid(entropy_srcs=[issue.sr_uid, "pages", "reviewed" if issue.review else "unverified"])
    documents, pdf = [], pdf_of(report, issue)
    with _PDFIUM, pypdfium2.PdfDocument(pdf) as pages:
        for number, page in enumerate(pages, 1):
            bitmap = page.render(scale=DOTS_PER_INCH / 72)
            image = bitmap.to_pil().convert("RGB")
            bitmap.close()
            own = item(
                SOPClassUID=SOP_CLASS,
                Modality="OT",
                SeriesInstanceUID=series_uid,
                **series(report, 100 + report.revision, f"report pages, revision {report.revision}"),
                BodyPartExamined="BRAIN",
                InstanceNumber=number,
                ImageType=["DERIVED", "SECONDARY"],
                ConversionType="SYN",
                PatientOrientation="",
                BurnedInAnnotation="YES",
                Rows=image.height,
                Columns=image.width,
                SamplesPerPixel=3,
                PhotometricInterpretation="RGB",
                PlanarConfiguration=0,
                BitsAllocated=8,
                BitsStored=8,
                HighBit=7,
                PixelRepresentation=0,
            )
            own.add_new("PixelData", "OB", image.tobytes())
            documents.append(document(report, issue.at, own))
    return documents
