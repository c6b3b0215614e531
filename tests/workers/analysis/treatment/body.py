"""Treatments of other parts of the body."""

import numpy as np

from service.phantom import anatomy, encoding
from service.phantom.anatomy import PhantomLesion, scan_grid
from service.phantom.dialects import Aim
from tests.support.exports import day


def body_course(on_day, dialect, roi_names, fractions, gy):
    """The structure set, plan and dose of a course whose CT is not sent. The first ROI is its target."""
    study, grid = encoding.PhantomStudy("P", day(on_day)), scan_grid((4, 4, 4), np.zeros(3), np.eye(3), (200, 120, 80))
    organs = [PhantomLesion(name, (40 * n - 60, 0, 0.5), (15, 15, 15)) for n, name in enumerate(roi_names)]
    images = encoding.image_series(study, anatomy.image(0, [], grid, np.eye(4), 0), "Planning")
    structures = encoding.structure_set(
        study, images, [(one.name, one.contours(grid, np.eye(4), 12)) for one in organs]
    )
    aim = Aim(1, roi_names[0], gy, np.array(organs[0].centre_mm))
    plan = dialect.plan(encoding.plan(study, dialect.structure_set(structures), fractions, {1: gy}, "Plan1"), [aim])
    return [structures, plan, encoding.dose(study, plan, anatomy.dose([(organs[0], gy)], grid, np.eye(4)))]
