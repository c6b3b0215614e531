"""Whole patients, from the first scan to the outcome."""

import pytest
from pydicom import dcmread
from pytest import approx

from tests.support.clinic import (
    A,
    B,
    C,
    at,
    ball,
    column,
    contoured,
    day,
    dosed,
    drawn,
    mean_gy,
    means_gy,
    planned,
    revisions_due,
    treated,
    visit,
    widened,
)
from tests.support.patients import codes, ref


def course():
    return [*treated(0, 3), *treated(30, 2), *contoured(100)]


def outcome(analysis, lesion=0):
    return analysis.result.lesions[lesion].outcomes[0]


def test_an_ordinary_course_has_its_roles_changes_doses_and_outcome(patient):
    analysis = patient(course()).analyse()
    assert (codes(analysis), column(analysis, "role")) == ([], ["pre", "intra", "follow-up"])
    assert column(analysis, "volume_ratio") == approx([1, 0.7, 0.4], rel=0.02)
    assert column(analysis, "volume_ratio_previous")[1:] == approx([0.7, 0.4 / 0.7], rel=0.02)
    assert means_gy(analysis, 0) + means_gy(analysis, 1) == approx([mean_gy(18)] * 2 + [mean_gy(12)] * 2, rel=0.03)
    found = outcome(analysis)
    assert (found.state, found.date, found.excluded) == ("measured", day(100), None)
    assert found.window == (day(30 + 21), day(30 + 120))
    assert found.volume_mm3 == approx(0.4 * A.volume_mm3, rel=0.02)


def test_two_staged_and_six_single_fraction_lesions(patient):
    places = [(0, 45), (0, -45), (35, 20), (-35, -20), (0, 0), (-20, -42)]
    small = [ball(f"Met{n}", (x, y, 0.4), 4) for n, (x, y) in enumerate(places)]
    structures = drawn(0, [A, B, *small])
    staged = planned(0, structures, 3, {1: 18, 2: 18})
    single = planned(0, structures, 1, dict.fromkeys(range(3, 9), 20), "Single")
    doses = [dosed(0, staged, [(A, 18), (B, 18)]), dosed(0, single, [(one, 20) for one in small])]
    later = contoured(30, at(30, A, B, *small))
    analysis = patient(visit(0).images, [structures, staged, single], doses, later).analyse()
    assert codes(analysis) == []
    assert [lesion.regimen for lesion in analysis.result.lesions] == ["staged"] * 2 + ["single-course"] * 6
    assert [column(analysis, "role", n)[1] for n in range(8)] == ["intra"] * 2 + ["follow-up"] * 6
    assert [column(analysis, "volume_ratio", n)[1] for n in range(8)] == approx([0.7] * 8, rel=0.08)
    assert [column(analysis, "dose", n)[0].plan for n in range(8)] == ["Plan"] * 2 + ["Single"] * 6
    assert [len(lesion.outcomes) for lesion in analysis.result.lesions] == [1] * 2 + [0] * 6


def test_a_third_course_is_flagged_and_left_out_of_training(patient):
    person = patient(treated(0, 3), treated(30, 2), treated(60, 2), contoured(130))
    (hold,) = person.analyse().result.holds
    analysis = person.choose(hold.choices[0], delivered=[3, 2, 2]).analyse()
    assert (codes(analysis), column(analysis, "role")) == ([], ["pre", "intra", "intra", "follow-up"])
    assert ["more courses" in " ".join(notes) for notes in column(analysis, "notes")] == [False, False, True, False]
    assert (outcome(analysis).date, outcome(analysis).excluded) == (day(130), "third course")


def test_a_delayed_second_course_is_still_intra(patient):
    person = patient(treated(0, 3), contoured(100))
    assert column(person.analyse(), "role") == ["pre", "follow-up"]
    analysis = person.add([*treated(100, 2), *contoured(130)]).analyse()
    assert (codes(analysis), column(analysis, "role")) == ([], ["pre", "intra", "follow-up"])
    assert outcome(analysis).date == day(130)


def test_a_second_course_after_the_window_starts_a_new_episode(patient):
    analysis = patient(treated(0, 3), treated(130, 2)).analyse()
    assert (codes(analysis), column(analysis, "role"), column(analysis, "episode")) == ([], ["pre", "pre"], [1, 2])


def test_a_site_can_have_five_fraction_plans_scaled_to_the_three_and_the_two_delivered(patient):
    analysis = patient(treated(0, 5), treated(30, 5), rules={"schedule": {"plan_covers": "schedule"}}).analyse()
    assert codes(analysis) == []
    doses = column(analysis, "dose")
    assert [(dose.fractions, dose.prescription_gy) for dose in doses] == [(3, approx(18)), (2, approx(12))]
    assert [dose.mean_gy for dose in doses] == approx([mean_gy(18), mean_gy(12)], rel=0.03)
    assert analysis.result.treatments[0].summary == "18 Gy in 3 of 5 fractions, as confirmed"


