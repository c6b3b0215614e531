"""Contours and doses on a CT, and how they reach the MR."""

from dataclasses import replace
from datetime import timedelta
from functools import cache

import numpy as np
import pytest

from service.phantom import anatomy, encoding
from service.phantom.anatomy import PhantomLesion, head_motion, scan_grid
from service.phantom.patient import FIRST_DAY, PhantomVisit
from tests.support.patients import codes
from tests.workers.input.objects import changed, dose, grid, plan, ramp_gy
from tests.workers.reports.issuing import ISSUE
from workers.imaging.rigid import inverse, move
from workers.pictures.checkerboard import drawn_on
from workers.pictures.scenes import scenes_of
from workers.pictures.views import head_view
from workers.reports.formats.pdf.album import album_of
from workers.reports.formats.pdf.appendix import appendix

LESION = PhantomLesion("GTV", (25, -20, 12), (9, 7, 8))
SHRUNK = LESION.scaled(0.6)
FIRST = PhantomVisit("P", 0, [LESION], pose=head_motion((4, 0, -5), (3, -6, 5)), spacing_mm=(2, 2, 2))
SECOND = PhantomVisit("P", 28, [SHRUNK], pose=head_motion((-3, 4, 2), (-4, 2, 0)), spacing_mm=(2, 2, 2))
CT = encoding.PhantomStudy("P", FIRST_DAY + timedelta(1), "CT")
CT_POSE = head_motion((0, 0, 5), (10, 0, -4))
CT_GRID = scan_grid((2, 2, 2), CT_POSE[:3, 3], np.eye(3))


@cache
def ct_images(head=0):
    return encoding.image_series(CT, anatomy.image(head, [], CT_GRID, CT_POSE, 0, ct=True), "Planning", ct=True)


def on_ct(lesion=LESION, day=1):
    rois = [("GTV", lesion.contours(CT_GRID, CT_POSE))]
    drawn = FIRST_DAY + timedelta(day)
    return changed(encoding.structure_set(CT, ct_images(), rois, f"Day {day}"), StructureSetDate=f"{drawn:%Y%m%d}")


def reg(visit, wrongly=lambda matrix: matrix):
    return encoding.registration(CT, visit.study.frame_uid, wrongly(CT_POSE @ inverse(visit.pose)))


def assert_lands(analysis, visits, within_mm):
    assert codes(analysis) == []
    (lesion,) = analysis.result.lesions
    for found, visit in zip(lesion.observations, visits, strict=True):
        assert found.date == visit.study.day
        assert found.volume_mm3 == pytest.approx(visit.lesions[0].volume_mm3, rel=0.02)
        assert np.linalg.norm(found.centroid_mm - visit.centre_mm(LESION)) < within_mm
    return lesion.observations


def notes(analysis):
    return " ".join(analysis.result.time_points[0].notes)


def test_contours_come_over_by_the_reg(patient):
    analysis = patient(*FIRST.images, *ct_images(), on_ct(), reg(FIRST)).analyse()

    assert_lands(analysis, [FIRST], 0.1)
    assert "planning system's registration" in notes(analysis)


def test_a_reg_without_its_ct_is_checked_on_the_lesions(either_vr):
    analysis = either_vr(*FIRST.images, on_ct(), reg(FIRST)).analyse()

    assert_lands(analysis, [FIRST], 0.1)
    assert "follow the edges of the lesions" in notes(analysis)


@pytest.mark.parametrize("shift_mm", [(15, 0, 0), (0, 0, -15), (4, 4, 0), (-45, 0, 0)])
def test_a_wrong_reg_without_its_ct_is_held(either_vr, shift_mm):
    wrong = reg(FIRST, lambda matrix: head_motion(shift_mm=shift_mm) @ matrix)

    analysis = either_vr(*FIRST.images, on_ct(), wrong).analyse()

    assert (codes(analysis), analysis.result.lesions) == (["poor_registration"], ())


@pytest.mark.parametrize("answer", ["send the CT", "accept"])
def test_a_reg_without_its_ct_is_asked_about_where_the_mr_shows_no_lesion(patient, answer):
    case = patient(*replace(FIRST, lesions=[]).images, on_ct(), reg(FIRST))

    (hold,) = case.analyse().result.holds

    assert hold.code == "poor_registration"
    analysis = (case.choose(hold.choices[0]) if answer == "accept" else case.add(ct_images())).analyse()
    assert_lands(analysis, [FIRST], 0.1)
    assert ("decision accepts" in notes(analysis)) == (answer == "accept")


def test_contours_whose_reg_cannot_be_read_do_not_ask_for_images(patient):
    analysis = patient(*FIRST.images, on_ct(), changed(reg(FIRST), RegistrationSequence=None)).analyse()

    assert codes(analysis) == ["missing_images", "unreadable"]
    assert "a REG is on hold" in analysis.result.holds[-1].message


def test_a_ct_that_only_claims_the_mrs_frame_of_reference_is_held(patient):
    ct = [changed(one, FrameOfReferenceUID=FIRST.study.frame_uid) for one in ct_images()]
    contours = encoding.structure_set(CT, ct, [("GTV", LESION.contours(CT_GRID, CT_POSE))])

    (hold,) = patient(*FIRST.images, *ct, contours).analyse().result.holds

    assert "though both state one frame of reference" in hold.message


