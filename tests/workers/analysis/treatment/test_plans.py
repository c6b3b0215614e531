"""Which plan treats which lesion, and how much of it counts."""

import pytest
from pytest import approx

from tests.support.clinic import (
    A,
    B,
    C,
    ball,
    column,
    contoured,
    dosed,
    drawn,
    mean_gy,
    means_gy,
    named,
    planned,
    treated,
    widened,
)
from tests.support.patients import codes


def prescriptions_gy(analysis):
    return [lesion.observations[0].dose.prescription_gy for lesion in analysis.result.lesions]


@pytest.mark.parametrize(("covers", "pulses"), [(None, (3, 2)), ("course", (3, 2)), ("schedule", (5, 5))])
def test_without_plans_a_dose_counts_as_exported_unless_the_site_says_otherwise(patient, covers, pulses):
    objects = [one for one in [*treated(0, pulses[0]), *treated(30, pulses[1])] if one.Modality != "RTPLAN"]
    analysis = patient(objects, contoured(100), rules={"schedule": {"plan_covers": covers}}).analyse()
    assert (codes(analysis), column(analysis, "role")) == ([], ["pre", "intra", "follow-up"])
    assert [means_gy(analysis, n)[0] for n in (0, 1)] == approx([mean_gy(18), mean_gy(12)], rel=0.03)
    assert [dose.fractions for dose in column(analysis, "dose")[:2]] == ([3, 2] if covers == "schedule" else [None] * 2)


@pytest.mark.parametrize(
    ("attributes", "rules"),
    [
        ({"DoseSummationType": "FRACTION_SESSION"}, None),
        ({"ManufacturerModelName": "GammaPlan"}, {"dose": {"gamma_knife_export": "per_fraction"}}),
    ],
)
@pytest.mark.parametrize("fractions", [3, 5])
def test_one_sessions_dose_is_multiplied_by_the_fractions_delivered(patient, attributes, rules, fractions):
    plan = planned(0, drawn(0), fractions, {1: 6 * fractions, 2: 6 * fractions})
    analysis = patient(contoured(0), [plan, dosed(0, plan, [(A, 6), (B, 6)], **attributes)], rules=rules).analyse()
    assert (codes(analysis), means_gy(analysis)) == ([], approx([mean_gy(6 * fractions)] * 2, rel=0.03))
    assert prescriptions_gy(analysis) == approx([6 * fractions] * 2)


def test_each_target_has_its_own_prescription_and_an_unnamed_one_has_none(patient):
    plan = planned(0, drawn(0), 3, {1: 18, 2: 15})
    analysis = patient(contoured(0, [A, B, C]), [plan, dosed(0, plan, [(A, 18), (B, 15), (C, 12)])]).analyse()
    assert prescriptions_gy(analysis) == [18, 15, None]


def test_a_prescription_to_the_ptv_is_that_of_its_gtv(patient):
    plan, rois = planned(0, drawn(0), 3, {2: 18, 4: 15}), [A, widened(A, "PTV1"), B, widened(B, "PTV2")]
    assert prescriptions_gy(patient(contoured(0, rois), [plan, dosed(0, plan, [(A, 18), (B, 15)])]).analyse()) == [
        18,
        15,
    ]


def test_a_prescription_follows_the_plans_own_set_when_a_later_one_swaps_the_names(patient):
    plan = planned(0, drawn(0), 3, {1: 18, 2: 15})
    for target in plan.DoseReferenceSequence:
        target.DoseReferenceDescription = f"GTV{target.ReferencedROINumber}"
    swapped = drawn(0, [named(A, "GTV2"), named(B, "GTV1")], "Swapped", on_day=1)
    analysis = patient(contoured(0), [swapped, plan, dosed(0, plan, [(A, 18), (B, 15)])]).analyse()
    assert prescriptions_gy(analysis) == [18, 15]


def test_each_box_serves_its_own_target(patient):
    plan, targets = planned(0, drawn(0), 1, {1: 20, 2: 18}), [(A, 20), (B, 18)]
    person = patient(contoured(0), contoured(30), [plan, dosed(0, plan, targets, box=A, label="a")])
    analysis = person.analyse()
    assert (codes(analysis), means_gy(analysis)) == ([], [approx(mean_gy(20), rel=0.03), None])
    assert column(analysis, "role", 1) == ["pre", "follow-up"]
    analysis = person.add([dosed(0, plan, targets, box=B, label="b")]).analyse()
    assert (codes(analysis), means_gy(analysis)) == ([], approx([mean_gy(20), mean_gy(18)], rel=0.03))


def test_plans_that_share_a_label_keep_their_own_prescriptions(patient):
    person = patient(contoured(0))
    for number, (lesion, gy) in enumerate([(A, 20), (B, 16)], 1):
        plan = planned(0, drawn(0), 1, {number: gy}, str(number), RTPlanLabel="SRS")
        person.add([plan, dosed(0, plan, [(lesion, gy)], box=lesion, label=str(number))])
    assert prescriptions_gy(person.analyse()) == [20, 16]


def test_the_approved_plan_beats_its_draft(patient):
    draft = planned(0, drawn(0), 3, {1: 24, 2: 24}, "Draft", on_day=-2, ApprovalStatus="UNAPPROVED")
    analysis = patient(treated(0, 3), [draft, dosed(0, draft, [(A, 24), (B, 24)])]).analyse()
    assert (codes(analysis), means_gy(analysis)) == ([], approx([mean_gy(18)] * 2, rel=0.03))


def test_a_neighbours_plan_does_not_treat_a_lesion_that_has_its_own(patient):
    near = ball("GTV2", (-28, 8, 6.3), 3.5)
    large, small = planned(0, drawn(0), 3, {1: 27}), planned(0, drawn(0), 1, {2: 20}, "Small")
    doses = [dosed(0, large, [(A, 27)]), dosed(0, small, [(near, 20)])]
    analysis = patient(contoured(0, [A, near]), [large, small], doses).analyse()
    assert (codes(analysis), [one.regimen for one in analysis.result.lesions]) == ([], ["single-course"] * 2)


def test_a_plan_that_was_never_delivered_leaves_its_lesions_untreated(patient):
    objects = treated(0, 3)
    analysis = patient(objects).decide("fractions", dose=objects[-1].SOPInstanceUID, delivered=0).analyse()
    assert (means_gy(analysis), column(analysis, "regimen")) == ([None, None], ["untreated"])
