"""Every choice that a hold offers resolves it."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from tests.support.clinic import (
    A,
    B,
    C,
    at,
    ball,
    carried,
    column,
    contoured,
    dosed,
    drawn,
    mean_gy,
    means_gy,
    named,
    planned,
    revisions_due,
    treated,
    visit,
    widened,
    with_rois,
)
from tests.support.patients import codes, ref

NEAR_MISS = ball("GTV1", (0, 0, 0.3), 4), ball("GTV1", (7.5, 0, 0.3), 3.5)


def one_plan(targets, **attributes):
    plan = planned(0, drawn(0), 3, {1: 18, 2: 18})
    return [*contoured(0), plan, dosed(0, plan, targets, **attributes)]


def second_plan(on_day):
    plan = planned(0, drawn(0), 2, {1: 12, 2: 12}, "Second", on_day)
    return [*treated(0, 3), plan, dosed(0, plan, [(A, 12), (B, 12)])]


def two_doses():
    objects = treated(0, 3)
    return [*objects, dosed(0, objects[-2], [(A, 21), (B, 21)], label="again")]


def broken():
    objects = treated(0, 3)
    objects[-3].ROIContourSequence[0].ContourSequence[2].ContourGeometricType = "OPEN_PLANAR"
    return objects


def copied():
    rois = [("GTV1", carried(A, 0, 30)), ("GTV3", carried(C, 0, 30))]
    return [*contoured(0), *visit(30).images, with_rois(30, rois)]


def outside():
    tall = replace(visit(0), field_mm=(140, 140, 120)).grid
    rois = [(one.name, one.contours(tall, np.eye(4))) for one in (ball("GTV1", (0, 0, 34.3), 8), B)]
    return [*visit(0).images, with_rois(0, rois)]


CASES = {
    "poor_registration": lambda: [*contoured(0), *visit(30, head=5).objects],
    "no_lesions": lambda: contoured(0, [named(B, "Lt Frontal")]),
    "uncertain_roi": lambda: contoured(0, [A, named(B, "Lt Frontal")]),
    "bad_contours": broken,
    "outside_image": outside,
    "rival_outlines": lambda: contoured(0, [A, named(A.scaled(1.3), "GTV1 Dr B")]),
    "copied_contour": copied,
    "late_contours": lambda: [*contoured(0), *contoured(30), drawn(0, [A.scaled(1.3)], "Late", on_day=31)],
    "margin_changed": lambda: [*contoured(0), *contoured(30, [widened(A, "PTV1", 1), *at(30, B)])],
    "possible_cavity": lambda: contoured(0, [named(A, "Cavity"), B]),
    "ambiguous_match": lambda: [*contoured(0, NEAR_MISS[:1]), *contoured(30, NEAR_MISS[1:])],
    "conflicting_doses": two_doses,
    "treatment": lambda: second_plan(14),
    "treatment with no dose": lambda: second_plan(14)[:-1],
    "dose_misses_target": lambda: one_plan([(A, 18)]),
    "dose_misses_target everywhere": lambda: one_plan([(A, 0.01)]),
    "per_fraction_dose": lambda: one_plan([(A, 6), (B, 6)]),
    "effective_dose": lambda: one_plan([(A, 18), (B, 18)], DoseType="EFFECTIVE"),
    "dose_off_prescription": lambda: one_plan([(A, 180), (B, 180)]),
}


def resolved(person, choice):
    """The analysis under one choice alone. A study that is moved leaves the patient, as one that is ignored does."""
    person.decisions.clear()
    if choice.decision["kind"] == "move_study":
        return person.decide("ignore", uid=choice.decision["study"]).analyse(commit=False)
    return person.choose(choice).analyse(commit=False)


@pytest.mark.parametrize("case", CASES)
def test_each_choice_resolves_its_hold(patient, case):
    person = patient(CASES[case]())
    (hold,) = person.analyse(commit=False).result.holds
    assert hold.code == case.split()[0]
    assert hold.choices
    assert {c.label: codes(resolved(person, c)) for c in hold.choices} == {c.label: [] for c in hold.choices}


@pytest.mark.parametrize(
    ("case", "number", "surface_gy", "sum_gy"),
    [
        ("per_fraction_dose", 0, 18, 18),
        ("per_fraction_dose", 1, 6, 6),
        ("treatment", 0, 30, 30),
        ("effective_dose", 0, 18, 18),
        ("dose_off_prescription", 0, 180, 180),
    ],
)
def test_a_dose_in_doubt_is_absent_until_the_choice_gives_it(patient, case, number, surface_gy, sum_gy):
    person = patient(CASES[case]())
    held = person.analyse()
    assert (means_gy(held), column(held, "cumulative")) == ([None, None], [None])
    assert column(held, "volume_mm3") == approx([A.volume_mm3], rel=0.02)
    analysis = resolved(person, held.result.holds[0].choices[number])
    assert (means_gy(analysis)[0], revisions_due(analysis)) == (approx(mean_gy(surface_gy), rel=0.03), [(0, 2)])
    assert column(analysis, "cumulative")[0].mean_gy == approx(mean_gy(sum_gy), rel=0.03)


@pytest.mark.parametrize(("case", "ratios"), [("rival_outlines", (1, 1.3)), ("late_contours", (1.3, 1))])
def test_the_chosen_outline_is_the_one_measured(patient, case, ratios):
    person = patient(CASES[case]())
    choices = person.analyse().result.holds[0].choices
    volumes_mm3 = [column(resolved(person, choice), "volume_mm3")[0] for choice in choices]
    assert volumes_mm3 == approx([ratio * A.volume_mm3 for ratio in ratios], rel=0.02)


def test_either_of_two_doses_of_one_plan_can_be_chosen(patient):
    person = patient(two_doses())
    found_gy = sorted(means_gy(resolved(person, choice))[0] for choice in person.analyse().result.holds[0].choices)
    assert found_gy == approx([mean_gy(18), mean_gy(21)], rel=0.03)


def test_a_lesion_whose_baseline_is_broken_gets_no_role_from_a_later_scan(patient):
    analysis = patient(broken(), contoured(30)).analyse()
    assert (codes(analysis), column(analysis, "role")) == (["bad_contours"], ["pre", "intra"])
    assert (column(analysis, "role", 1), column(analysis, "volume_ratio", 1)) == ([None], [None])


def test_corrected_contours_lift_the_hold(patient):
    analysis = patient(broken(), [drawn(0, label="Mended", on_day=1)]).analyse()
    assert (codes(analysis), means_gy(analysis)) == ([], approx([mean_gy(18)] * 2, rel=0.03))


def test_a_doubtful_match_does_not_also_hold_its_dose_or_turn_the_follow_up_into_intra(patient):
    later = contoured(100, [NEAR_MISS[0].scaled(0.5)])
    analysis = patient(treated(0, 3, NEAR_MISS[:1]), treated(30, 2, NEAR_MISS[1:]), later).analyse()
    assert (codes(analysis), column(analysis, "role")) == (["ambiguous_match"], ["pre", "intra", "follow-up"])
    assert column(analysis, "cumulative")[2] is None


def test_a_held_visit_withholds_the_roles_and_sums_that_depend_on_it(patient):
    analysis = patient(treated(0, 3), visit(30, head=5).objects, contoured(100)).analyse()
    assert (column(analysis, "role"), column(analysis, "cumulative")[1]) == (["pre", "follow-up"], None)
    assert column(patient(treated(0, 3), visit(30, head=5).objects, contoured(60)).analyse(), "role") == ["pre", None]
    assert analysis.result.lesions[0].outcomes[0].excluded == "a visit is on hold"


def test_a_margin_is_questioned_after_a_decided_baseline_too(patient):
    person = patient(CASES["margin_changed"]()).decide("roi", roi=ref(drawn(0)), use="metastasis")
    assert codes(person.analyse()) == ["margin_changed"]


def test_late_contours_with_a_better_name_still_need_a_decision(patient):
    late = drawn(0, [A.scaled(1.3)], "Late", on_day=31)
    analysis = patient(contoured(0, [named(A, "Lt Frontal"), widened(A, "PTV1", 3)]), contoured(30), [late]).analyse()
    assert (codes(analysis), column(analysis, "roi_name")[0]) == (["late_contours"], "Lt Frontal")