@pytest.mark.parametrize(("gy", "label"), [(21, "Second"), (18.2, "Second"), (18.2, "Other"), (18.2, "Again")])
def test_a_replan_on_the_same_scan_is_the_likeliest_to_have_been_given(patient, gy, label):
    first = treated(0, 3)
    plan = planned(0, first[-3], 3, {1: gy, 2: gy}, label, on_day=2)
    person = patient(first, [plan, dosed(0, plan, [(A, gy), (B, gy)])])
    (hold,) = person.analyse().result.holds
    analysis = person.choose(hold.choices[0]).analyse()
    assert (codes(analysis), column(analysis, "dose")[0].prescription_gy) == ([], approx(gy))
    assert column(analysis, "cumulative")[0].mean_gy == approx(mean_gy(gy), rel=0.03)


def test_a_vanished_lesion_is_due_until_it_is_declared_gone(patient):
    person = patient(treated(0, 3), treated(30, 2), contoured(100, at(100, B)))
    analysis = person.analyse()
    assert codes(analysis) == []
    assert (column(analysis, "state")[2], column(analysis, "volume_mm3")[2]) == ("not_contoured", None)
    assert outcome(analysis).state == "open"
    assert outcome(analysis).scans_to_check == (visit(100).images[0].SeriesInstanceUID,)
    analysis = person.decide("outcome", roi=ref(drawn(0)), date=day(100), volume_mm3=0).analyse()
    assert (outcome(analysis).state, outcome(analysis).volume_mm3, outcome(analysis).excluded) == ("gone", 0, None)
    assert analysis.reports == []


@pytest.mark.parametrize(
    ("fields", "state", "excluded"),
    [
        ({"date": day(90), "volume_mm3": 120}, "entered", None),
        ({"date": day(200), "volume_mm3": 120}, "entered", "outcome outside its window"),
        ({"assessable": False}, "not_assessable", None),
    ],
)
def test_an_outcome_can_be_entered(patient, fields, state, excluded):
    found = outcome(patient(treated(0, 3), treated(30, 2)).decide("outcome", roi=ref(drawn(30)), **fields).analyse())
    assert (found.state, found.volume_mm3, found.excluded) == (state, fields.get("volume_mm3"), excluded)


@pytest.mark.parametrize(("days", "is_usable"), [(25, False), (30, False), (31, True)])
def test_without_the_second_dose_an_outcome_must_still_follow_the_adaptation_scan(patient, days, is_usable):
    person = patient(treated(0, 3), contoured(30))
    found = outcome(person.decide("outcome", roi=ref(drawn(30)), date=day(days), volume_mm3=120).analyse())
    assert found.window == (day(31), day(120))
    assert found.excluded == (None if is_usable else "outcome outside its window")


def test_the_adaptation_scan_is_not_offered_as_the_outcome(patient):
    found = outcome(patient(treated(0, 3), contoured(30)).analyse())
    assert (found.state, found.scans_to_check) == ("open", ())


@pytest.mark.parametrize("event", ["whole_brain_rt", "bevacizumab", "suspected_necrosis", "death"])
def test_only_an_event_before_the_outcome_scan_excludes(patient, event):
    person = patient(course()).decide("event", event=event, date=day(110))
    assert outcome(person.analyse()).excluded is None
    analysis = person.decide("event", event=event, date=day(70)).analyse()
    assert (outcome(analysis).excluded, analysis.reports) == (f"{event.replace('_', ' ')} before the outcome scan", [])


def test_a_lesion_with_no_contour_at_adaptation_is_excluded(patient):
    analysis = patient(treated(0, 3), treated(30, 2, at(30, B))).analyse()
    assert (codes(analysis), outcome(analysis).excluded) == ([], "no contour at the pre or the intra scan")


def test_a_recorded_resection_makes_a_cavity_without_a_hold(patient):
    person = patient(treated(0, 3), treated(30, 2), contoured(100, [widened(A, "Cavity"), *at(100, B)]))
    assert outcome(person.analyse()).excluded == "resection cavity"
    analysis = person.decide("event", event="resection", date=day(70), roi=ref(drawn(0))).analyse()
    assert codes(analysis) == []
    assert (column(analysis, "cavity"), column(analysis, "volume_ratio")[2]) == ([False, False, True], None)
    assert [outcome(analysis, n).excluded for n in (0, 1)] == ["resection before the outcome scan", None]