def test_the_report_shows_the_ct_where_the_registration_put_it(patient):
    analysis = patient(*FIRST.images, *ct_images(), on_ct(), reg(FIRST)).analyse()
    (report,), (tracked,) = analysis.reports, analysis.tracked_visits
    scenes = scenes_of(analysis, report.result, report.scans)
    mr = scenes[report.key]
    view, place = head_view(mr, "axial"), np.array([[0.3, 0.6]])

    content = appendix(report, ISSUE, album_of(report, scenes, [tracked.visit]))

    (shown,) = content["registrations"]
    assert (shown["caption"], len(shown["slices"])) == ("CT series 1 (dimmed) with the MR of 8 Jan 2024", 3)
    assert "CT series 1, registered by the planning system" in str(content["inputs"])
    in_ct = view.points_mm(drawn_on(mr, *tracked.visit.drawings), place)
    assert in_ct == pytest.approx(move(CT_POSE @ inverse(FIRST.pose), view.points_mm(mr, place)), abs=0.01)


def test_contours_come_over_by_a_chain_of_regs(patient):
    cbct, pose = replace(CT, name="CBCT"), head_motion((8, -3, 0), (0, 20, 7))
    chain = [
        encoding.registration(cbct, frame_uid, pose @ inverse(own))
        for frame_uid, own in ((CT.frame_uid, CT_POSE), (FIRST.study.frame_uid, FIRST.pose))
    ]
    assert_lands(patient(*FIRST.images, *ct_images(), on_ct(), *chain).analyse(), [FIRST], 0.1)


@pytest.mark.parametrize(
    "wrongly",
    [inverse, lambda _: np.eye(4), lambda matrix: head_motion(shift_mm=(0, 6, 0)) @ matrix],
    ids=["inverted", "identity", "shifted"],
)
def test_a_wrong_reg_is_held_and_a_newer_right_one_clears_the_hold(patient, wrongly):
    case = patient(*FIRST.images, *ct_images(), on_ct(), reg(FIRST, wrongly))

    analysis = case.analyse()

    assert (codes(analysis), analysis.result.lesions) == (["poor_registration"], ())
    assert_lands(
        case.add([changed(reg(FIRST), SOPInstanceUID="1.2.3", ContentDate="20240110")]).analyse(), [FIRST], 0.1
    )


def test_without_a_reg_the_ct_is_registered_after_the_quiet_period(patient):
    case = patient().add([*FIRST.images, *ct_images(), on_ct()], live=True)
    assert case.analyse().deadline == case.now + timedelta(seconds=60)

    analysis = case.wait(60).analyse()

    assert_lands(analysis, [FIRST], 1)
    assert "registration made here" in notes(analysis)


def test_another_persons_ct_is_held(patient):
    assert codes(patient(*FIRST.images, *ct_images(head=1), on_ct()).analyse()) == ["poor_registration"]


def test_a_fresh_ct_with_its_reg_may_use_an_older_mr(patient):
    older = replace(FIRST, day=-30)
    assert_lands(patient(*older.images, *ct_images(), on_ct(), reg(older)).analyse(), [older], 0.1)


def test_one_ct_serves_two_mrs_and_their_doses_add_up_in_the_later_one(patient):
    objects = [*ct_images(), *FIRST.images, *SECOND.images, reg(FIRST), reg(SECOND)]
    centre_mm = move(CT_POSE, np.array(LESION.centre_mm))
    for contours, fractions, gy in (
        (on_ct(), 3, lambda points: ramp_gy(points - centre_mm)),
        (on_ct(SHRUNK, day=29), 2, lambda points: 0.7 * ramp_gy(centre_mm - points)),
    ):
        own = plan(contours, fractions, 6 * fractions, CT, contours.StructureSetLabel)
        objects += [contours, own, dose(gy, grid(centre_mm=centre_mm), own, CT)]

    first, second = assert_lands(patient(*objects).analyse(), [FIRST, SECOND], 0.1)

    gradient = CT_POSE[:3, :3].T @ [0.1, 0.2, 0.4]
    variance_gy2 = ((gradient * SHRUNK.radii_mm) ** 2).sum() / 5
    eqd2_gy = ((20**2 + variance_gy2) / 3 + (14**2 + 0.49 * variance_gy2) / 2 + 10 * 34) / 12
    assert (first.dose.mean_gy, second.dose.mean_gy) == pytest.approx((20, 14), abs=0.05)
    assert (second.cumulative.plans, second.cumulative.mean_gy) == (2, pytest.approx(34, abs=0.2))
    assert second.cumulative.max_gy == pytest.approx(34 + 0.3 * np.sqrt(5 * variance_gy2), abs=0.2)
    assert second.cumulative.mean_eqd2_gy == pytest.approx(eqd2_gy, rel=0.01)


def test_undated_contours_on_a_ct_that_serves_two_mrs_are_held(patient):
    contours = changed(on_ct(SHRUNK), StructureSetDate="")
    case = patient(*ct_images(), *FIRST.images, *SECOND.images, reg(FIRST), reg(SECOND), contours)

    (hold,) = case.analyse().result.holds

    assert hold.code == "missing_images"
    later = (one for one in hold.choices if one.decision.get("series") == SECOND.images[0].SeriesInstanceUID)
    assert_lands(case.choose(*later).analyse(), [SECOND], 0.1)
