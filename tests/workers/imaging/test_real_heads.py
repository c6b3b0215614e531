"""The registration check on real scans. `benchmarks.same_person` and `benchmarks.wrong_reg` have every pair."""

from functools import cache

import numpy as np
import pytest

from service.phantom.anatomy import head_motion
from tests.support.real_heads import head_paths, read_head, real_lesions, repositioned, shift, simulated_ct
from workers.imaging.registration.agreement import ENOUGH
from workers.imaging.registration.fitting import check, of_copy, register, sketch
from workers.imaging.registration.outline_match import is_confirmed, match
from workers.imaging.rigid import inverse, move

POSE = head_motion((6, -4, 7), (11, -8, 9))


def apart_mm(matrix, other, moving):
    probes_mm = moving.grid.to_patient(np.array(moving.grid.size) / 2) + 45 * np.vstack([np.eye(3), -np.eye(3)])
    return np.linalg.norm(move(matrix, probes_mm) - move(other, probes_mm), axis=1).max()


@pytest.fixture(scope="module")
def scan(data):
    """By name. "ct" is simulated from person 1's first T1 and T2."""
    paths = head_paths(data)

    @cache
    def sketched(name):
        if name != "ct":
            return sketch(read_head(paths[name]))
        return sketch(simulated_ct(*(read_head(paths[f"person1/visit1-{kind}"]) for kind in ("t1", "t2"))), ct=True)

    return sketched


@pytest.mark.parametrize(
    ("fixed", "moving"),
    [
        ("person1/visit1-t1", "person1/visit2-t1"),
        ("person3/visit2-t1", "person3/visit1-flair"),
        ("person4/visit1-flair", "person4/visit1-t1"),
    ],
)
def test_two_scans_of_one_person_pass_with_a_margin_wherever_the_head_lay(scan, fixed, moving):
    as_it_lay, moved = (register(scan(fixed), repositioned(scan(moving), pose)) for pose in (np.eye(4), POSE))

    assert min(as_it_lay.agreement, moved.agreement) > 1.5 * ENOUGH
    assert apart_mm(moved.matrix @ POSE, as_it_lay.matrix, scan(moving)) < 1


def test_a_flair_without_its_skull_registers_to_a_t1_with_one(scan):
    assert (
        register(scan("proteas/day134"), repositioned(scan("proteas/stripped-fu1-fla"), POSE)).agreement > 1.5 * ENOUGH
    )


def test_a_ct_lands_within_half_a_slice_of_the_t1_that_it_was_made_from(scan):
    mr, fit = scan("person1/visit2-t1"), register(scan("person1/visit2-t1"), repositioned(scan("ct"), POSE))

    assert fit.agreement > 1.5 * ENOUGH
    assert apart_mm(fit.matrix @ POSE, register(mr, scan("person1/visit1-t1")).matrix, scan("ct")) < 1.5


@pytest.mark.parametrize(
    ("fixed", "moving"),
    [
        ("person1/visit1-t1", "person3/visit2-t1"),
        ("person3/visit1-t2", "person4/visit1-t2"),
        ("person3/visit2-t1", "ct"),
    ],
)
def test_the_people_who_are_most_alike_fail_with_a_margin(scan, fixed, moving):
    assert register(scan(fixed), scan(moving)).agreement < ENOUGH / 2


def test_a_reg_from_a_ct_passes_in_place_and_fails_15_mm_off(scan):
    mr = scan("person1/visit2-t1")
    right = register(mr, scan("person1/visit1-t1")).matrix

    assert check(mr, scan("ct"), right).is_good
    assert not check(mr, scan("ct"), head_motion(shift_mm=(0, 15, 0)) @ right).is_good


def test_the_outline_of_a_real_metastasis_is_confirmed_in_place_and_nowhere_else(data):
    _, mr, lesion = next(real_lesions(data))
    rng = np.random.default_rng(0)

    passed = [is_confirmed([match(mr, lesion.moved(shift(rng, mm)))]) for mm in (0, 1, 6, 15, 15, 15, 40)]

    assert passed == [True, True, False, False, False, False, False]


def test_a_real_scan_is_a_copy_of_itself_and_not_of_the_next_visits(scan):
    first = scan("proteas/day000")

    np.testing.assert_allclose(of_copy(first, repositioned(first, POSE)), inverse(POSE), atol=1e-6)
    assert of_copy(first, scan("proteas/day038")) is None
