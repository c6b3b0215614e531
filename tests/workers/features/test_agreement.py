"""Our values against PyRadiomics, which does its own resampling from the whole scan."""

import numpy as np
import pytest
import radiomics
import SimpleITK as sitk
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from radiomics.imageoperations import resampleImage
from scipy.ndimage import distance_transform_edt, gaussian_filter
from scipy.spatial.transform import Rotation

from workers.features.classes import mesh
from workers.features.classes.maximal_correlation import mean_maximal_correlation
from workers.features.extraction import Unmeasurable, extract, feature_mask, feature_names, head_statistics, prepare
from workers.features.files import read_image, read_mask
from workers.features.profiles import PROFILES
from workers.imaging.volume import Grid, Volume

TUMOURS = {
    "brain1": ("pyradiomics-baseline/brain1_image.nrrd", "pyradiomics-baseline/brain1_label.nrrd", 1),
    "brain2": ("pyradiomics-baseline/brain2_image.nrrd", "pyradiomics-baseline/brain2_label.nrrd", 1),
    "metastasis": ("proteas-nifti/baseline/t1c.nii.gz", "proteas-nifti/baseline/tumor_mask.nii.gz", 2),
    "oedema": ("proteas-nifti/fu1/fla.nii.gz", "proteas-nifti/fu1/tumor_mask.nii.gz", 3),
}


def assert_agree(ours, theirs):
    assert list(ours) == list(theirs)
    # Where the true value is 0, these four are the square root of a rounding error, which is about 1e-8.
    roots = ("MCC", "Imc2", "LeastAxisLength", "Flatness")
    wrong = {
        name: (ours[name], value)
        for name, value in theirs.items()
        if not abs(ours[name] - value) <= 1e-6 * abs(value) + (1e-7 if name.endswith(roots) else 1e-9)
    }
    assert not wrong


def as_pyradiomics_needs(image, mask, recipe):
    """The standard profile as the manual defines it: standardise, let PyRadiomics resample, and round."""
    if not recipe.standardise:
        return image.to_sitk(), mask.to_sitk()
    head = head_statistics(image)
    standardised = Volume((image.array.astype(float) - head.mean) / head.sd * 100, image.grid).to_sitk()
    resampled, mask = resampleImage(
        standardised, mask.to_sitk(), resampledPixelSpacing=[1, 1, 1], padDistance=recipe.padding_mm
    )
    values = Volume.from_sitk(resampled)
    return Volume(np.rint(values.array * 2**30) / 2**30, values.grid).to_sitk(), mask


def dose_around(mask):
    """A plan's shape: 18 Gy at the contour, rising inside it and falling outside."""
    depth_mm = distance_transform_edt(mask.array) - distance_transform_edt(~mask.array)
    return Volume(gaussian_filter(36 / (1 + np.exp(-depth_mm / 4)), 1.5), mask.grid)


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("tumour", TUMOURS)
def test_real_tumours_agree_on_mr(data, read, pyradiomics, tumour, profile):
    image, mask, label = TUMOURS[tumour]
    recipe = PROFILES[profile].flair if tumour == "oedema" else PROFILES[profile].mr
    ours = extract(read_image(data / image), read_mask(data / mask, label), recipe)
    assert len(ours) == (1316 if tumour == "oedema" else 851)
    assert tuple(ours) == feature_names(recipe)
    labels = read(data / mask)
    drawn = Volume(labels.array == label, labels.grid)
    assert_agree(ours, pyradiomics(*as_pyradiomics_needs(read(data / image), drawn, recipe), recipe))


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("tumour", ["brain2", "metastasis"])
def test_real_tumours_agree_on_dose(data, pyradiomics, tumour, profile):
    recipe = PROFILES[profile].dose
    drawn = read_mask(data / TUMOURS[tumour][1], TUMOURS[tumour][2])
    mask = feature_mask(drawn, drawn.grid, recipe)
    dose = dose_around(mask)
    assert_agree(extract(dose, mask, recipe), pyradiomics(dose.to_sitk(), mask.to_sitk(), recipe))


def random_mask(form, shape, random):
    inside = np.zeros(shape, dtype=bool)
    extent = random.integers(2, 4, 3) if form == "tiny" else random.integers(4, 7, 3)
    start = random.integers(0, 2, 3) * (shape - extent) if form == "at the edge" else (shape - extent) // 2
    block = inside[tuple(map(slice, start, start + extent))]
    block[:] = random.random(block.shape) < (0.3 if form == "ragged" else 0.9)
    if form == "hollow":
        block[1:-1, 1:-1, 1:-1] = False
    if form == "in two parts":
        block[:, :, 1:3] = False
    return inside


@pytest.mark.parametrize("form", ["tiny", "hollow", "in two parts", "at the edge", "ragged"])
@settings(max_examples=14)
@given(
    seed=st.integers(0, 2**32),
    profile=st.sampled_from(list(PROFILES)),
    kind=st.sampled_from(["mr", "dose", "flair"]),
    spacing_mm=st.sampled_from([(1, 1, 1), (0.5, 0.5, 1), (0.8, 0.9, 2.3), (1, 1, 3), (1.3, 0.7, 1.1)]),
    dtype=st.sampled_from([np.int16, np.uint16, np.float64]),
)
def test_random_masks_agree(pyradiomics, form, seed, profile, kind, spacing_mm, dtype):
    random = np.random.default_rng(seed)
    size = tuple(random.integers(13, 18, 3).tolist())
    direction = Rotation.random(random_state=random).as_matrix()
    grid = Grid(size, random.uniform(-150, 150, 3), np.array(spacing_mm, dtype=float), direction)
    texture = gaussian_filter(random.normal(size=grid.shape), 2 if kind == "dose" else 1)
    texture /= np.abs(texture).max()
    image = Volume(24 + 6 * texture if kind == "dose" else (400 + 200 * texture).astype(dtype), grid)
    mask = Volume(random_mask(form, np.array(grid.shape), random), grid)
    recipe = getattr(PROFILES[profile], kind)
    try:
        ours = extract(image, mask, recipe)
    except Unmeasurable:
        assume(False)
    assert_agree(ours, pyradiomics(*as_pyradiomics_needs(image, mask, recipe), recipe))


