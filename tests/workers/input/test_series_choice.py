from dataclasses import replace
from datetime import date

import pytest
from pydicom import uid

from service.phantom.flair import CORONAL
from tests.support.patients import codes
from tests.workers.input.objects import STUDY, changed, cube, grid, images, structures
from workers.dicom.writing import reference

T1, T2, UNSENT = images(), images(description="T2 TSE"), images(description="not sent")


def drawn_on(series):
    return structures(("GTV", cube()), on=series)


def measured_on(analysis):
    assert codes(analysis) == []
    (time_point,) = analysis.result.time_points
    assert analysis.result.lesions[0].observations[0].volume_mm3 == pytest.approx(1000)
    return time_point.acquisition.description


@pytest.mark.parametrize(
    ("wanted", "other"),
    [
        ("T1 MPRAGE post", "T1 MPRAGE pre"),
        ("sT1W_3D_Gd", "sT1W_3D"),
        ("AX T1 +C", "AX T1 without contrast"),
        ("AX T1 +C", "AX T1 no gad"),
        ("t1_mprage_KM", "t1_mprage_nativ"),
        ("Pre-SRS T1 +C", "T1"),
        ("T1 BRAVO +C", "T1 post-op"),
        ("T1 post", "T1 post SUB"),
        ("T1", "T2 post1"),
        ("T1", "FLAIR +C"),
    ],
)
def test_the_contrast_t1_is_measured_whatever_series_the_contours_name(patient, wanted, other):
    named = images(description=other)
    assert measured_on(patient(*images(description=wanted), *named, drawn_on(named)).analyse()) == wanted


def test_a_sites_rule_comes_first(patient):
    analysis = patient(*T1, *T2, drawn_on(T1), rules={"names": {"series": ["t2.*"]}}).analyse()
    assert measured_on(analysis) == "T2 TSE"


def test_of_two_contrast_t1s_the_named_one_is_measured(patient):
    again = images(description="T1 post 2")
    assert measured_on(patient(*T1, *again, drawn_on(again)).analyse()) == "T1 post 2"


def test_thin_slices_are_preferred_to_thick_ones_and_originals_to_reformats(patient):
    thick = images(grid((1, 1, 4), CORONAL), "COR T1 post")
    reformat = [changed(one, ImageType=["DERIVED", "SECONDARY"]) for one in images(description="T1 post MPR")]
    assert measured_on(patient(*thick, *reformat, *T1, drawn_on(UNSENT)).analyse()) == "T1 post"


def test_two_equal_candidates_are_asked_about_rather_than_the_named_t2_measured(patient):
    assert codes(patient(*T1, *images(description="T1 post 2"), *T2, drawn_on(T2)).analyse()) == ["ambiguous_series"]


def test_two_equal_candidates_and_no_named_series_are_held_until_one_is_chosen(patient):
    case = patient(*T1, *images(description="T1 post 2"), drawn_on(UNSENT))

    (hold,) = case.analyse().result.holds

    assert hold.code == "ambiguous_series"
    assert measured_on(case.choose(*(one for one in hold.choices if "post 2" in one.label)).analyse()) == "T1 post 2"


def test_a_t1_that_does_not_cover_the_lesion_is_passed_over(patient):
    assert measured_on(patient(*images(grid(centre_mm=(0, 0, 15))), *T2, drawn_on(T2)).analyse()) == "T2 TSE"


def test_of_two_echoes_the_one_that_the_contours_name_is_measured(patient):
    first = [changed(one, EchoTime=3) for one in T1]
    second = [changed(one, EchoTime=9, SOPInstanceUID=f"{one.SOPInstanceUID[:50]}1") for one in T1]
    contours = drawn_on(first + second)
    contours.ROIContourSequence[0].ContourSequence[2].ContourImageSequence = [reference(second[7])]

    assert patient(*first, *second, contours).analyse().result.time_points[0].acquisition.echo_ms == 9


def test_another_listed_series_need_not_arrive(patient):
    contours, other = drawn_on(T1), drawn_on(T2)
    own, more = (one.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence[0] for one in (contours, other))
    own.RTReferencedSeriesSequence.extend(more.RTReferencedSeriesSequence)
    assert measured_on(patient(*T1, contours).analyse()) == "T1 post"


@pytest.mark.parametrize("centre_mm", [(0, 0, 200), (19, 0, 0)])
def test_contours_outside_the_image_hold_their_lesion(patient, centre_mm):
    analysis = patient(*T1, structures(("GTV", cube(centre=centre_mm)), on=T1)).analyse()

    assert codes(analysis) == ["outside_image"]
    assert analysis.result.lesions[0].observations[0].volume_mm3 is None


def test_contours_in_another_frame_are_never_laid_on_the_mr_as_they_are(patient):
    elsewhere = images(study=replace(STUDY, name="CT"))
    analysis = patient(*T1, drawn_on(elsewhere)).analyse()
    assert (codes(analysis), analysis.result.lesions) == (["missing_images"], ())


def test_two_absent_frames_are_not_the_same_frame(patient):
    bare, unsent = ([changed(one, FrameOfReferenceUID="") for one in series] for series in (T1, UNSENT))
    assert codes(patient(*bare, drawn_on(unsent)).analyse()) == ["missing_images"]


def test_an_undated_scan_is_held_until_it_is_given_a_date(patient):
    case = patient(*(changed(one, StudyDate="") for one in T1), drawn_on(T1))

    (hold,) = case.analyse().result.holds

    assert hold.code == "no_date"
    assert case.choose(hold.choices[0], date="2024-01-05").analyse().result.time_points[0].date == date(2024, 1, 5)


def test_what_is_not_needed_is_listed_and_not_held(patient):
    raw = changed(T2[0], SOPClassUID=uid.RawDataStorage)
    body = structures(("BODY", cube()), on=images(study=replace(STUDY, name="CT")), label="Simulation")

    analysis = patient(*T1, drawn_on(T1), raw, body).analyse()

    assert measured_on(analysis) == "T1 post"
    assert len(analysis.unused) == 2
