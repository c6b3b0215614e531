"""Histories as real systems export them, each with a dose that is worked out from the phantom's profile."""

from dataclasses import replace

import numpy as np
import pytest
from pydicom.uid import RTIonPlanStorage
from pytest import approx

from service.phantom import encoding
from service.phantom.anatomy import PhantomLesion, scan_grid
from service.phantom.dialects import BRAINLAB, ECLIPSE, GAMMAPLAN, HALCYON, MONACO, PLAIN, RAYSTATION, VENDORS
from tests.support.clinic import column, means_gy
from tests.support.exports import SIZES, A, B, History, Plan, changed, day, images, sums_gy
from tests.support.histories import Simulation
from tests.support.patients import codes
from workers.dicom.writing import item

each_vendor = pytest.mark.parametrize("dialect", VENDORS, ids=lambda dialect: dialect.name)


def inside(margin_gy, planned_on=0, seen_on=None):
    """The mean dose in a ball that has shrunk since it was planned: 1.5 / (1 + 0.5 r^3.75) of the margin dose."""
    shrunk = (SIZES[planned_on if seen_on is None else seen_on] / SIZES[planned_on]) ** (1 / 3)
    radius = (np.arange(1000) + 0.5) / 1000 * shrunk
    return margin_gy * np.average(1.5 / (1 + 0.5 * radius**3.75), weights=radius**2)


def near(gy):
    return approx(gy, rel=0.03)


def summaries(analysis):
    return [one.summary for one in analysis.result.treatments]


def answered(person, *delivered):
    """The analysis once the one hold is answered: with these counts, or else with the likeliest ones."""
    (hold,) = person.analyse(commit=False).result.holds
    assert hold.code == "treatment"
    analysis = person.choose(hold.choices[0], **{"delivered": delivered} if delivered else {}).analyse()
    assert codes(analysis) == []
    return analysis


@pytest.fixture
def sent(patient):
    return lambda dialect, scans, *plans, rules=None: patient(History(scans, plans).objects(dialect), rules=rules)


@each_vendor
@pytest.mark.parametrize(("fractions", "fraction_gy"), [(5, 6), (3, 9), (1, 20)])
def test_ordinary_radiosurgery_counts_whole_and_its_scan_at_ten_weeks_is_a_follow_up(
    sent, dialect, fractions, fraction_gy
):
    analysis = sent(dialect, [0, 70], Plan(0, fractions, fraction_gy)).analyse()
    assert (codes(analysis), column(analysis, "role")) == ([], ["pre", "follow-up"])
    assert (analysis.result.lesions[0].regimen, column(analysis, "dose")[0].fractions) == ("single-course", fractions)
    assert means_gy(analysis) == [near(inside(fractions * fraction_gy))] * 2
    assert sums_gy(analysis)[70, 1] == near(inside(fractions * fraction_gy, 0, 70))
    assert {one.basis for one in analysis.result.treatments} == {"planned"}


def test_the_record_gives_dose_and_basis_in_words(sent):
    assert summaries(sent(MONACO, [0, 70], Plan(0, 5, 6)).analyse()) == ["30 Gy in 5 fractions, as planned"]


def test_three_times_nine_gray_is_not_staged_even_with_an_early_scan(sent):
    analysis = sent(RAYSTATION, [0, 30, 100], Plan(0, 3, 9)).analyse()
    assert (codes(analysis), column(analysis, "role")) == ([], ["pre", "follow-up", "follow-up"])


@each_vendor
def test_whole_brain_dose_is_summed_whole_and_is_no_course(sent, dialect):
    analysis = sent(dialect, [0, 55], Plan(0, 5, 4, (), label="WBRT"), Plan(55, 1, 15)).analyse()
    assert (codes(analysis), column(analysis, "role")[1]) == ([], "pre")
    assert (sums_gy(analysis)[0, 1], sums_gy(analysis)[55, 1]) == (near(20), near(20 + inside(15)))
    assert analysis.result.treatments[0].whole_brain


def test_three_pulses_exported_as_three_plans_are_asked_about_and_then_count_three_times(sent):
    person = sent(GAMMAPLAN, [0, 30], *(Plan(0, 1, 6, label=f"Pulse {n}") for n in range(3)))
    assert sums_gy(person.analyse())[0, 1] is None
    analysis = answered(person)
    assert (means_gy(analysis)[0], sums_gy(analysis)[0, 1]) == (near(inside(18)), near(inside(18)))
    assert (column(analysis, "dose")[0].fractions, column(analysis, "role")) == (3, ["pre", "intra"])


