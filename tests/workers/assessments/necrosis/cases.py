"""Patients like the paper's: a long course planned on CT, with an MR and a label map of known anatomy."""

from dataclasses import replace
from functools import cache

import numpy as np

from service.phantom import anatomy, encoding
from service.phantom.anatomy import PhantomLesion, head_motion
from tests.support.known_head import bell, dose_of, image_of
from tests.workers.anatomy.test_factors import POSE, VISIT
from workers.imaging.rigid import inverse

CT_POSE = head_motion((-5, 3, 0), (40, 10, -300))
CT_STUDY = replace(VISIT.study, name="CT")
CT_GRID = anatomy.scan_grid((3, 3, 2), CT_POSE[:3, 3], np.eye(3), (176, 208, 168))
GTV, CTV, PTV = (PhantomLesion(name, (16, -44, 0), (mm, mm, mm)) for name, mm in (("GTV", 8), ("CTV", 14), ("PTV", 17)))


@cache
def planning():
    """The CT, its contours and its registration to the MR."""
    ct = encoding.image_series(CT_STUDY, image_of(CT_GRID, CT_POSE, ct=True), "CT", ct=True)
    structures = encoding.structure_set(CT_STUDY, ct, [(t.name, t.contours(CT_GRID, CT_POSE)) for t in (GTV, CTV, PTV)])
    return [*ct, encoding.registration(VISIT.study, CT_STUDY.frame_uid, POSE @ inverse(CT_POSE)), structures]


def course(fractions=33, label="Plan", date=None):
    """2 Gy a fraction is prescribed, and the peak at the GTV's centre is a tenth more."""
    plan = encoding.plan(CT_STUDY, planning()[-1], fractions, {3: 2 * fractions}, label)
    plan.RTPlanDate = date or plan.RTPlanDate
    return [plan, dose_of(CT_STUDY, plan, CT_POSE, bell(GTV.centre_mm, 2.2 * fractions, 24))]


def fractionated():
    return [*VISIT.images, *planning(), *course()]
