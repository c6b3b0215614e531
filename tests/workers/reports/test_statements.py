"""The reports of the necrosis and bevacizumab assessments, whatever they say."""

from dataclasses import replace
from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest

from tests.system.sites import content, words
from tests.workers.analysis.clinic import changed
from tests.workers.patients import Patient, codes
from tests.workers.reports.issuing import ISSUE, NOW, complaints, pages, read
from workers.analysis.case import Case, IssuedReport
from workers.analysis.core import analyse
from workers.analysis.decisions import Recorded, Reissue
from workers.assessments.interface import Assessed, Subject
from workers.assessments.notices import due
from workers.pictures.picture import Picture
from workers.reports.content import CC, private
from workers.reports.formats.pdf.__init__ import encapsulated_pdf
from workers.reports.formats.sr.statement import statement_pdf, statement_sr
from workers.reports.statement import Group, Headline, Illustration, Statement, Value
from workers.tasks.assessing import _reviewed
from workers.tasks.cases import PINS

CASE = Case("P", "", [])
NOTHING = analyse(CASE)
PICTURE = Picture(np.arange(64 * 64).reshape(64, 64).astype(np.uint8))


def said(volume_cc):
    values = (
        Value(private("VENTRICLES", "Ventricular volume"), f"{volume_cc} cm³", volume_cc, CC, "From the atlas"),
        Value(private("LOBE", "Lobe"), "#strong[frontal]"),
    )
    headline = Headline("L1", "62%", "probability of responding.", (0.48, 0.62, 0.75))
    return Statement("Necrosis risk", date(2024, 2, 7), (headline,), (Group("Factors", values),), remarks=("A limit.",))


@pytest.fixture
def subject(draft):
    pictures = [Illustration("Slices", [PICTURE] * 5), Illustration("Overlay", PICTURE.png())]
    return Subject("key", "inputs", "model", draft.study, draft.evidence, said(31.5), lambda: pictures)


def notices(subjects, after=None, case=CASE, waits=()):
    issued = {}
    if after:
        issued[after.key] = IssuedReport(after.fingerprint, 1, "2.25.1", "2.25.2", after.cover.study, after.pins)
    return list(due("necrosis", case, replace(NOTHING, waits=waits), Assessed({}, subjects), issued))


def test_the_sr_and_the_pdf_are_valid_and_say_the_same(subject, tmp_path):
    (notice,) = notices([subject])
    sr, pdf = statement_sr(notice, NOW, None, None), statement_pdf(notice, ISSUE, None)
    assert complaints(sr, tmp_path) == complaints(encapsulated_pdf(notice.cover, pdf, ISSUE), tmp_path) == []
    assert [item.MeasuredValueSequence[0].NumericValue for item in content(read(sr), "VENTRICLES")] == [31.5]
    for text in (words(read(sr)), " ".join(pages(pdf))):
        assert all(part in text for part in ("62%", "#strong[frontal]", "From the atlas", "A limit."))
    assert "Ventricular volume 31.5 cm³" in pages(pdf)[0]


def test_a_report_is_issued_again_only_for_new_inputs_or_on_request(subject):
    (first,) = notices([subject])
    assert notices([replace(subject, model="another", statement=said(40))], first) == []
    asking = Recorded(7, Reissue(series=subject.evidence[0].header.series_uid), "who", "why")
    assert [one.pins.decision for one in notices([subject], first, replace(CASE, decisions=[asking]))] == [7]

    (second,) = notices([replace(subject, inputs="others", statement=said(40))], first)
    sr = read(statement_sr(second, NOW, subject.statement, None))
    assert (sr.InstanceNumber, sr.SeriesInstanceUID) == (2, "2.25.2")
    for text in (words(sr), pages(statement_pdf(second, ISSUE, subject.statement))[0]):
        assert "Factors, Ventricular volume: 31.5 cm³, now 40 cm³." in text


def test_a_report_that_lost_its_subject_is_withdrawn_once_nothing_is_awaited(subject, tmp_path):
    (first,) = notices([subject])
    assert notices([], first, waits=["A dose."]) == []
    (withdrawal,) = notices([], first)
    assert complaints(statement_sr(withdrawal, NOW, subject.statement, None), tmp_path) == []
    assert "Do not use the earlier report" in pages(statement_pdf(withdrawal, ISSUE, subject.statement))[0]
    assert notices([], withdrawal) == []


def test_a_report_stands_while_its_visit_is_back_on_hold(subject, visits, tmp_path):
    patient = Patient(tmp_path, visits[0].objects)
    patient.analyse()
    held = patient.add([changed(visits[0].structures, StructureSetLabel="Corrected")]).analyse()
    assert codes(held) == ["conflicting_versions"]
    assert list(due("necrosis", replace(CASE, reports=patient.reports), held, None, patient.reports)) == []


def test_a_review_never_passes_old_words_off_as_those_of_new_inputs(subject):
    (first,) = notices([subject])
    row = SimpleNamespace(
        **vars(IssuedReport(first.fingerprint, 1, "2.25.1", "2.25.2", subject.study, PINS.dump_python(first.pins))),
        content={"statement": subject.statement},
        reviewer="who",
        review_at=NOW,
    )
    site = SimpleNamespace(latest={subject.key: row}, taken=SimpleNamespace(case=CASE))
    for inputs, count in ((subject.inputs, 1), ("others", 0)):
        assert len([*_reviewed("necrosis", site, Assessed({}, [replace(subject, inputs=inputs)]))]) == count
