"""The reports of the necrosis and bevacizumab assessments, whatever they say."""

from dataclasses import replace
from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.clinic import changed
from tests.support.patients import Patient, codes
from tests.support.sites import content, words
from tests.workers.reports.issuing import ISSUE, complaints, pages, read, sr_of
from workers.analysis.case import Case, IssuedReport
from workers.analysis.decisions import Recorded, Reissue
from workers.analysis.pipeline import analyse
from workers.assessments import ASSESSMENTS
from workers.assessments.interface import Assessed, Subject
from workers.assessments.reporting import reports_of
from workers.pictures.picture import Picture
from workers.reports.content import CC, private
from workers.reports.due import due
from workers.reports.formats.pdf import encapsulated, pdf_of
from workers.reports.statement import Group, Headline, Illustration, Statement, Value
from workers.tasks.cases import PINS
from workers.tasks.issuing import as_issued

NECROSIS = ASSESSMENTS["necrosis"]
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
def subject(report):
    pictures = [Illustration("Slices", [PICTURE] * 5), Illustration("Overlay", PICTURE.png())]
    return Subject("key", "inputs", "model", report.study, report.evidence, said(31.5), lambda: pictures)


def reports_due(subjects, after=None, case=CASE, waits=()):
    issued = {}
    if after:
        issued[after.key] = IssuedReport(after.fingerprint, 1, "2.25.1", "2.25.2", after.study, after.pins)
    return list(due(reports_of(NECROSIS, case, replace(NOTHING, waits=waits), Assessed({}, subjects)), issued))


def test_the_sr_and_the_pdf_are_valid_and_say_the_same(subject, tmp_path):
    (report,) = reports_due([subject])
    sr, pdf = sr_of(report), pdf_of(report, ISSUE)
    assert complaints(sr, tmp_path) == complaints(encapsulated(report, pdf, ISSUE), tmp_path) == []
    assert [item.MeasuredValueSequence[0].NumericValue for item in content(read(sr), "VENTRICLES")] == [31.5]
    for text in (words(read(sr)), " ".join(pages(pdf))):
        assert all(part in text for part in ("62%", "#strong[frontal]", "From the atlas", "A limit."))
    assert "Ventricular volume 31.5 cm³" in pages(pdf)[0]


def test_a_report_is_issued_again_only_for_new_inputs_or_on_request(subject):
    (first,) = reports_due([subject])
    assert reports_due([replace(subject, model="another", statement=said(40))], first) == []
    asking = Recorded(7, Reissue(series=subject.evidence[0].header.series_uid), "who", "why")
    assert [one.pins.decision for one in reports_due([subject], first, replace(CASE, decisions=[asking]))] == [7]

    (second,) = reports_due([replace(subject, inputs="others", statement=said(40))], first)
    sr = read(sr_of(second, first.content))
    assert (sr.InstanceNumber, sr.SeriesInstanceUID) == (2, "2.25.2")
    for text in (words(sr), pages(pdf_of(second, replace(ISSUE, previous=first.content)))[0]):
        assert "Factors, Ventricular volume: 31.5 cm³, now 40 cm³." in text


def test_a_report_that_lost_its_subject_is_withdrawn_once_nothing_is_awaited(subject, tmp_path):
    (first,) = reports_due([subject])
    assert reports_due([], first, waits=["A dose."]) == []
    (withdrawal,) = reports_due([], first)
    assert complaints(sr_of(withdrawal, first.content), tmp_path) == []
    assert "Do not use the earlier report" in pages(pdf_of(withdrawal, replace(ISSUE, previous=first.content)))[0]
    assert reports_due([], withdrawal) == []


def test_a_report_stands_while_its_visit_is_back_on_hold(subject, visits, tmp_path):
    patient = Patient(tmp_path, visits[0].objects)
    patient.analyse()
    held = patient.add([changed(visits[0].structures, StructureSetLabel="Corrected")]).analyse()
    assert codes(held) == ["conflicting_versions"]
    assert list(due(reports_of(NECROSIS, replace(CASE, reports=patient.reports), held, None), patient.reports)) == []


def test_a_review_never_passes_old_words_off_as_those_of_new_inputs(subject):
    (first,) = reports_due([subject])
    issued = IssuedReport(first.fingerprint, 1, "2.25.1", "2.25.2", subject.study, PINS.dump_python(first.pins))
    row = SimpleNamespace(**vars(issued), time_point=subject.key)
    for inputs, expected in ((subject.inputs, subject.statement), ("others", None)):
        current = reports_of(
            NECROSIS, CASE, NOTHING, Assessed({}, [replace(subject, inputs=inputs, statement=said(40))])
        )
        report = as_issued(current, row, first.content)
        assert (report and report.statement) == expected