def test_a_resection_counts_from_its_date_whichever_roi_it_names(patient):
    person = patient(course())
    person.analyse()
    analysis = person.decide("event", event="resection", date=day(20), roi=ref(drawn(100))).analyse()
    assert (column(analysis, "cavity"), revisions_due(analysis)) == ([False, True, True], [(30, 2), (100, 2)])


@pytest.mark.parametrize("with_doses", [True, False])
def test_salvage_a_year_later_is_a_new_episode_and_changes_no_outcome(patient, with_doses):
    person = patient(course() if with_doses else [*contoured(0), *contoured(30), *contoured(100)])
    before = outcome(person.analyse())
    analysis = person.add([*treated(465, 3, at(465, A, C)), *contoured(495, at(495, A, C))]).analyse()
    assert (codes(analysis), column(analysis, "role")) == ([], ["pre", "intra", "follow-up", "pre", "intra"])
    assert column(analysis, "volume_ratio")[4] == approx(0.85 / 1.3, rel=0.02)
    assert outcome(analysis) == before
    assert (column(analysis, "state", 2), column(analysis, "role", 2)) == (["new", "matched"], ["pre", "intra"])
    assert revisions_due(analysis) == [(465, 1), (495, 1)]


def test_a_routine_mr_is_images_only(patient):
    person = patient(treated(0, 3), treated(30, 2))
    person.analyse()
    analysis = person.add(visit(100).images, live=True).analyse()
    assert (codes(analysis), analysis.reports, analysis.waits, len(analysis.result.time_points)) == ([], [], [], 2)
    assert outcome(analysis).scans_to_check == (visit(100).images[0].SeriesInstanceUID,)


def test_thirty_fractions_to_a_ctv_cause_no_hold_and_no_role(patient):
    analysis = patient(treated(0, 30, [ball("CTV", (0, 0, 0), 18)], pulse_gy=2)).analyse()
    (lesion,) = analysis.result.lesions
    assert (codes(analysis), lesion.kind, lesion.regimen, lesion.outcomes) == ([], "ctv", None, ())
    assert (column(analysis, "role"), column(analysis, "dose")[0].fractions) == ([None], 30)
    assert means_gy(analysis) == approx([mean_gy(60)], rel=0.02)


def test_with_no_dose_at_all_a_lesion_is_taken_as_staged(patient):
    analysis = patient(contoured(0), contoured(30), contoured(100)).analyse()
    assert (codes(analysis), column(analysis, "role")) == ([], ["pre", "intra", "follow-up"])
    assert "taken as staged" in " ".join(column(analysis, "notes")[0])
    assert outcome(analysis).date == day(100)


def test_pre_is_the_scan_of_the_first_treating_dose(patient):
    plan = planned(0, drawn(0), 3, {1: 18})
    person = patient(contoured(0), [plan, dosed(0, plan, [(A, 18)])])
    assert [lesion.regimen for lesion in person.analyse().result.lesions] == ["staged", "untreated"]
    analysis = person.add([*treated(30, 3, at(30, B)), *contoured(60)]).analyse()
    assert column(analysis, "role", 1) == ["follow-up", "pre", "intra"]
    assert column(analysis, "volume_ratio", 1)[2] == approx(0.55 / 0.7, rel=0.02)


@pytest.mark.parametrize(("fractions", "is_said"), [(2, True), (3, False)])
def test_a_second_course_with_no_sign_of_a_first_is_remarked_on(patient, fractions, is_said):
    analysis = patient(contoured(0), treated(30, fractions)).analyse()
    assert (codes(analysis), "like a second" in " ".join(column(analysis, "notes")[1])) == ([], is_said)


def test_necrosis_and_oedema_are_tracked_apart_from_the_lesion(patient):
    regions = A, ball("Necrosis", A.centre_mm, 5), ball("GTV1_edema", A.centre_mm, 15)
    analysis = patient(contoured(0, regions), contoured(30, at(30, *regions))).analyse()
    assert codes(analysis) == []
    assert [lesion.kind for lesion in analysis.result.lesions] == ["metastasis", "necrosis", "oedema"]
    assert [column(analysis, "volume_ratio", n)[1] for n in range(3)] == approx([0.7] * 3, rel=0.04)
    assert [column(analysis, "role", n)[1] for n in range(3)] == ["intra", None, None]


def test_the_real_course_is_tracked_without_a_hold(data, patient):
    paths = sorted(path for path in (data / "proteas-course").glob("day*/**/*") if path.is_file())
    analysis = patient(map(dcmread, paths)).analyse()
    assert (codes(analysis), column(analysis, "role")) == ([], ["pre", "intra", "follow-up"])
    assert column(analysis, "volume_mm3") == approx([2021, 941, 507], abs=1)
