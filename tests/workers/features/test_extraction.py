import os
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

import workers
from workers.features.extraction import Unmeasurable, extract, feature_mask, head_statistics, prepare, warm_up
from workers.features.perturbation import perturbed_features
from workers.features.preparation.lattice import bounds, box
from workers.features.profiles import PROFILES
from workers.imaging.volume import Volume

STANDARD, PAPER = PROFILES["standard"], PROFILES["paper"]


def window_of(mask):
    start, stop = bounds(mask.array)
    return Volume(mask.array[box(start, stop)], mask.grid.window(start, stop))


def test_a_hash_follows_the_settings_and_not_the_name():
    assert replace(STANDARD, name="other").hash == STANDARD.hash
    assert len({STANDARD.hash, PAPER.hash, replace(STANDARD, flair=replace(STANDARD.flair, padding_mm=9)).hash}) == 3


@pytest.mark.parametrize("spacing_mm", [(1, 1, 1), (0.5, 0.5, 2), (0.45, 0.45, 4.4)])
def test_a_mask_on_a_window_gives_the_same_values(ball, spacing_mm):
    image, mask = ball(7, spacing_mm)
    assert extract(image, window_of(mask), PAPER.flair) == extract(image, mask, PAPER.flair)


@pytest.mark.parametrize("engine", ["numba", "pyradiomics"])
def test_named_features_have_the_values_and_order_of_the_whole_set(ball, engine):
    image, mask = ball(4)
    names = ["original_shape_Sphericity", "log-sigma-2-0-mm-3D_glrlm_RunEntropy", "wavelet-HLH_glcm_MCC"]
    everything = extract(image, mask, PAPER.flair)
    some = extract(image, mask, PAPER.flair, names=names[::-1], engine=engine)
    assert list(some) == names
    assert some == pytest.approx({name: everything[name] for name in names})


def test_a_misspelt_name_is_refused_with_the_nearest(ball):
    with pytest.raises(ValueError, match="Did you mean original_glcm_Contrast"):
        extract(*ball(4), PAPER.mr, names=["original_glcm_Contrst"])


def test_an_image_on_the_feature_mask_is_not_interpolated_again(ball):
    scan, drawn = ball(6, (0.45, 0.45, 4.4))
    mask = feature_mask(window_of(drawn), scan.grid, STANDARD.dose)
    dose = Volume(np.random.default_rng(0).uniform(10, 30, mask.grid.shape), mask.grid)
    values = extract(dose, mask, STANDARD.dose)
    assert values["original_firstorder_Maximum"] == dose.array[mask.array].max()
    assert values["original_shape_MeshVolume"] == extract(scan, drawn, PAPER.mr)["original_shape_MeshVolume"]
    _, used = prepare(scan, drawn, PAPER.mr, None)
    assert mask.grid.centres_mm()[mask.array.ravel()] == pytest.approx(used.grid.centres_mm()[used.array.ravel()])


@pytest.mark.parametrize("gain", [3, 1.7, 0.013])
def test_gain_changes_no_standard_feature(data, read, gain):
    image = read(data / "pyradiomics-baseline/brain2_image.nrrd")
    mask = read(data / "pyradiomics-baseline/brain2_label.nrrd")
    louder = Volume(image.array * gain, image.grid)
    assert extract(louder, mask, STANDARD.mr) == pytest.approx(extract(image, mask, STANDARD.mr), rel=1e-8, abs=1e-9)


def test_gain_changes_no_standard_feature_of_flat_tissue(ball):
    image, mask = ball(11, (0.8, 0.8, 1))
    flat = np.where(ball(9, (0.8, 0.8, 1))[1].array, 900, image.array)
    quiet, loud = (extract(Volume(flat * gain, image.grid), mask, STANDARD.mr) for gain in (1, 1.7))
    assert loud == pytest.approx(quiet, rel=1e-8, abs=1e-9)


@pytest.mark.parametrize(("axis", "band"), [(0, "HLL"), (1, "LHL"), (2, "LLH")])
def test_stripes_along_x_y_or_z_are_in_the_wavelet_band_that_is_named_for_it(ball, axis, band):
    scan, mask = ball(5)
    stripes = Volume(500 + 100.0 * (np.indices(scan.grid.shape)[2 - axis] % 2), scan.grid)
    names = {one: f"wavelet-{one}_firstorder_Variance" for one in ("HLL", "LHL", "LLH")}
    found = extract(stripes, mask, PAPER.mr, names=list(names.values()))
    assert [one for one, name in names.items() if found[name] > 1] == [band]


def test_a_dose_of_15_to_24_gy_has_18_grey_levels(ball):
    scan, _ = ball(1)
    ramp = Volume(15.25 + 0.5 * (np.indices(scan.grid.shape)[2] - 10), scan.grid)
    found = extract(ramp, with_voxels(scan.grid, np.s_[10:15, 10:15, 10:28]), STANDARD.dose)
    assert found["original_firstorder_Entropy"] == pytest.approx(np.log2(18))


def test_head_statistics_ignore_noisy_air(ball):
    image, head = ball(30, field_mm=64)
    tissue = image.array[head.array]
    for air_voxels in (0, 60):
        array = np.pad(image.array * head.array, air_voxels)
        array = np.where(array > 0, array, np.random.default_rng(0).rayleigh(20, array.shape))
        found = head_statistics(Volume(array, replace(image.grid, size=array.shape)))
        assert (found.mean, found.sd) == pytest.approx((tissue.mean(), tissue.std()), rel=0.01)


