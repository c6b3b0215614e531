"""Ordinary treatments cause no hold in any dialect, and PULSAR gets its prediction at the adaptation scan."""

import pytest
from pytest import approx

from models.files.card import Card, Range
from models.files.model_file import Logistic, ModelFile, Standardised, Term
from models.pulsar.columns import INTRA, PRE
from models.statistics.estimate import Estimate
from service.phantom.dialects import ECLIPSE, GAMMAPLAN, VENDORS
from tests.support.clinic import column
from tests.support.exports import History, Plan, sums_gy
from tests.support.histories import PROTOCOLS
from tests.support.patients import SHARED_CACHE, codes
from tests.workers.analysis.treatment.body import body_course
from workers.analysis.case import Case
from workers.assessments.interface import InUse
from workers.assessments.pulsar.assessing import with_predictions
from workers.reports.due import due

each_vendor = pytest.mark.parametrize("dialect", VENDORS, ids=lambda dialect: dialect.name)

STAGED = ["pre", "intra", "follow-up"]
ROLES = {"PULSAR 3 + 2": STAGED, "two stages": STAGED, "one staged, one single": STAGED}
ROLES["a new lesion later"] = ["pre", "follow-up", "follow-up"]


def without_plans(history):
    for plan in history.plans:
        plan.has_plan = False
    return history


def true_sums_gy(history, found):
    return {key: approx(history.true_sum_gy(*key), rel=0.03, abs=0.05) for key in found}


@each_vendor
@pytest.mark.parametrize("protocol", ROLES)
def test_an_ordinary_treatment_needs_no_hold(patient, dialect, protocol):
    history = PROTOCOLS[protocol]()
    analysis = patient(history.objects(dialect)).analyse()
    assert (codes(analysis), column(analysis, "role")) == ([], ROLES[protocol])
    assert sums_gy(analysis) == true_sums_gy(history, sums_gy(analysis))


@each_vendor
@pytest.mark.parametrize("protocol", ["PULSAR 3 + 2", "two stages", "1 x 20", "3 x 9", "5 x 6", "a new lesion later"])
def test_nor_does_it_without_plans(patient, dialect, protocol):
    history = without_plans(PROTOCOLS[protocol]())
    analysis = patient(history.objects(dialect)).analyse()
    assert (codes(analysis), column(analysis, "role")) == ([], ROLES.get(protocol, ["pre", "follow-up"]))
    assert sums_gy(analysis) == true_sums_gy(history, sums_gy(analysis))


@each_vendor
def test_an_earlier_prostate_course_is_listed_and_holds_nothing(patient, dialect):
    history = PROTOCOLS["PULSAR 3 + 2"]()
    prostate = body_course(-400, dialect, ["PTV", "Bladder", "Rectum", "Femur_Head_L"], 20, 60)
    analysis = patient(history.objects(dialect), prostate).analyse()
    assert (codes(analysis), column(analysis, "role"), analysis.waits) == ([], STAGED, [])
    assert sums_gy(analysis) == true_sums_gy(history, sums_gy(analysis))
    assert [one.planned_fractions for one in analysis.result.treatments if one.set_aside == "other_site"] == [20]


def volume_model():
    """The log-odds of the event are the volume ratio less one."""
    reading, any_value = Standardised(column=INTRA, per=PRE, mean=1, sd=1), Range.within_factor([0.1, 2], 1)
    unset = dict.fromkeys(("events", "profile", "profile_hash", "paper_auc"))
    about = {"task": "pulsar", "name": "ratio", "mode": "validated", "event": "it grows", "lesions": 1, "patients": 1}
    empty = {"limits": (), "categories": {}, "training_patients": (), "settings": {}, "versions": {}}
    checks = {"validated_auc": Estimate(0.7, 0.6, 0.8), "ranges": {reading.label: any_value}}
    card = Card(released=True, synthetic=False, **about, **checks, **empty, **unset)
    output = Logistic(intercept=0, replicates=((1, 0),) * 20)
    return ModelFile(format_version=1, card=card, terms=(Term(name="ratio", weight=1, reading=reading),), output=output)


EXPORTS = {
    "three pulses": lambda: [Plan(0, 3, 6)],
    "all five pulses": lambda: [Plan(0, 5, 6)],
    "a plan for each pulse": lambda: [Plan(0, 1, 6, label=f"Pulse {n}") for n in range(3)],
    "three pulses and the next two": lambda: [Plan(0, 3, 6), Plan(30, 2, 6)],
    "five pulses and the next two": lambda: [Plan(0, 5, 6), Plan(30, 2, 6)],
    "five pulses twice": lambda: [Plan(0, 5, 6), Plan(30, 5, 6)],
    "five pulses, three recorded": lambda: [Plan(0, 5, 6, recorded=(1, 2, 3))],
    "no dose": list,
}


@pytest.mark.parametrize("dialect", [GAMMAPLAN, ECLIPSE], ids=lambda dialect: dialect.name)
@pytest.mark.parametrize("has_plans", [True, False])
@pytest.mark.parametrize("export", EXPORTS)
def test_the_adaptation_report_has_its_prediction_on_default_settings(patient, export, has_plans, dialect):
    history, model = History([0, 30], EXPORTS[export]()), volume_model()
    analysis = patient((history if has_plans else without_plans(history)).objects(dialect)).analyse()
    current = with_predictions(Case("P", "", []), analysis, InUse(model), SHARED_CACHE).reports
    found = [lesion.observations[1].prediction for lesion in list(due(current, {}))[1].lesions]
    assert [one and one.probability for one in found] == [approx(1 / (1 + 2.71828**0.35), abs=0.01)] * 2
