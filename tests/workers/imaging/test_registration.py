from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from service.phantom import anatomy
from service.phantom.anatomy import head_motion, scan_grid
from tests.support.visit_pairs import random_pair, score
from workers.imaging.registration.fitting import check, register, sketch
from workers.imaging.rigid import inverse, move
from workers.imaging.volume import Volume

PROBES_MM = np.vstack([45 * np.eye(3), -45 * np.eye(3)])
POSE = head_motion((9, -6, 11), (12, -9, 14))
STYLES = ["blobs", "skull", "soft blobs", "texture", "waves"]


def error_mm(fit, pose):
    return np.linalg.norm(move(fit.matrix @ pose, PROBES_MM) - PROBES_MM, axis=1).max()


def scanned(head, pose, spacing_mm=(2, 2, 2), field_mm=(176, 208, 168), ct=False):
    grid = scan_grid(spacing_mm, pose[:3, 3], np.eye(3), field_mm)
    return sketch(anatomy.image(head, [], grid, pose, noise_seed=int(pose[0, 3] != 0), ct=ct), ct=ct)


def plain_head(style, head, pose, later, spacing_mm=(2, 2, 2)):
    """An ellipsoid with little in it. Its lesion shrinks, and each scan has its own noise and bias field."""
    rng, noise = np.random.default_rng(head), np.random.default_rng([head, later])
    grid = scan_grid(spacing_mm, np.zeros(3), np.eye(3), (190, 210, 180))
    scanner = grid.centres_mm()
    points = move(inverse(pose), scanner)
    reach = np.linalg.norm(points / (np.array([66, 82, 60]) * rng.uniform(0.93, 1.07, 3)), axis=1)
    values = np.full(len(points), 400.0)
    if style in ("blobs", "skull"):
        for _ in range(4):
            inside = np.linalg.norm((points - rng.uniform(-32, 32, 3)) / rng.uniform(6, 16, 3), axis=1) < 1
            values[inside] = rng.choice([150, 280, 550])
    if style == "soft blobs":
        for _ in range(6):
            distance = np.linalg.norm(points - rng.uniform(-35, 35, 3), axis=1) / rng.uniform(8, 16)
            values += rng.choice([-120, 120]) * np.exp(-(distance**2) / 2)
    if style == "texture":
        field = ndimage.gaussian_filter(rng.standard_normal((64, 64, 64)), 2.5)
        values += 40 * ndimage.map_coordinates(field / field.std(), points.T / 4 + 32, order=1)
    if style == "waves":
        values += 50 * np.sin(points / rng.uniform(8, 16, 3) + rng.uniform(0, 6, 3)).prod(axis=1)
    if style == "skull":
        values[reach > 0.92] = 800
    values[np.linalg.norm(points - (25, 20, 15), axis=1) < (6 if later else 9)] = 900
    bias = 1 + scanner @ noise.uniform(-1, 1, 3) * 0.0015
    values = np.where(reach < 1, values, 0) * bias + noise.normal(0, 20, len(values))
    return sketch(Volume(np.abs(values).reshape(grid.shape).astype(np.float32), grid))


@pytest.mark.parametrize(
    ("pose", "spacing_mm", "field_mm"),
    [
        (head_motion((20, 0, 0), (30, 0, 0)), (2, 2, 2), (176, 208, 168)),
        (head_motion((0, 20, 0), (1, 0, 30)), (2, 2, 5), (176, 208, 168)),
        (head_motion((0, 0, 20), (1, 30, 0)), (2, 2, 3), (176, 208, 60)),
    ],
)
def test_the_largest_motion_is_recovered_with_thick_slices_and_partial_coverage(pose, spacing_mm, field_mm):
    fit = register(scanned(0, np.eye(4)), scanned(0, pose, spacing_mm, field_mm))
    assert fit.is_good
    assert error_mm(fit, pose) < 0.5


def test_a_head_in_a_wide_field_is_registered_without_the_air_round_it():
    first, second = (scanned(0, pose, field_mm=(256, 256, 180)) for pose in (np.eye(4), POSE))
    assert max(first.grid.size) <= 108
    assert error_mm(register(first, second), POSE) < 0.1


def test_two_scans_of_thick_slices_are_not_drawn_slice_onto_slice():
    pair = random_pair(99)
    assert pair.first.spacing_mm[2] == pair.second.spacing_mm[2] == 5
    assert score(pair).error_mm < 0.35


def test_a_ct_is_registered_to_an_mr():
    fit = register(scanned(0, np.eye(4)), scanned(0, POSE, ct=True))
    assert fit.is_good
    assert error_mm(fit, POSE) < 0.5


@pytest.mark.parametrize("style", STYLES)
def test_a_plain_head_is_registered(style):
    fit = register(plain_head(style, 1, np.eye(4), False), plain_head(style, 1, POSE, True))
    assert fit.is_good
    assert error_mm(fit, POSE) < 0.5


def test_another_plain_head_with_the_same_lesion_fails_the_check():
    assert not register(plain_head("blobs", 1, np.eye(4), False), plain_head("blobs", 2, POSE, True)).is_good


def test_a_registration_that_is_5_mm_off_fails_the_check():
    fixed, moving = scanned(0, np.eye(4)), scanned(0, POSE)
    assert check(fixed, moving, inverse(POSE)).is_good
    assert check(fixed, moving, head_motion(shift_mm=(0.6, 0.6, 0.6)) @ inverse(POSE)).is_good
    assert not check(fixed, moving, head_motion(shift_mm=(3, 3, 3)) @ inverse(POSE)).is_good


def test_a_blank_scan_fails_the_check():
    fixed = scanned(0, np.eye(4), (4, 4, 4))
    assert not register(fixed, sketch(replace(fixed, array=np.zeros_like(fixed.array)))).is_good