def with_voxels(grid, *voxels):
    inside = np.zeros(grid.shape, dtype=bool)
    for voxel in voxels:
        inside[voxel] = True
    return Volume(inside, grid)


@pytest.mark.parametrize("engine", ["numba", "pyradiomics"])
@pytest.mark.parametrize(
    ("spacing_mm", "voxels", "reason"),
    [
        ((1, 1, 1), [], "no voxel"),
        ((1, 1, 1), [(5, 5, 5)], "under three voxels"),
        ((1, 1, 1), [np.s_[5, 5, 2:9]], "single line"),
        ((1, 1, 1), [np.s_[2:9:2, 2:9:2, 2:9:2]], "No two voxels"),
        ((0.5, 0.5, 4), [np.s_[2, 5:20, 5:20]], "one slice"),
    ],
)
def test_a_degenerate_contour_is_refused_with_its_reason(ball, engine, spacing_mm, voxels, reason):
    image, _ = ball(1, spacing_mm, field_mm=20)
    with pytest.raises(Unmeasurable, match=reason):
        extract(image, with_voxels(image.grid, *voxels), PAPER.mr, engine=engine)


@pytest.mark.parametrize("engine", ["numba", "pyradiomics"])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda array: np.full_like(array, 7), "one value"),
        (lambda array: array * 1000.0, "grey levels"),
        (lambda array: np.where(array > 600, np.nan, array), "not finite"),
    ],
)
def test_unusable_values_are_refused_with_their_reason(ball, engine, change, reason):
    image, mask = ball(5)
    with pytest.raises(Unmeasurable, match=reason):
        extract(Volume(change(image.array), image.grid), mask, PAPER.mr, engine=engine)


def test_a_contour_too_large_is_refused(ball):
    with pytest.raises(Unmeasurable, match="limit of 8,000 cc"):
        extract(*ball(140, (10, 10, 10), field_mm=300), PAPER.mr)


@pytest.mark.parametrize(("shift_mm", "error"), [(0.4, ValueError), (50, Unmeasurable)])
def test_a_mask_that_is_not_on_the_scan_is_refused(ball, shift_mm, error):
    image, mask = ball(5)
    with pytest.raises(error, match=r"do not coincide|beyond the image"):
        extract(image, Volume(mask.array, replace(mask.grid, origin_mm=mask.grid.origin_mm + shift_mm)), PAPER.mr)


def peak_mb(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_a_110_cc_lesion_takes_little_memory(ball):
    image, mask = ball(29.8, field_mm=72)
    warm_up()
    assert mask.array.sum() > 110_000
    assert peak_mb(lambda: extract(image, mask, STANDARD.flair)) < 100


def test_memory_follows_the_lesion_and_not_the_scan(ball):
    small, mask = ball(4, (0.5, 0.5, 0.6))
    scan = Volume(np.zeros((300, 512, 512), np.int16), replace(small.grid, size=(512, 512, 300)))
    scan.array[tuple(map(slice, small.grid.shape))] = small.array
    warm_up()
    assert peak_mb(lambda: extract(scan, window_of(mask), PAPER.mr)) < 20


def test_threads_give_the_same_values(ball):
    cases = [ball(6, (0.8, 0.8, 1.5), seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda case: extract(*case, STANDARD.flair), cases))
    assert together == [extract(*case, STANDARD.flair) for case in cases]


def test_nothing_is_left_to_compile_after_warming_up(ball):
    def compiled():
        modules = [module for name, module in sys.modules.items() if name.startswith("workers.features.")]
        kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)}
        return {(kernel.__name__, signature) for kernel in kernels for signature in kernel.signatures}

    warm_up()
    before = compiled()
    for spacing_mm in ((1, 1, 1), (0.5, 0.6, 3)):
        scan, mask = ball(6, spacing_mm)
        for dtype in (np.uint8, np.uint16, np.int32, np.float32, np.float64):
            array, inside = np.asfortranarray(scan.array.astype(dtype)), np.asfortranarray(mask.array)
            array.flags.writeable = inside.flags.writeable = False
            for recipe in (STANDARD.flair, PAPER.mr):
                extract(Volume(array, scan.grid), Volume(inside, scan.grid), recipe)
        perturbed_features(scan, mask, PAPER.mr, n=2)
    assert before
    assert compiled() == before


def test_kernels_are_cached_when_the_package_cannot_be_written(tmp_path):
    for package in ("features", "imaging"):
        folder = tmp_path / "workers" / package
        shutil.copytree(Path(workers.__file__).parent / package, folder, ignore=shutil.ignore_patterns("__pycache__"))
        # Permissions do not stop root, and a file in the cache folder's place stops everyone.
        for inner in [folder, *filter(Path.is_dir, folder.iterdir())]:
            (inner / "__pycache__").touch()
    (tmp_path / "workers/__init__.py").touch()
    program = (
        "import numpy as np; from workers.features.classes.shape import _covariance as kernel;"
        "kernel(np.ones((2, 2, 2), bool), np.ones(3)); print(len(kernel.stats.cache_hits), kernel.stats.cache_path)"
    )
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}
    for hits in (0, 1):
        printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True)
        assert printed.startswith(f"{hits} {tmp_path / 'cache'}")
