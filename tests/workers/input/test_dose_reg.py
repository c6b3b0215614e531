"""A dose that reaches the MR through a REG which no contours came through."""

from dataclasses import replace

import pytest

from service.phantom import encoding
from service.phantom.anatomy import PhantomLesion, head_motion
from service.phantom.patient import PhantomVisit
from tests.support.patients import codes
from tests.workers.input.objects import changed

VISIT = PhantomVisit(
    "P", 0, [PhantomLesion("GTV", (25, -20, 6), (9, 7, 8))], 3, spacing_mm=(2, 2, 2), field_mm=(140, 140, 72)
)
CT = replace(VISIT.study, name="CT")


@pytest.mark.parametrize(("off_mm", "holds"), [(0, []), (5, ["poor_registration"]), (15, ["poor_registration"])])
def test_the_reg_is_checked_on_the_dose_and_the_lesions(either_vr, off_mm, holds):
    plan, dose = VISIT.treatment
    reg = encoding.registration(CT, VISIT.study.frame_uid, head_motion(shift_mm=(off_mm, 0, 0)))
    case = either_vr(*VISIT.images, VISIT.structures, plan, changed(dose, FrameOfReferenceUID=CT.frame_uid), reg)

    analysis = case.analyse()

    assert codes(analysis) == holds
    assert (analysis.result.lesions[0].observations[0].dose is None) == bool(holds)
    for hold in analysis.result.holds:
        assert codes(case.choose(hold.choices[-1]).analyse()) == []
