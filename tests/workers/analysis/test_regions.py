"""Necrosis and oedema: a timeline of their own, on the FLAIR."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk
from pytest import approx

from service.phantom import encoding
from service.phantom.anatomy import PhantomLesion, head_motion
from service.phantom.flair import CORONAL, SAGITTAL, FlairVisit, flair_series, segmentation
from tests.support import clinic
from tests.support.clinic import (
    A,
    B,
    ball,
    changed,
    column,
    contoured,
    day,
    named,
    revisions_due,
    treated,
    visit,
)
from tests.support.patients import codes, ref
from workers.analysis.measurements.radiomics import feature_sets
from workers.imaging.volume import Volume

LEFT, RIGHT = (
    PhantomLesion("Necrosis L", (32, -6, -8), (11, 13, 10)),
    PhantomLesion("Necrosis R", (-33, 0, -6), (9, 10, 12)),
)
PLANES = {"axial": np.eye(3), "coronal": CORONAL, "sagittal": SAGITTAL}


@cache
def flair(number, ratio=1.0, plane="coronal"):
    pose = head_motion((3, -2, 4), (11, -4, 3)) if ratio == 1 else head_motion((-2, 3, -3), (-6, 2, 0))
    lesions = [LEFT.scaled(ratio), RIGHT.scaled(ratio)]
    size = {"spacing_mm": (1.5, 1.5, 3), "field_mm": (150, 120, 90)}
    return FlairVisit("P", number, lesions, pose=pose, direction=PLANES[plane], **size)


def drawn(scan, *names):
    return [
        *scan.images,
        scan.segmented({name: scan.mask(one) for name, one in zip(names, scan.lesions, strict=False)}),
    ]


def voxels_mm3(scan, mask):
    return mask.sum() * scan.grid.voxel_mm3


def kinds(analysis):
    return [lesion.kind for lesion in analysis.result.lesions]


def first(analysis, field):
    return [getattr(lesion.observations[0], field) for lesion in analysis.result.lesions]


def feature_counts(analysis):
    return [len(sets[0].values) for sets in feature_sets(analysis.regions, analysis.scans)]


@pytest.mark.parametrize("plane", PLANES)
@pytest.mark.parametrize("form", ["SEG", "RTSTRUCT"])
def test_one_roi_on_both_sides_is_two_lesions_in_any_plane(patient, plane, form):
    scan = flair(200, plane=plane)
    if form == "SEG":
        regions = scan.segmented({"Necrosis": scan.mask(LEFT) | scan.mask(RIGHT)})
        expected = approx([voxels_mm3(scan, scan.mask(one)) for one in scan.lesions])
    else:
        rings = [ring for one in scan.lesions for ring in one.contours(scan.grid, scan.pose)]
        regions = encoding.structure_set(scan.study, scan.images, [("Necrosis", rings), ("Empty", [])])
        expected = approx([LEFT.volume_mm3, RIGHT.volume_mm3], rel=0.02)
    analysis = patient(scan.images, [regions]).analyse()
    assert (codes(analysis), kinds(analysis)) == ([], ["necrosis", "necrosis"])
    assert first(analysis, "roi_name") == ["Necrosis (left)", "Necrosis (right)"]
    assert first(analysis, "volume_mm3") == expected
    assert first(analysis, "centroid_mm")[1] == approx(scan.centre_mm(RIGHT), abs=0.3)


def test_pieces_on_one_side_and_a_stray_mark_stay_one_lesion(patient):
    scan = flair(200)
    mask = scan.mask(LEFT) | scan.mask(ball("", (10, 30, 10), 5)) | scan.mask(ball("", RIGHT.centre_mm, 2))
    analysis = patient(scan.images, [scan.segmented({"RN": mask})]).analyse()
    assert first(analysis, "volume_mm3") == approx([voxels_mm3(scan, mask)])


def test_a_necrosis_has_the_flair_features_and_oedema_alone_only_a_volume(patient):
    analysis = patient(drawn(flair(200), "Necrosis", "Edema")).analyse()
    assert (kinds(analysis), feature_counts(analysis)) == (["necrosis", "oedema"], [1316, 0])
    assert first(analysis, "volume_mm3") == approx([LEFT.volume_mm3, RIGHT.volume_mm3], rel=0.03)


@pytest.mark.parametrize("hollow", [True, False])
def test_a_necrosis_and_its_oedema_are_one_lesion_even_from_two_objects(patient, hollow):
    scan, core = flair(200), flair(200).mask(ball("", LEFT.centre_mm, 5))
    oedema = scan.mask(LEFT) & ~scan.mask(ball("", LEFT.centre_mm, 7)) if hollow else scan.mask(LEFT)
    objects = scan.segmented({"Oedema": oedema}, "first"), scan.segmented({"Necrosis": core}, "second")
    analysis = patient(scan.images, objects).analyse()
    assert (codes(analysis), kinds(analysis)) == ([], ["necrosis"])
    assert first(analysis, "volume_mm3") == approx([voxels_mm3(scan, core | oedema)])
    assert {one.SOPInstanceUID for one in objects} <= {one.uid for one in analysis.reports[0].evidence}


@pytest.mark.parametrize("later", [("Necrosis L", "Necrosis R"), ("Edema 1", "Edema 2"), ("Segment_1", "Segment_2")])
def test_a_necrosis_is_followed_whatever_it_is_called_later(patient, later):
    analysis = patient(flair(200).objects, drawn(flair(256, 0.5, "axial"), *later)).analyse()
    assert (codes(analysis), kinds(analysis)) == ([], ["necrosis", "necrosis"])
    assert [column(analysis, "volume_ratio", n)[1] for n in (0, 1)] == approx([0.5, 0.5], rel=0.05)


@pytest.mark.parametrize("name", ["Segment_1", "Lesion 1", "Edema"])
def test_a_diagnosis_makes_a_necrosis_of_a_region_that_is_not_named_so(patient, name):
    person = patient(drawn(flair(200), name))
    analysis = person.analyse()
    assert (codes(analysis), kinds(analysis)) == (([], ["oedema"]) if name == "Edema" else (["no_lesions"], []))
    assert "necrosis" not in kinds(person.decide("bevacizumab", diagnosis=day(300)).analyse())
    analysis = person.decide("bevacizumab", diagnosis=day(205)).analyse()
    assert (codes(analysis), kinds(analysis)) == ([], ["necrosis"])


@pytest.mark.parametrize(("number", "kind"), [(0, "necrosis"), (1, "oedema"), (2, "metastasis")])
def test_each_choice_settles_an_unnamed_region(patient, number, kind):
    person = patient(drawn(flair(200), "Segment_1"))
    analysis = person.choose(person.analyse().result.holds[0].choices[number]).analyse()
    assert (codes(analysis), kinds(analysis)) == ([], [kind])


def test_a_copied_region_is_no_measurement(patient):
    later = flair(256, 0.5)
    moved = later.pose @ np.linalg.inv(flair(200).pose)
    rings = [ring @ moved[:3, :3].T + moved[:3, 3] for ring in LEFT.contours(flair(200).grid, flair(200).pose)]
    copy = encoding.structure_set(later.study, later.images, [(LEFT.name, rings)])
    assert codes(patient(flair(200).objects, later.images, [copy]).analyse()) == ["copied_contour"]


def test_a_flair_changes_nothing_for_the_metastases(patient):
    person = patient(treated(0, 3), treated(30, 2))
    before = person.analyse()
    between, in_window = (replace(flair(200), day=number, lesions=[named(A, "Necrosis")]) for number in (15, 90))
    broken = replace(flair(200), day=20)
    person.add([*between.objects, *in_window.images, *broken.images[:9], *broken.images[10:], broken.segments])
    after = person.analyse()
    assert (codes(after), kinds(after)) == (["missing_slices"], ["metastasis", "metastasis", "necrosis"])
    assert after.result.lesions[:2] == before.result.lesions
    assert revisions_due(after) == [(15, 1)]
    assert [lesion.kind for lesion in after.reports[0].lesions] == ["necrosis"]
    assert len(person.add(contoured(100)).analyse().reports[0].time_points) == 3


def test_one_exam_measures_its_targets_on_the_t1_and_its_necrosis_on_the_flair(patient):
    t1 = visit(0)
    scan = replace(flair(200), day=0, pose=t1.pose)
    analysis = patient(scan.images, contoured(0, [A, B, RIGHT])).analyse()
    series = {point.regions: point.series_uid for point in analysis.result.time_points}
    assert series == {False: t1.images[0].SeriesInstanceUID, True: scan.images[0].SeriesInstanceUID}
    assert (codes(analysis), kinds(analysis)) == ([], ["metastasis", "metastasis", "necrosis"])
    assert [list(keys) for keys in first(analysis, "feature_keys")] == [["mr"], ["mr"], ["flair"]]


def test_a_series_of_no_known_kind_is_a_flair_by_a_rule_or_a_decision(patient):
    scan, blank = flair(200), {"SeriesDescription": "S7", "EchoTime": None, "InversionTime": None}
    objects = [*(changed(image, **blank) for image in scan.images), scan.segments]

    def images(person):
        return list(first(person.analyse(), "feature_keys")[0])

    assert images(patient(objects)) == ["mr"]
    assert images(patient(objects, rules={"names": {"flair": ["s7"]}})) == ["flair"]
    choice = {"structure_set": scan.segments.SOPInstanceUID, "series": scan.images[0].SeriesInstanceUID}
    assert images(patient(objects).decide("series", **choice)) == ["flair"]


def test_a_damaged_segmentation_is_a_hold_until_it_is_sent_again(patient):
    scan = flair(200)
    person = patient(contoured(465), scan.images, [changed(scan.segments, PixelData=scan.segments.PixelData[:100])])
    analysis = person.analyse()
    assert (codes(analysis), column(analysis, "role")) == (["unreadable"], ["pre"])
    analysis = person.add([scan.segments]).analyse()
    assert (codes(analysis), kinds(analysis)[2:]) == ([], ["necrosis", "necrosis"])


def test_one_side_can_be_left_out(patient):
    scan = flair(200)
    both = scan.segmented({"Necrosis": scan.mask(LEFT) | scan.mask(RIGHT)})
    analysis = patient(scan.images, [both]).decide("roi", roi=f"{ref(both)}L", use="none").analyse()
    assert first(analysis, "roi_name") == ["Necrosis (right)"]


def test_bevacizumab_takes_a_metastasis_out_of_training(patient):
    person = patient(treated(0, 3), treated(30, 2), contoured(100)).decide("bevacizumab", first_dose=day(60))
    assert person.analyse().result.lesions[0].outcomes[0].excluded == "bevacizumab before the outcome scan"


def test_real_oedema_has_its_published_volumes_and_shrinks_by_more_than_a_quarter(data, patient):
    objects = []
    for folder, number in (("baseline", 0), ("fu1", 38)):
        image, labels = (
            Volume.from_sitk(sitk.ReadImage(data / "proteas-nifti" / folder / f"{name}.nii.gz"))
            for name in ("fla", "tumor_mask")
        )
        study = encoding.PhantomStudy("P", day(number))
        images = flair_series(study, Volume(image.array * (4000 / image.array.max()), image.grid))
        objects += [*images, segmentation(study, images, image.grid, {"Oedema": labels.array == 3})]
    analysis = patient(objects).analyse()
    assert (codes(analysis), kinds(analysis)) == ([], ["oedema"])
    assert column(analysis, "volume_mm3") == approx([12_633, 2_143], abs=0.5)
    assert column(analysis, "volume_ratio")[1] == approx(2_143 / 12_633)


def test_a_late_flair_that_takes_the_oedema_supersedes_the_report_that_had_it(patient):
    first = clinic.visit(0)
    late = patient(first.images, [clinic.drawn(0, [*first.lesions, clinic.widened(first.lesions[0], "Edema", 6)])])
    late.analyse()
    reports = late.add(replace(flair(200), day=0, pose=first.pose).images).analyse().reports
    assert [(report.time_points[-1].regions, report.revision) for report in reports] == [(False, 2), (True, 1)]