@pytest.mark.parametrize("corner", [0, -5])
def test_single_precision_agrees_at_the_edges(ball, pyradiomics, corner):
    scan, _ = ball(1, field_mm=12)
    image = Volume(scan.array.astype(np.float32) / 3, scan.grid)
    inside = np.roll(np.pad(np.ones((5, 5, 5), dtype=bool), (0, 7)), corner, axis=(0, 1, 2))
    mask, recipe = Volume(inside, scan.grid), PROFILES["paper"].flair
    assert_agree(extract(image, mask, recipe), pyradiomics(image.to_sitk(), mask.to_sitk(), recipe))


def test_a_mask_whose_header_is_rounded_differently_agrees(ball, pyradiomics):
    image, mask = ball(5, (0.9, 0.9, 1.7), field_mm=30)
    turned = Rotation.from_rotvec([1e-6, 2e-6, 0]).as_matrix()
    mask = Volume(mask.array, Grid(mask.grid.size, mask.grid.origin_mm + 1e-4, mask.grid.spacing_mm + 1e-6, turned))
    recipe = PROFILES["paper"].mr
    assert_agree(extract(image, mask, recipe), pyradiomics(image.to_sitk(), mask.to_sitk(), recipe))


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    spacing_mm=st.tuples(*[st.sampled_from([0.25, 0.43, 0.5, 0.6, 1.0, 1.2, 3.0, 4.4])] * 3),
)
def test_resampling_from_a_crop_gives_every_voxel_of_pyradiomics(seed, spacing_mm):
    random = np.random.default_rng(seed)
    direction = Rotation.random(random_state=random).as_matrix()
    grid = Grid(
        tuple(random.integers(10, 70, 3).tolist()), random.uniform(-150, 150, 3), np.array(spacing_mm), direction
    )
    image = Volume(random.integers(0, 900, grid.shape, dtype=np.int16), grid)
    start = random.integers(0, np.array(grid.shape) - 6)
    inside = np.zeros(grid.shape, dtype=bool)
    inside[tuple(map(slice, start, start + 7))] = random.random((7, 7, 7)) < 0.7
    mask = Volume(inside, grid)
    theirs = resampleImage(image.to_sitk(), mask.to_sitk(), resampledPixelSpacing=[1, 1, 1], padDistance=5)
    for volume, expected in zip(prepare(image, mask, PROFILES["paper"].mr, None), theirs, strict=True):
        assert np.array_equal(volume.array, sitk.GetArrayFromImage(expected))


@pytest.mark.parametrize("dtype", [np.uint16, np.float64])
def test_samples_on_voxel_centres_round_as_in_pyradiomics(ball, pyradiomics, dtype):
    scan, mask = ball(4, (0.6, 0.6, 1), field_mm=90)
    image, recipe = Volume(scan.array.astype(dtype), scan.grid), PROFILES["paper"].mr
    assert_agree(extract(image, mask, recipe), pyradiomics(image.to_sitk(), mask.to_sitk(), recipe))


def test_every_marching_cubes_case_agrees():
    spacing_mm = np.array([2.3, 0.7, 1.1])
    for case in range(1, 256):
        inside = np.pad(np.unpackbits(np.uint8(case)).reshape(2, 2, 2).astype(bool), 1)
        area, volume, diameters = radiomics.cShape.calculate_coefficients(inside, spacing_mm)
        assert mesh.area_and_volume(inside, spacing_mm) == pytest.approx((area, volume), rel=1e-12)
        assert mesh.diameters(inside, spacing_mm) == pytest.approx(diameters, rel=1e-12)


@settings(max_examples=200)
@given(seed=st.integers(0, 2**32), size=st.integers(2, 120), density=st.floats(0.01, 1), band=st.integers(1, 120))
def test_the_maximal_correlation_is_lapacks_second_eigenvalue(seed, size, density, band):
    random = np.random.default_rng(seed)
    counts = np.tril(np.triu(random.integers(1, 9, (size, size)) * (random.random((size, size)) < density)), band)
    counts += counts.T
    present = counts[np.ix_(counts.any(axis=0), counts.any(axis=0))]
    assume(len(present) > 1)
    root = np.sqrt(present.sum(axis=0))
    expected = np.sort(np.abs(np.linalg.eigvalsh(present / np.outer(root, root))))[-2]
    assert mean_maximal_correlation(counts[None].astype(np.uint32)) == pytest.approx(expected, abs=1e-7)


def test_the_two_engines_agree(ball):
    image, mask = ball(4, (0.8, 0.8, 2))
    recipe = PROFILES["standard"].flair
    assert_agree(extract(image, mask, recipe), extract(image, mask, recipe, engine="pyradiomics"))
