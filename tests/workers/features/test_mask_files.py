"""Masks as research tools write them."""

import shutil
from itertools import permutations, product

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from pytest import approx

from workers.features.batch import ImageAndMask, Request, measure_pairs
from workers.features.files import read_image, read_mask
from workers.features.limits import Unmeasurable
from workers.features.profiles import PROFILES
from workers.imaging.volume import Grid, Volume

VOLUME, MEAN = "original_shape_VoxelVolume", "original_firstorder_Mean"
GRID = Grid((14, 15, 16), np.array([3.0, -2, 7]), np.ones(3), np.eye(3))
VALUES = np.random.default_rng(0).integers(50, 150, GRID.shape).astype(np.int16)
BOX = np.pad(np.ones((4, 5, 6), np.uint8), ((2, 10), (3, 7), (1, 7)))


def measured(folder, image, mask, label=1):
    request = Request(recipe=PROFILES["paper"].mr, names=[VOLUME, MEAN], engine="numba")
    (outcome,) = measure_pairs([ImageAndMask(folder=folder, image=image, mask=mask, label=str(label))], request, 1)
    assert outcome.problem == ""
    return outcome.values


def write(path, array):
    sitk.WriteImage(Volume(array, GRID).to_sitk(), str(path))
    return path


@pytest.mark.parametrize(
    ("name", "image", "mask", "volume_mm3"),
    [
        ("labels_just_under_whole_numbers", "t1.nii", "labels.nii", 1000),
        ("nrrd_in_centimetres", "t1.nrrd", "mask.nrrd", 27_000),
        ("mask_with_rows_flipped", "t1.nii", "mask.nrrd", 1000),
        ("mask_in_layers", "t1.nrrd", "mask.seg.nrrd", 1000),
        ("sform_slightly_skew", "t1.nii", "mask.nii", 1000),
    ],
)
def test_a_field_case_has_its_volume(data, tmp_path, name, image, mask, volume_mm3):
    shutil.unpack_archive(data / "field-cases" / f"{name}.zip", tmp_path)
    assert measured(tmp_path, image, mask)[VOLUME] == approx(volume_mm3, rel=1e-4)


def test_a_cropped_mask_in_any_axis_order_covers_the_same_voxels(tmp_path):
    write(tmp_path / "t1.nii", VALUES)
    cropped = Volume(BOX, GRID).to_sitk()[1:9, 2:9, 1:]
    for order, flips in product(permutations(range(3)), product((False, True), repeat=3)):
        sitk.WriteImage(sitk.Flip(sitk.PermuteAxes(cropped, order), flips), str(tmp_path / "mask.nrrd"))
        assert measured(tmp_path, "t1.nii", "mask.nrrd") == approx({VOLUME: 120, MEAN: VALUES[BOX == 1].mean()})


@pytest.mark.parametrize("error", [-0.01, 0.01])
def test_a_label_that_is_stored_a_little_off_is_that_label(tmp_path, error):
    path = write(tmp_path / "mask.nii", (2 + error) * BOX + (1 - BOX))
    assert np.array_equal(read_mask(path, 2).array, BOX == 1)


def test_a_probability_map_is_refused(tmp_path):
    with pytest.raises(Unmeasurable, match="between whole numbers"):
        read_mask(write(tmp_path / "mask.nii", np.where(BOX, 1, 0.6)), 1)


def test_layers_that_use_one_value_again_are_numbered_on(tmp_path):
    layers = [Volume(array, GRID).to_sitk() for array in (BOX, np.roll(BOX, 2, axis=0))]
    sitk.WriteImage(sitk.Compose(layers), str(tmp_path / "mask.seg.nrrd"))

    first, second = (read_mask(tmp_path / "mask.seg.nrrd", label).array for label in (1, 2))

    assert np.array_equal(first, BOX) and np.array_equal(second, np.roll(BOX, 2, axis=0))


@pytest.mark.parametrize(("unit", "mm"), [("mm", 1), ("cm", 10), ("m", 1000), ("microns", 0.001), ("pixel", None)])
def test_an_nrrd_file_is_read_in_its_unit_or_refused(tmp_path, unit, mm):
    path = write(tmp_path / "t1.nrrd", VALUES)
    units = f'space units: "{unit}" "{unit}" "{unit}"\nspace origin'.encode()
    path.write_bytes(path.read_bytes().replace(b"space origin", units, 1))
    if mm is None:
        with pytest.raises(ValueError, match="Save it in mm"):
            read_image(path)
    else:
        np.testing.assert_allclose(read_image(path).grid.centres_mm(), mm * GRID.centres_mm())


def test_axes_that_are_far_off_square_are_refused_as_such(tmp_path):
    affine = np.eye(4)
    affine[0, 1] = np.tan(np.radians(5))
    nibabel.save(nibabel.Nifti1Image(VALUES, affine), tmp_path / "t1.nii.gz")
    with pytest.raises(ValueError, match=r"5\.0° off square"):
        read_image(tmp_path / "t1.nii.gz")