def test_two_stages_on_one_mr_add_up(sent):
    person = sent(ECLIPSE, [0], Plan(0, 1, 12), Plan(0, 1, 13, dated=28))
    assert sums_gy(answered(person))[0, 1] == near(inside(25))


def test_a_second_course_that_is_sent_before_its_approval_is_not_dropped(sent):
    person = sent(ECLIPSE, [0, 30], Plan(0, 3, 6, approval="APPROVED"), Plan(30, 2, 6))
    assert sums_gy(person.analyse())[30, 1] is None
    assert sums_gy(answered(person))[30, 1] == near(inside(18, 0, 30) + inside(12))


@each_vendor
def test_a_plan_that_is_sent_again_for_a_second_mr_is_not_added(sent, dialect):
    plan = Plan(0, 1, 12)
    person = sent(dialect, [0, 3], plan, plan.again(scan=3))
    assert sums_gy(person.analyse())[3, 1] is None
    assert sums_gy(answered(person))[3, 1] == near(inside(12, 0, 3))


@each_vendor
def test_a_trial_plan_at_follow_up_is_not_added(sent, dialect):
    person = sent(dialect, [0, 100], Plan(0, 1, 20), Plan(100, 1, 18, label="Trial"))
    first = person.analyse()
    assert (sums_gy(first)[0, 1], sums_gy(first)[100, 1]) == (near(inside(20)), None)
    analysis = answered(person)
    assert (sums_gy(analysis)[100, 1], column(analysis, "role")) == (near(inside(20, 0, 100)), ["pre", "follow-up"])


def test_an_unapproved_plan_whose_dose_is_missing_withholds_the_sum_even_once_it_is_confirmed(sent):
    first = Plan(0, 3, 6, has_dose=False)
    person = sent(RAYSTATION, [0, 30], first, Plan(30, 2, 6))
    assert sums_gy(person.analyse())[30, 1] is None
    assert sums_gy(answered(person))[30, 1] is None
    first.has_dose = True
    assert sums_gy(person.add(first.objects(RAYSTATION)).analyse())[30, 1] == near(inside(18, 0, 30) + inside(12))


def test_an_eqd2_copy_never_replaces_the_physical_dose(sent):
    analysis = sent(ECLIPSE, [0], Plan(0, 1, 20, has_eqd2_copy=True)).analyse()
    assert (codes(analysis), means_gy(analysis)[0]) == ([], near(inside(20)))
    assert column(analysis, "cumulative")[0].d95_eqd2_gy == approx(20 * (20 + 10) / 12, rel=0.05)


def test_a_halcyon_plan_is_read(sent):
    analysis = sent(HALCYON, [0], Plan(0, 3, 9, (1,))).analyse()
    assert (codes(analysis), summaries(analysis)) == ([], ["27 Gy in 3 fractions, as planned"])


def test_with_no_plan_there_is_no_eqd2_until_someone_gives_the_fractions(sent):
    person = sent(GAMMAPLAN, [0], Plan(0, 1, 20, has_plan=False))
    analysis = person.analyse()
    (summed,), (entry,) = column(analysis, "cumulative"), analysis.result.treatments
    assert (codes(analysis), summed.mean_gy, summed.mean_eqd2_gy) == ([], near(inside(20)), None)
    assert "fractions" in summed.eqd2_absent
    (summed,) = column(person.decide("fractions", dose=entry.dose_uids[0], delivered=1).analyse(), "cumulative")
    assert (summed.mean_gy, summed.d95_eqd2_gy) == (near(inside(20)), approx(50, rel=0.05))


@pytest.mark.parametrize("dialect", [PLAIN, HALCYON, MONACO, BRAINLAB], ids=lambda dialect: dialect.name)
def test_a_dose_of_ten_times_its_prescription_is_held(sent, dialect):
    analysis = sent(dialect, [0], Plan(0, 1, 20, (1,), dose_scale=10)).analyse()
    assert (codes(analysis), means_gy(analysis)[0], sums_gy(analysis)[0, 1]) == (["dose_off_prescription"], None, None)


@pytest.mark.parametrize("dialect", [GAMMAPLAN, PLAIN], ids=lambda dialect: dialect.name)
@pytest.mark.parametrize("decided", [None, 0, 1])
def test_copies_of_a_plan_for_each_series_count_once_whichever_a_decision_names(sent, dialect, decided):
    plan = Plan(0, 3, 6)
    person = sent(dialect, [0], plan, plan.again(series="T2"))
    if decided is not None:
        person.decide("fractions", plan=person.analyse().result.treatments[decided].plan_uid, delivered=2)
    analysis = person.analyse()
    assert (codes(analysis), sums_gy(analysis)[0, 1]) == ([], near(inside(18 if decided is None else 12)))
    assert sorted(one.set_aside or "" for one in analysis.result.treatments) == ["", "copy"]


