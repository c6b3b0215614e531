import json

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import dcmread

from tests.support.patients import codes, reported
from tests.workers.input.objects import stacks_in
from workers.analysis.case import Case
from workers.dicom.dataset import open_dataset, pixels
from workers.dicom.doses import read_dose, read_dose_grid
from workers.dicom.folders import find
from workers.dicom.plans import read_plan
from workers.dicom.registrations import read_registration
from workers.dicom.series import load
from workers.dicom.structures import read_structure_set
from workers.imaging.doses.grid import total
from workers.imaging.shape import Solid
from workers.imaging.volume import Volume
from workers.offline import cases_of


@pytest.fixture
def analyses(data, tmp_path):
    def run(name):
        found = find([data / name], tmp_path, lambda _: None, lambda *_: None)
        return [reported(case) for case in cases_of(found, Case("", "", []))]

    return run


def test_the_proteas_course_is_one_lesion_with_its_volumes_and_doses(data, analyses):
    (analysis,) = analyses("proteas-course")
    (lesion,) = analysis.result.lesions

    assert codes(analysis) == []
    assert [one.role for one in lesion.observations] == ["pre", "intra", "follow-up"]
    visits = json.loads((data / "proteas-course/expected.json").read_text())
    for found, expected in zip(lesion.observations, visits, strict=True):
        assert f"{found.date:%Y%m%d}" == expected["date"]
        assert found.volume_mm3 == pytest.approx(expected["contour_volume_mm3"], abs=1)
        assert found.centroid_mm == pytest.approx(expected["centroid_mm"], abs=0.5)
        assert (found.dose and found.dose.fractions) == expected.get("fractions")
        assert (found.dose and found.dose.prescription_gy) == expected.get("prescription_gy")
        assert (found.dose and found.dose.max_gy) == pytest.approx(expected.get("max_dose_gy"), abs=0.05)


def test_gammaplans_tv_is_the_only_lesion_on_a_series_that_it_does_not_name(analyses):
    (analysis,) = analyses("gammaplan-mr")
    ((found,),) = [lesion.observations for lesion in analysis.result.lesions]

    assert (codes(analysis), found.roi_name) == ([], "TV")
    assert found.volume_mm3 == pytest.approx(3360, abs=1)


@pytest.mark.parametrize(
    ("name", "holds"),
    [
        ("gammaplan-5mets", {"missing_images"}),
        ("eclipse-phantom", {"missing_images"}),
        ("nelms", {"conflicting_versions", "missing_images"}),
        ("dose-variants", {"unplaced_dose"}),
        ("mr-encodings", set()),
    ],
)
def test_an_export_without_a_contoured_mr_gives_no_report(analyses, name, holds):
    found = analyses(name)

    assert {code for analysis in found for code in codes(analysis)} == holds
    assert not any(analysis.reports or analysis.result.lesions for analysis in found)


def test_each_pair_of_nelms_doses_that_share_a_uid_is_held(analyses):
    assert codes(*analyses("nelms")).count("conflicting_versions") == 3


def test_raw_data_and_routine_scans_are_listed(analyses):
    unused = " ".join(line for analysis in analyses("mr-encodings") for line in analysis.unused)
    assert (unused.count("Raw Data"), unused.count("images only")) == (1, 2)


def test_the_mim_contours_give_ibsis_image_and_mask(data, analyses):
    folder = data / "ibsi/mr-sts-002"
    image, expected = (
        Volume.from_sitk(sitk.DICOMOrient(sitk.ReadImage(folder / f"nifti/MR_T1_{name}.nii.gz"), "LPS"))
        for name in ("image", "mask")
    )
    volume = load(*stacks_in(sorted((folder / "dicom/image").iterdir())))
    contours = read_structure_set(folder / "dicom/mask/RS.dcm")

    mask = Solid((contours.shape(contours.rois[0]),)).rasterise(volume.grid)

    filled = np.rint(volume.grid.to_index(mask.grid.centres_mm()[mask.array.ravel()]))
    assert len(filled) == 17_090
    assert np.array_equal(filled[:, ::-1], np.argwhere(expected.array))
    assert np.array_equal(volume.array, image.array)
    assert codes(*analyses("ibsi/mr-sts-002/dicom")) == []


