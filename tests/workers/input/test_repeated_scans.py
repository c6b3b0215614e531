"""One MR sent twice under different UIDs, and two MRs under one date."""

from dataclasses import replace
from datetime import timedelta

import pytest
from pytest import approx

from service.phantom import anatomy, encoding
from service.phantom.anatomy import PhantomLesion, head_motion
from service.phantom.patient import FIRST_DAY, PhantomVisit
from tests.support.patients import codes
from tests.workers.input.objects import changed
from workers.imaging.volume import Volume

LESION = PhantomLesion("GTV", (25, -20, 6), (9, 7, 8))
FIRST = PhantomVisit("P", 0, [LESION], spacing_mm=(2, 2, 2), field_mm=(140, 140, 72))
SECOND = replace(FIRST, day=30, lesions=[LESION.scaled(0.5)], pose=head_motion((2, -1, 3), (2, -1, 1)))
PIXELS = anatomy.image(0, [LESION], FIRST.grid, FIRST.pose, noise_seed=0)


def sent_again(day=0, scale=1):
    """The first visit's images and contours, with every UID new."""
    study = encoding.PhantomStudy("P", FIRST_DAY + timedelta(day), "again")
    images = encoding.image_series(study, Volume(PIXELS.array * scale, PIXELS.grid))
    return [*images, encoding.structure_set(study, images, [("GTV", LESION.contours(FIRST.grid, FIRST.pose))])]


def history(analysis):
    """The day and the volume at each visit, relative to the first."""
    assert codes(analysis) == []
    (lesion,) = analysis.result.lesions
    return [((one.date - FIRST_DAY).days, one.volume_mm3 / LESION.volume_mm3) for one in lesion.observations]


def expected(*visits):
    return [(day, approx(ratio, rel=0.02)) for day, ratio in visits]


@pytest.mark.parametrize("scale", [1, 3])
def test_the_same_mr_under_new_uids_is_no_second_visit(either_vr, scale):
    case = either_vr(*FIRST.objects, *sent_again(scale=scale), *SECOND.objects)
    assert history(case.analyse()) == expected((0, 1), (30, 0.5))


def test_a_copy_that_arrives_later_leaves_the_report_with_the_first(either_vr):
    case = either_vr(*FIRST.objects)
    (first,) = case.analyse().result.time_points

    analysis = case.add(sent_again()).analyse()

    assert history(analysis) == expected((0, 1))
    assert {report.time_point for report in analysis.reports} <= {first.key}


@pytest.mark.parametrize(("chosen", "day"), [(0, 0), (1, 40), (2, 0)])
def test_a_copy_under_another_date_is_asked_about_and_each_choice_leaves_one_visit(either_vr, chosen, day):
    case = either_vr(*FIRST.objects, *sent_again(day=40))

    (hold,) = case.analyse(commit=False).result.holds

    assert "same images" in hold.message
    assert history(case.choose(hold.choices[chosen]).analyse()) == expected((day, 1))


def test_a_series_sent_twice_in_one_exam_is_no_choice(either_vr):
    study, unsent = FIRST.study, encoding.image_series(FIRST.study, PIXELS, "not sent")
    twin = [changed(one, SeriesDescription="T1 post") for one in encoding.image_series(study, PIXELS, "twin")]
    contours = encoding.structure_set(study, unsent, [("GTV", LESION.contours(FIRST.grid, FIRST.pose))])
    assert history(either_vr(*FIRST.images, *twin, contours).analyse()) == expected((0, 1))


def test_of_two_mrs_under_one_date_one_may_keep_it(either_vr):
    misdated = [changed(one, StudyDate=f"{FIRST_DAY:%Y%m%d}", StudyTime="070000") for one in SECOND.objects]
    case = either_vr(*FIRST.objects, *misdated)
    assert codes(case.analyse()) == ["no_date"]
    case.decide("date", series=SECOND.images[0].SeriesInstanceUID, date=str(SECOND.study.day))

    (hold,) = case.analyse().result.holds

    case.choose(*(one for one in hold.choices if "indeed" in one.label))
    assert history(case.analyse()) == expected((0, 1), (30, 0.5))
