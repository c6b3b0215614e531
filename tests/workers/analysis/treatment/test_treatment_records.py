"""Treatment records say how many fractions were delivered."""

from datetime import UTC, datetime, time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from service.phantom import encoding
from tests.support.clinic import (
    A,
    at,
    changed,
    column,
    contoured,
    day,
    dosed,
    drawn,
    mean_gy,
    means_gy,
    planned,
    treated,
    visit,
)
from tests.support.patients import Patient, codes
from workers.dicom.writing import item


def records(plan, *sessions):
    """A session is a fraction's number, or that and how its beam ended."""
    sessions = [one if isinstance(one, tuple) else (one, "NORMAL") for one in sessions]
    return [
        encoding.treatment_record(visit(0).study, plan, number, day(n), status)
        for n, (number, status) in enumerate(sessions, 1)
    ]


def found(analysis):
    entry = analysis.result.treatments[0]
    return codes(analysis), entry.basis, entry.delivered_fractions


def test_records_of_three_of_five_pulses_need_no_hold_when_the_next_plan_takes_over(patient):
    first = treated(0, 5)
    analysis = patient(first, records(first[-2], 1, 2, 3), treated(30, 2)).analyse()
    assert (found(analysis), means_gy(analysis)[0]) == (([], "recorded", 3), approx(mean_gy(18), rel=0.03))
    assert analysis.result.treatments[0].summary == "18 Gy in 3 of 5 fractions, as recorded"


@settings(max_examples=12)
@given(st.permutations([1, 1, 2, (2, "MACHINE"), 3, (3, "OPERATOR"), 3]), st.booleans())
def test_repeated_records_and_continued_beams_count_each_fraction_once(tmp_path_factory, sessions, has_plan):
    *objects, plan, dose = treated(0, 3)
    person = Patient(tmp_path_factory.mktemp("p"), [*objects, *[plan] * has_plan, dose, *records(plan, *sessions)])
    assert found(person.analyse()) == ([], "recorded", 3)


@pytest.mark.parametrize("sessions", [(1, 2), (1, 2, (3, "MACHINE")), (1, 3), ((1, "OPERATOR"),)])
def test_too_few_completed_fractions_are_asked_about_and_a_decision_settles_them(patient, sessions):
    objects = treated(0, 3)
    person = patient(objects, records(objects[-2], *sessions))
    assert (found(person.analyse()), means_gy(person.analyse())) == ((["treatment"], "in_doubt", None), [None] * 2)
    analysis = person.decide("fractions", plan=objects[-2].SOPInstanceUID, delivered=2).analyse()
    assert (found(analysis), means_gy(analysis)[0]) == (([], "confirmed", 2), approx(mean_gy(12), rel=0.03))


def test_a_treatment_that_may_still_be_going_on_counts_what_is_recorded_so_far(patient):
    objects = treated(0, 3)
    person = patient(objects, records(objects[-2], 1, 2))
    person.now = datetime.combine(day(5), time(), UTC)
    analysis = person.analyse()
    assert (found(analysis), analysis.deadline.date()) == (([], "recorded", 2), day(2 + 45))
    person.now = analysis.deadline
    assert found(person.analyse()) == (["treatment"], "in_doubt", None)


@pytest.mark.parametrize("sessions", [(1, (2, "MACHINE"), 3), ((1, "MACHINE"), 2)])
def test_a_fraction_that_was_left_unfinished_is_asked_about_at_once(patient, sessions):
    objects = treated(0, 3)
    person = patient(objects, records(objects[-2], *sessions))
    person.now = datetime.combine(day(5), time(), UTC)
    assert found(person.analyse()) == (["treatment"], "in_doubt", None)


def test_a_record_a_day_revises_the_report_once_when_the_last_has_come(patient):
    objects = treated(0, 5)
    person, revisions = patient(objects), []
    person.now = datetime.combine(day(0), time(), UTC)
    for arrived in ([], *([one] for one in records(objects[-2], 1, 2, 3, 4, 5))):
        revisions += [one.treatments[0].summary for one in person.add(arrived).wait(86400).analyse().reports]
    assert revisions == ["30 Gy in 5 fractions, as planned", "30 Gy in 5 fractions, as recorded"]


def test_a_later_plan_takes_over_only_if_it_treats_every_lesion(patient):
    first, plan = treated(0, 5), planned(30, drawn(30), 2, {1: 12})
    later = [*contoured(30), plan, dosed(30, plan, [(at(30, A)[0], 12)])]
    assert found(patient(first, records(first[-2], 1), later).analyse()) == (["treatment"], "in_doubt", None)


def test_records_that_name_another_copy_of_the_plan_do_not_displace_it(patient):
    objects = treated(0, 3)
    person = patient(objects, records(changed(objects[-2], SOPInstanceUID="2.25.5"), 1, 2, 3))
    (hold,) = person.analyse().result.holds
    analysis = person.choose(hold.choices[0]).analyse()
    assert (codes(analysis), column(analysis, "cumulative")[0].mean_gy) == ([], approx(mean_gy(18), rel=0.03))


def test_fractions_may_be_numbered_on_from_the_first_plan(patient):
    first, second = treated(0, 5), treated(30, 5)
    (hold,) = patient(first, second, records(first[-2], 1, 2, 3), records(second[-2], 4, 5)).analyse().result.holds
    assert hold.choices[0].decision["delivered"] == ["2 of 5"]


def test_a_fraction_is_complete_only_with_every_treatment_beam(patient):
    *objects, plan, dose = treated(0, 1, pulse_gy=20)
    uses = {1: "TREATMENT", 2: "TREATMENT", 3: "SETUP", 4: ""}
    plan.BeamSequence = [item(BeamNumber=number, TreatmentDeliveryType=use) for number, use in uses.items()]
    plan.FractionGroupSequence[0].ReferencedBeamSequence = [
        item(ReferencedBeamNumber=n, BeamMeterset=100 * (n < 4)) for n in uses
    ]
    first, second = records(plan, 1, 1)
    second.TreatmentSessionBeamSequence[0].ReferencedBeamNumber = 2
    person = patient(objects, [plan, dose, first])
    assert found(person.analyse()) == (["treatment"], "in_doubt", None)
    assert found(person.add([second]).analyse()) == ([], "recorded", 1)


def test_ion_records_are_read_and_fractions_without_numbers_are_told_by_their_dates(patient):
    objects = treated(0, 3)
    ion = [changed(one, SOPClassUID="1.2.840.10008.5.1.4.1.1.481.9") for one in records(objects[-2], 0, 0, 0)]
    for one in ion:
        one.TreatmentSessionIonBeamSequence = one.pop("TreatmentSessionBeamSequence").value
    assert found(patient(objects, ion).analyse()) == ([], "recorded", 3)
