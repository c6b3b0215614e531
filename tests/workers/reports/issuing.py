"""Reports of phantoms, and other tools' readings of them."""

import subprocess
from dataclasses import replace
from datetime import UTC, datetime
from io import BytesIO

import pydicom

from models.files.prediction import Contribution, Prediction
from models.statistics.estimate import Estimate
from workers.reports.formats import sr
from workers.reports.report import Issue

NOW = datetime(2024, 2, 7, 12, 30, tzinfo=UTC)
ISSUE = Issue(NOW, "2.25.12", sr_uid="2.25.11")
NAMES = ["Yamada^Tarou=山田^太郎=やまだ^たろう", "Иванова^Мария", "Παπαδόπουλος^Νίκος", "قباني^نزار", "Müller^Jörg"]

PREDICTION = Prediction(
    event="the lesion will not shrink by 20% at follow-up",
    probability=0.72,
    low=0.55,
    high=0.86,
    perturbations=8,
    contributions=(
        Contribution(
            "delta_mr__original_glcm_Contrast",
            1.4,
            0.91,
            (("mr2__original_glcm_Contrast", 31.5), ("mr1__original_glcm_Contrast", 12.25)),
        ),
        Contribution("dose1__original_firstorder_Mean", -0.6, -0.33, (("dose1__original_firstorder_Mean", 22.0),)),
    ),
    version="0123456789ab",
    validated_auc=Estimate(0.78, 0.66, 0.89),
    synthetic=True,
)


def with_latest(report, label, **fields):
    """The draft with other values in one lesion's latest observation."""
    lesions = [
        replace(one, observations=(*one.observations[:-1], replace(one.observations[-1], **fields)))
        if one.label == label
        else one
        for one in report.lesions
    ]
    return replace(report, lesions=lesions)


def predicted(report):
    report = with_latest(report, "L1", prediction=PREDICTION, prediction_absent=None)
    report = with_latest(report, "L2", prediction=None, prediction_absent="Its voxels are unlike the training data.")
    return replace(report, pins=replace(report.pins, model=PREDICTION.version))


def named(report, name):
    return replace(report, study={**report.study, "PatientName": name})


def sr_of(report, previous=None, review=None):
    return sr.render(report, Issue.of(report, NOW, previous, review))[0]


def read(document):
    return pydicom.dcmread(BytesIO(document.data))


def complaints(document, folder):
    """The errors that dciodvfy finds."""
    path = folder / "object.dcm"
    path.write_bytes(document.data)
    run = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace")
    lines = (run.stdout + run.stderr).splitlines()
    assert lines, "dciodvfy names the IOD that it checked"
    return [line for line in lines if line.startswith("Error")]


def pages(pdf):
    """Each page's text as Poppler reads it, with single spaces."""
    text = subprocess.run(["pdftotext", "-raw", "-", "-"], input=pdf, capture_output=True, check=True).stdout.decode()
    return [" ".join(page.replace("\N{MINUS SIGN}", "-").split()) for page in text.split("\f")[:-1]]