@pytest.mark.parametrize(("approval", "dated", "reason"), [("REJECTED", 9, "rejected"), ("UNAPPROVED", 0, "draft")])
def test_a_rejected_plan_and_a_draft_are_listed_and_set_aside(sent, approval, dated, reason):
    other = Plan(0, 3, 8, label="Other", dated=dated, approval=approval)
    analysis = sent(replace(ECLIPSE, approval="APPROVED"), [0], Plan(0, 3, 9, dated=6), other).analyse()
    assert (codes(analysis), means_gy(analysis)[0]) == ([], near(inside(27)))
    assert {one.label: one.set_aside for one in analysis.result.treatments} == {"VMAT_plan": None, "Other": reason}


def test_a_plan_in_doubt_leaves_volumes_and_other_lesions_alone(sent):
    plans = Plan(0, 1, 20, (1,)), Plan(0, 1, 18, (1,), label="Again"), Plan(0, 1, 20, (2,), label="Other")
    analysis = sent(ECLIPSE, [0], *plans).analyse()
    assert (codes(analysis), means_gy(analysis)) == (["treatment"], [None, near(inside(20))])
    assert (sums_gy(analysis)[0, 2], column(analysis, "volume_mm3")) == (near(inside(20)), [near(4 / 3 * np.pi * 9**3)])


def test_one_answer_makes_one_revision_of_each_report(sent):
    person = sent(MONACO, [0, 30, 100], Plan(0, 5, 6), Plan(30, 5, 6))
    assert len(person.analyse().reports) == 3
    analysis = answered(person)
    assert summaries(analysis) == ["18 Gy in 3 of 5 fractions, as confirmed", "12 Gy in 2 of 5 fractions, as confirmed"]
    assert ([report.revision for report in analysis.reports], person.analyse().reports) == ([2, 2, 2], [])


@pytest.mark.parametrize(("covers", "gy", "role"), [("course", 30, "follow-up"), ("schedule", 18, "intra")])
def test_a_site_can_say_what_a_plan_of_five_pulses_covers(sent, covers, gy, role):
    rules = {"schedule": {"plan_covers": covers}}
    assert means_gy(sent(RAYSTATION, [0], Plan(0, 5, 6), rules=rules).analyse())[0] == near(inside(30))
    analysis = sent(RAYSTATION, [0, 30], Plan(0, 5, 6), rules=rules).analyse()
    assert (codes(analysis), means_gy(analysis)[0], column(analysis, "role")[1]) == ([], near(inside(gy)), role)


@pytest.mark.slow
def test_simulated_histories_give_no_wrong_sum_and_truthful_answers_give_every_one(tmp_path):
    """`benchmarks.treatments` runs a thousand."""
    simulation = Simulation(tmp_path)
    verdicts = [simulation.verdict(seed) for seed in range(60)]
    assert {one.description: one.faults for one in verdicts if one.faults} == {}
    assert sum(one.sums for one in verdicts) > 100


def test_a_dose_with_no_plan_that_is_low_enough_for_one_fraction_is_asked_about(sent):
    analysis = sent(GAMMAPLAN, [0, 30], Plan(0, 1, 7, has_plan=False)).analyse()
    assert (codes(analysis), means_gy(analysis)[0], column(analysis, "role")[1]) == (
        ["per_fraction_dose"],
        None,
        "intra",
    )


@pytest.mark.parametrize(("fractions", "holds"), [(10, ["treatment"]), (1, [])])
def test_a_plan_without_its_dose_is_a_draft_only_of_a_plan_like_it(sent, fractions, holds):
    bare = Plan(0, fractions, 3, (), label="Other", has_dose=False)
    analysis = sent(ECLIPSE, [0, 70], bare, Plan(0, 1, 20, dated=2, approval="APPROVED")).analyse()
    assert (codes(analysis), sums_gy(analysis)[0, 1]) == (holds, None if holds else near(inside(20)))


@pytest.mark.parametrize(("treated", "holds"), [((1,), ["treatment"]), ((1, 2), [])])
def test_a_plan_without_its_dose_is_a_copy_only_if_no_lesion_is_left_for_it(sent, treated, holds):
    analysis = sent(
        GAMMAPLAN, [0], Plan(0, 1, 20, treated), Plan(0, 1, 20, (2,), series="T2", has_dose=False)
    ).analyse()
    assert (codes(analysis), sums_gy(analysis)[0, 2]) == (holds, None if holds else near(inside(20)))


