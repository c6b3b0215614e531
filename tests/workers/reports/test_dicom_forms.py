import subprocess
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from tests.workers.reports.issuing import ISSUE, NAMES, NOW, complaints, named, pages, read
from workers.dicom.header import read_header
from workers.reports.formats import sc
from workers.reports.formats.pdf import encapsulated, pdf_of
from workers.reports.report import Review


@pytest.fixture(scope="module")
def pdf(report, analysis):
    return pdf_of(report, ISSUE)


def test_every_form_is_valid_in_the_study_of_the_mr_and_known_as_ours(report, pdf, visits, tmp_path):
    report = named(report, NAMES[0])
    for document in [encapsulated(report, pdf, ISSUE), *sc.render(report, ISSUE)]:
        assert complaints(document, tmp_path) == []
        dataset, mr = read(document), visits[1].images[0]
        assert (dataset.StudyInstanceUID, dataset.StudyDate) == (mr.StudyInstanceUID, mr.StudyDate)
        assert dataset.PatientName == NAMES[0]
        assert dataset.SeriesInstanceUID == document.series_uid != ISSUE.sr_series_uid
        (tmp_path / "ours.dcm").write_bytes(document.data)
        assert read_header(tmp_path / "ours.dcm").is_ours


@pytest.mark.parametrize("padding", [b"", b"\n"])
def test_dcmtk_gets_the_same_pdf_back(report, pdf, padding, tmp_path):
    document = encapsulated(report, pdf + padding, ISSUE)
    (tmp_path / "in.dcm").write_bytes(document.data)
    subprocess.run(["dcm2pdf", tmp_path / "in.dcm", tmp_path / "out.pdf"], check=True)
    dataset = read(document)
    assert dataset.Modality == "DOC"
    assert dataset.EncapsulatedDocument[: dataset.EncapsulatedDocumentLength] == pdf + padding
    assert pages((tmp_path / "out.pdf").read_bytes()) == pages(pdf)


def test_revisions_of_the_pdf_share_a_series(report, pdf):
    later = replace(ISSUE, sr_uid="2.25.13", review=Review("Okafor", NOW))
    other = replace(ISSUE, sr_series_uid="2.25.14")
    first, second, unrelated = (encapsulated(report, pdf, issue) for issue in (ISSUE, later, other))
    assert first.series_uid == second.series_uid != unrelated.series_uid
    assert first.sop_uid != second.sop_uid
    assert [read(one).VerificationFlag for one in (first, second)] == ["UNVERIFIED", "VERIFIED"]


def test_a_secondary_capture_is_the_page_as_poppler_draws_it(report, pdf):
    documents = sc.render(report, ISSUE)
    assert [read(one).InstanceNumber for one in documents] == list(range(1, len(pages(pdf)) + 1))

    png = subprocess.check_output(["pdftoppm", "-png", "-r", "150", "-f", "2", "-l", "2", "-"], input=pdf)
    theirs, ours = np.asarray(Image.open(BytesIO(png))).astype(float), read(documents[1]).pixel_array.astype(float)
    assert ours.shape == theirs.shape
    for form in (lambda rgb: rgb[..., 1], lambda rgb: rgb[..., 0] - rgb[..., 2]):
        assert np.corrcoef(*(ndimage.uniform_filter(form(rgb), 9).ravel() for rgb in (ours, theirs)))[0, 1] > 0.9


def test_a_withdrawal_is_valid_in_both_forms(withdrawal, tmp_path):
    analysis = withdrawal[1]
    (report,) = analysis.reports
    pdf = pdf_of(report, ISSUE)
    documents = [encapsulated(report, pdf, ISSUE), *sc.render(report, ISSUE)]
    assert [complaints(document, tmp_path) for document in documents] == [[], []]