def test_five_transfer_syntaxes_decode_alike(data):
    paths = sorted((data / "mr-encodings/transfer-syntaxes").iterdir())
    plain = np.frombuffer(dcmread(paths[0]).PixelData, "<u2")

    assert [np.array_equal(pixels(open_dataset(path)).ravel(), plain) for path in paths] == [True] * 5


@pytest.mark.parametrize("name", ["philips_classic", "philips_enhanced_11"])
def test_classic_and_enhanced_mr_are_read_as_itk_reads_them(data, name):
    folder = data / "mr-encodings" / name
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)) if "classic" in name else folder / "0001.dcm"
    expected = Volume.from_sitk(sitk.DICOMOrient(sitk.ReadImage(files, sitk.sitkFloat64), "LPS"))

    found = load(*stacks_in(sorted(folder.iterdir())))

    np.testing.assert_allclose(found.array, expected.array, rtol=1e-6)
    np.testing.assert_allclose(found.grid.centres_mm()[::997], expected.grid.centres_mm()[::997], atol=0.02)


def test_raystations_beams_sum_to_its_plan(data):
    paths = sorted((data / "dose-variants/raystation14_proton").iterdir())
    whole, *beams = map(read_dose_grid, paths)

    kinds = [(dose.summation, dose.dose_type, dose.beams) for dose in map(read_dose, paths)]
    assert kinds == [("PLAN", "EFFECTIVE", ()), ("BEAM", "EFFECTIVE", (1,)), ("BEAM", "EFFECTIVE", (2,))]
    np.testing.assert_allclose(total(beams).gy, whole.gy, atol=1e-4)


def test_monacos_files_are_read_without_preamble_or_meta(data):
    plan_path, dose_path = sorted((data / "dose-variants/monaco").iterdir())
    raw = dcmread(dose_path, force=True)
    expected_gy = np.frombuffer(raw.PixelData, f"<u{raw.BitsAllocated // 8}") * float(raw.DoseGridScaling)

    assert read_dose(dose_path).plan_uid == read_plan(plan_path).uid
    np.testing.assert_allclose(read_dose_grid(dose_path).gy.ravel(), expected_gy, rtol=1e-6)


def test_eclipses_reg_is_the_identity_between_its_two_frames(data):
    found = read_registration(*(data / "eclipse-phantom").glob("RE.*"))
    frames = {read_structure_set(path).frame_uid for path in (data / "eclipse-phantom").glob("RS.*")}

    assert frames <= {found.frame_uid, *found.matrices}
    np.testing.assert_allclose(*found.matrices.values(), np.eye(4), atol=1e-9)


def test_eclipses_rois_have_their_nominal_sizes_and_holes(data):
    sets = map(read_structure_set, (data / "eclipse-phantom").glob("RS.*"))
    shapes = {roi.name: one.shape(roi) for one in sets for roi in one.rois if roi.rings}
    (holed,) = shapes["10mm_holed_circs"].planes

    for diameter_mm in (1, 2, 5):
        disc_mm3 = np.pi * diameter_mm**2 / 4 * 2.5
        assert shapes[f"{diameter_mm}mm_circle"].volume_mm3 == pytest.approx(disc_mm3, rel=0.02)
    assert shapes["6mm_sphere"].volume_mm3 == pytest.approx(np.pi * 6**3 / 6, rel=0.02)
    areas_mm2 = sorted(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 for x, y in (ring.T for ring in holed.rings))
    assert areas_mm2[-1] == pytest.approx(np.pi * 25, rel=0.01)
    assert holed.area_mm2 == pytest.approx(areas_mm2[-1] - sum(areas_mm2[:-1]))