def test_a_replan_on_a_repeat_mr_of_the_same_week_is_not_added_unasked(sent):
    person = sent(GAMMAPLAN, [0, 3], Plan(0, 1, 15), Plan(3, 1, 18, label="Replan"))
    assert sums_gy(person.analyse())[3, 1] is None
    assert sums_gy(answered(person, 0, 1))[3, 1] == near(inside(18))


@pytest.mark.parametrize(
    ("dialect", "targets", "fractions", "scale", "hold"),
    [
        (HALCYON, (), 5, 0.2, "per_fraction_dose"),
        (RAYSTATION, (), 5, 0.2, "per_fraction_dose"),
        (HALCYON, (), 5, 10, "dose_off_prescription"),
        (RAYSTATION, (1,), 1, 10, "dose_off_prescription"),
        (BRAINLAB, (1,), 1, 2, "dose_off_prescription"),
        (BRAINLAB, (1,), 1, 0.4, "dose_off_prescription"),
    ],
)
def test_a_wrongly_scaled_dose_is_held_whatever_its_plan_prescribes(sent, dialect, targets, fractions, scale, hold):
    analysis = sent(dialect, [0], Plan(0, fractions, 20 / fractions, targets, dose_scale=scale)).analyse()
    assert (codes(analysis), sums_gy(analysis)[0, 1]) == ([hold], None)


def test_a_whole_brain_plan_may_have_a_ctv(patient):
    objects = History([0, 30], [Plan(0, 5, 4, ())]).objects(ECLIPSE)
    own = next(one for one in objects if one.Modality == "RTSTRUCT")
    rois = [
        (one.name, one.contours(scan_grid((2, 2, 2), np.zeros(3), np.eye(3), (140, 140, 72)), np.eye(4), 24))
        for one in (A, B, PhantomLesion("CTV_Brain", (0, 0, 0), (55, 58, 30)))
    ]
    with_ctv = changed(
        encoding.structure_set(encoding.PhantomStudy("P", day(0)), images(0), rois), SOPInstanceUID=own.SOPInstanceUID
    )
    analysis = patient([with_ctv if one is own else one for one in objects]).analyse()
    assert (codes(analysis), analysis.result.treatments[0].whole_brain, sums_gy(analysis)[0, 1]) == ([], True, near(20))


def test_an_eqd2_is_no_rbe_weighted_dose_even_for_ions(patient):
    ions = replace(RAYSTATION, plan_class=RTIonPlanStorage)
    *objects, physical, eqd2 = History([0], [Plan(0, 3, 9, has_eqd2_copy=True)]).objects(ions)
    person = patient(objects, [changed(eqd2, DoseComment="EQD2 a/b=10")])
    assert codes(person.analyse()) == ["effective_dose"]
    assert means_gy(person.add([physical]).analyse())[0] == near(inside(27))


@pytest.mark.parametrize("groups", [2, 5])
def test_a_fraction_group_for_each_lesion_is_not_one_lesions_course(patient, groups):
    objects, numbers = History([0, 30], [Plan(0, 1, 20)]).objects(MONACO), range(1, groups + 1)
    site = {"DoseReferenceStructureType": "SITE", "DoseReferenceType": "TARGET", "TargetPrescriptionDose": 20}
    objects[-2].DoseReferenceSequence = [
        item(DoseReferenceNumber=n, DoseReferenceDescription=f"GTV{n}", **site) for n in numbers
    ]
    objects[-2].FractionGroupSequence = [
        item(
            FractionGroupNumber=n,
            NumberOfFractionsPlanned=1,
            ReferencedDoseReferenceSequence=[item(ReferencedDoseReferenceNumber=n)],
        )
        for n in numbers
    ]
    analysis = patient(objects, rules={"schedule": {"plan_covers": "schedule"}}).analyse()
    assert (codes(analysis), column(analysis, "role"), means_gy(analysis)[0]) == (
        [],
        ["pre", "follow-up"],
        near(inside(20)),
    )


def test_a_plan_that_comes_again_once_it_is_approved_is_one_plan(patient):
    objects = History([0], [Plan(0, 3, 9)]).objects(ECLIPSE)
    approved = changed(objects[-2], ApprovalStatus="APPROVED", ReviewDate="20240109", ReviewerName="A^Doctor")
    analysis = patient(objects, [approved]).analyse()
    assert (codes(analysis), [one.approval for one in analysis.result.treatments]) == ([], ["approved"])
