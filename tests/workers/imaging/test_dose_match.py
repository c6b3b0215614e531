import numpy as np
import pytest

from tests.workers.input.objects import cube, dose_grid, grid, ramp_gy
from workers.imaging.doses.dose_match import misplacement_mm
from workers.imaging.shape import Solid
from workers.imaging.stacking import stack


@pytest.mark.parametrize(("off_mm", "found_mm"), [(0, 0), (1.5, 0), (6, 6), (15, 15)])
@pytest.mark.parametrize("seed", [0, 1])
def test_a_dose_is_as_far_off_as_its_peak_is_from_the_target(off_mm, found_mm, seed):
    direction = np.random.default_rng(seed).standard_normal(3)
    peak_mm = off_mm * direction / np.linalg.norm(direction)
    dose = dose_grid(lambda at: 25 * np.exp(-((at - peak_mm) ** 2).sum(axis=1) / 150), grid(field_mm=(70, 70, 70)))

    assert misplacement_mm([dose], [Solid((stack(cube()),))]) == pytest.approx(found_mm, abs=1.8)


def test_a_dose_without_a_peak_is_not_misplaced():
    assert misplacement_mm([dose_grid(ramp_gy, grid())], [Solid((stack(cube()),))]) == 0
