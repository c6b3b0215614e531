import numpy as np
import pytest

from service.phantom.anatomy import PhantomLesion, head_motion
from tests.workers.input.objects import cube, dose_grid, grid, ramp_gy, square
from workers.imaging.doses.dvh import dvh, eqd2_gy
from workers.imaging.doses.grid import total
from workers.imaging.doses.isodose import cloud
from workers.imaging.shape import Solid
from workers.imaging.stacking import stack

FINE = grid((1, 1, 1), field_mm=(51, 51, 51))


def sphere(radius_mm, centre_mm=(0, 0, 0), on=FINE):
    return Solid((stack(PhantomLesion("GTV", centre_mm, (radius_mm,) * 3).contours(on, np.eye(4))),))


def peak_gy(points_mm, centre_mm=(0, 0, 0)):
    """30 Gy at the centre, falling by 1.5 Gy a millimetre."""
    return np.maximum(30 - 1.5 * np.linalg.norm(points_mm - centre_mm, axis=1), 0)


@pytest.mark.parametrize(("radius_mm", "tilt_deg"), [(2, 0), (8, 0), (8, 25)])
def test_a_sphere_in_a_ramp_has_the_dvh_of_its_caps(radius_mm, tilt_deg):
    solid = sphere(radius_mm, (0.2, 0.1, 0.3), grid((1, 1, 1), head_motion((tilt_deg, 0, 0))[:3, :3]))
    heights = np.linspace(0.95, -0.95, 39)

    found = dvh(solid, [dose_grid(lambda points: 30 + points[:, 2], FINE)])

    doses_gy = [found.dose_to_gy((1 - h) ** 2 * (2 + h) / 4) for h in heights]
    assert doses_gy == pytest.approx(30.3 + radius_mm * heights, abs=0.05)
    assert (np.diff(found.curve_gy) <= 0).all()


def test_a_hole_gets_no_samples():
    tube = Solid((stack([square(side, z) for z in range(-4, 5) for side in (20, 10)]),))

    found = dvh(tube, [dose_grid(lambda points: np.abs(points[:, :2]).max(axis=1), FINE)])

    assert (found.min_gy, found.max_gy) == pytest.approx((5, 10), abs=0.05)
    assert found.mean_gy == pytest.approx(2 * (1000 - 125) / (3 * 75), abs=0.03)


@pytest.mark.parametrize("order", [1, -1])
def test_the_overlap_of_two_shapes_counts_once(order):
    """Cubes from x = -5 to 5 and from 1 to 9 leave a slab of 4 x 8 x 8 mm round x = 7 outside the first."""
    solid = Solid((stack(cube(10)), stack(cube(8, (5, 0, 0))))[::order])
    middle_mm = 256 * 7 / 1256

    found = dvh(solid, [dose_grid(lambda points: 30 + points[:, 0], FINE)])

    assert (found.volume_mm3, solid.shared_mm3(Solid((stack(cube(20)),)))) == pytest.approx((1256, 1256), rel=0.005)
    assert (found.mean_gy, solid.centroid_mm[0]) == pytest.approx((30 + middle_mm, middle_mm), abs=0.03)


def test_a_grid_that_covers_half_leaves_the_volume_whole():
    found = dvh(Solid((stack(cube()),)), [dose_grid(ramp_gy, grid(centre_mm=(20, 0, 0)))])

    assert (found.volume_mm3, found.covered_fraction) == pytest.approx((1000, 0.5), rel=0.01)
    assert not found.is_whole


def test_the_maximum_is_that_of_the_hottest_node():
    assert dvh(sphere(8), [dose_grid(peak_gy, FINE)]).max_gy == 30


@pytest.mark.parametrize("level_gy", [6, 12, 20])
@pytest.mark.parametrize("on", [FINE, grid((0.5, 1, 1.25), head_motion((20, 0, 30))[:3, :3], (50, 44, 40))])
def test_an_isodose_volume_is_that_of_its_sphere(level_gy, on):
    found = cloud(sphere(3), dose_grid(peak_gy, on), level_gy, [])
    assert found.volume_mm3 == pytest.approx(4 / 3 * np.pi * ((30 - level_gy) / 1.5) ** 3, rel=0.015)


def test_a_cloud_is_empty_above_the_maximum_and_unknown_where_it_leaves_the_grid():
    box = dose_grid(peak_gy, grid((1, 1, 1), field_mm=(21, 21, 21)))

    assert cloud(sphere(3), box, 31, []).volume_mm3 == 0
    assert cloud(sphere(3), box, 12, []) is None


def test_a_neighbours_cloud_is_left_out_until_the_two_join():
    left, right = (-8, 0, 0), (8, 0, 0)
    both = dose_grid(lambda points: np.maximum(peak_gy(points, left), peak_gy(points, right)), FINE)

    apart, joined = (cloud(sphere(3, left), both, gy, [sphere(3, right)]) for gy in (21, 12))

    assert (apart.shared, joined.shared) == (False, True)
    assert apart.volume_mm3 == pytest.approx(4 / 3 * np.pi * 6**3, rel=0.02)


def test_beams_on_different_grids_add_up_where_both_are_known():
    summed = total([dose_grid(ramp_gy, grid()), dose_grid(ramp_gy, grid((3, 3, 3), field_mm=(30, 30, 30)))])
    inside = grid((1, 1, 1), field_mm=(6, 6, 6))

    assert summed.resample(inside).array.ravel() == pytest.approx(2 * ramp_gy(inside.centres_mm()), abs=0.01)
    assert np.isnan(summed.at(np.array([[18.0, 0, 0]]))).all()


def test_eqd2_is_the_textbooks():
    assert eqd2_gy(np.array([60.0]), 30, 3) == pytest.approx(60)
    assert eqd2_gy(np.array([20.0]), 1, 10) == pytest.approx(50)
    assert eqd2_gy(np.array([27.0]), 3, 10) == pytest.approx(42.75)
