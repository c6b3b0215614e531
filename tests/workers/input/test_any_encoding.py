"""One lesion, stored in any orientation, spacing, encoding and order, has one volume and one place."""

import os
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from service.phantom.anatomy import PhantomLesion, head_motion
from tests.support.patients import Patient, codes
from tests.workers.input import objects
from tests.workers.input.objects import dose, enhanced, grid, images, in_syntax, plan, ramp_gy, structures
from workers.analysis.cache import Cache

LESION = PhantomLesion("GTV", (3.3, -2.1, 1.2), (10, 8, 9))
DIAMETER_MM = 2 * min(LESION.radii_mm)
SYNTAXES = uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless


def triples(low, high):
    return st.tuples(*[st.floats(low, high)] * 3)


@st.composite
def directions(draw):
    row, column = draw(st.sampled_from(list(permutations(np.eye(3), 2))))
    row, column = (axis * draw(st.sampled_from([1, -1])) for axis in (row, column))
    tilt = head_motion(draw(st.just((0, 0, 0)) | triples(-45, 45)))[:3, :3]
    return tilt @ np.column_stack([row, column, np.cross(row, column)])


def area_mm2(ring):
    return np.linalg.norm(np.cross(ring, np.roll(ring, 1, axis=0)).sum(axis=0)) / 2


@settings(max_examples=int(os.environ.get("DELTAOMICS_TEST_ENCODINGS", 40)))
@given(
    direction=directions(),
    pixel_mm=st.tuples(st.floats(0.7, 2), st.floats(0.7, 2)),
    slice_mm=st.floats(0.7, DIAMETER_MM / 10) | st.floats(DIAMETER_MM / 10, 5),
    centre_mm=triples(-2, 2),
    dose_direction=directions(),
    syntax=st.sampled_from(SYNTAXES),
    multi_frame=st.booleans(),
    undefined_lengths=st.booleans(),
    decimals=st.integers(2, 4),
    seed=st.integers(0, 2**32),
)
def test_a_lesion_is_the_same_however_it_is_stored(
    tmp_path_factory,
    direction,
    pixel_mm,
    slice_mm,
    centre_mm,
    dose_direction,
    syntax,
    multi_frame,
    undefined_lengths,
    decimals,
    seed,
):
    rng = np.random.default_rng(seed)
    on = grid((*pixel_mm, slice_mm), direction, (40, 44, 42), centre_mm)
    mr = [enhanced(images(on)[:: rng.choice([1, -1])])] if multi_frame else images(on)
    rings = LESION.contours(on, np.eye(4))
    stored = [np.roll(ring, rng.integers(48), axis=0)[:: rng.choice([1, -1])].round(decimals) for ring in rings]
    contours = structures(("GTV", [stored[n] for n in rng.permutation(len(stored))]), on=mr)
    own = plan(contours)
    others = [objects.with_undefined_lengths(one) if undefined_lengths else one for one in (contours, own)]
    ramp = dose(on=grid((2, 2.5, 3), dose_direction, (44, 44, 44)), of=own)
    datasets = [*(in_syntax(one, syntax) for one in [*mr, *others]), ramp]

    case = Patient(tmp_path_factory.mktemp("stored"), cache=Cache())
    for batch in np.array_split(rng.permutation(len(datasets)), 2):
        early = case.add([datasets[n] for n in batch], live=True).analyse()
        assert codes(early) == []
    analysis = case.wait(60).analyse()

    ((found,),) = [lesion.observations for lesion in analysis.result.lesions]
    assert codes(analysis) == []
    assert found.volume_mm3 == pytest.approx(sum(map(area_mm2, rings)) * slice_mm, rel=0.005)
    if slice_mm <= DIAMETER_MM / 10:
        assert found.volume_mm3 == pytest.approx(LESION.volume_mm3, rel=0.02)
        assert np.linalg.norm(np.subtract(found.centroid_mm, LESION.centre_mm)) < 0.5
        assert found.dose.mean_gy == pytest.approx(ramp_gy(np.array(LESION.centre_mm)), abs=0.05)
