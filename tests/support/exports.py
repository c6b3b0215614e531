"""Treatment histories as planning systems export them, with the dose that each lesion truly got."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cache
from itertools import count

import numpy as np

from service.phantom import anatomy, encoding
from service.phantom.anatomy import BRAIN_RADII_MM, PhantomLesion, head_motion, scan_grid
from service.phantom.dialects import Aim
from service.phantom.patient import FIRST_DAY, PhantomVisit
from workers.imaging.rigid import inverse, move
from workers.imaging.volume import Volume

A, B = PhantomLesion("GTV1", (-26, 20, 4.3), (9, 9, 9)), PhantomLesion("GTV2", (28, -20, -6.2), (8, 8, 8))
C = PhantomLesion("GTV3", (24, 26, 8.4), (7, 7, 7))
SIZES = {0: 1.0, 3: 1.04, 30: 0.65, 55: 0.55, 70: 0.5, 100: 0.4, 200: 0.3, 270: 0.25}
"""The scans that there can be, by day, with the volumes of A and B relative to the first. C appears on day 200."""
_SERIAL = count()


def day(number):
    return FIRST_DAY + timedelta(number)


@cache
def _visit(number):
    n = list(SIZES).index(number)
    lesions = [
        A.scaled(SIZES[number]),
        B.scaled(SIZES[number]),
        *[C.scaled(1 if number == 200 else 0.6)] * (number >= 200),
    ]
    pose = head_motion((2 * n, -n, 2 * n), (2.1 * n, -1.3 * n, 0.7 * n))
    return PhantomVisit("P", number, lesions, pose=pose, spacing_mm=(2, 2, 2), field_mm=(140, 140, 72))


@cache
def images(number, series="T1 post"):
    visit = _visit(number)
    if series == "T1 post":
        return visit.images
    return encoding.image_series(visit.study, anatomy.image(0, visit.lesions, visit.grid, visit.pose, 99), series)


@cache
def contours(number, dialect, series="T1 post"):
    visit = _visit(number)
    rois = [(lesion.name, lesion.contours(visit.grid, visit.pose, 24)) for lesion in visit.lesions]
    return dialect.structure_set(encoding.structure_set(visit.study, images(number, series), rois, f"ROIs in {series}"))


def _share(points_mm, lesions):
    """The dose at points of the head, as a share of the prescription. With no lesions, it is whole-brain."""
    if not lesions:
        return 1 / (1 + np.linalg.norm(points_mm / (BRAIN_RADII_MM + 8), axis=1) ** 40)
    return sum(1.5 / (1 + 0.5 * lesion.reach(points_mm) ** 3.75) for lesion in lesions)


@cache
def _unit_dose(number, lesions):
    pose = _visit(number).pose
    spacing, field_mm = (2, (104, 96, 60)) if lesions else (5, (170, 200, 160))
    grid = scan_grid((spacing,) * 3, pose[:3, 3], np.eye(3), field_mm)
    return Volume(_share(move(inverse(pose), grid.centres_mm()), lesions).reshape(grid.shape), grid)


@cache
def _mean_share(lesion, targets):
    lattice = np.stack(np.meshgrid(*[np.linspace(-1, 1, 24)] * 3), axis=-1).reshape(-1, 3)
    return float(_share(lesion.centre_mm + lattice[(lattice**2).sum(axis=1) <= 1] * lesion.radii_mm, targets).mean())


@dataclass(eq=False)
class Plan:
    """`fractions` x `fraction_gy` to the margins of `targets`, which are ROI numbers; with none, to the whole brain."""

    scan: int
    fractions: int
    fraction_gy: float
    targets: tuple[int, ...] = (1, 2)
    delivered: int | None = None
    label: str = ""
    dated: int | None = None
    approval: str | None = None
    series: str = "T1 post"
    shaped_on: int | None = None
    """The scan whose outlines its dose fits, if it is another than its own."""
    recorded: tuple[int, ...] = ()
    has_plan: bool = True
    has_dose: bool = True
    has_date: bool = True
    has_eqd2_copy: bool = False
    dose_scale: float = 1.0
    serial: int = field(default_factory=lambda: next(_SERIAL), init=False)

    def __post_init__(self):
        self.delivered = self.fractions if self.delivered is None else self.delivered
        self.dated = self.scan if self.dated is None else self.dated

    def _lesions(self, targets):
        return tuple(_visit(self.scan if self.shaped_on is None else self.shaped_on).lesions[n - 1] for n in targets)

    def true_mean_gy(self, lesion):
        return self.delivered * self.fraction_gy * _mean_share(lesion, self._lesions(self.targets))

    def objects(self, dialect):
        """For each plan that the dialect makes of it: the plan, its doses and its records, less what is missing."""
        groups = [(one,) for one in self.targets] if dialect.has_plan_per_target and self.targets else [self.targets]
        return [dataset for targets in groups for dataset in self._export(dialect, targets)]

    def _export(self, dialect, targets):
        visit, gy = _visit(self.scan), round(self.fractions * self.fraction_gy, 2)
        structures, name = contours(self.scan, dialect, self.series), f"{self.serial} {targets}"
        aims = [Aim(n, visit.lesions[n - 1].name, gy, visit.centre_mm(visit.lesions[n - 1])) for n in targets]
        plan = encoding.plan(visit.study, structures, self.fractions, dict.fromkeys(targets, gy), name)
        plan.RTPlanDate = f"{day(self.dated):%Y%m%d}" if self.has_date else ""
        dialect.plan(plan, aims or [Aim(9, "Brain", gy, visit.pose[:3, 3])])
        if not targets and dialect.has_plan_per_target:
            plan.DoseReferenceSequence[0].TargetPrescriptionDose = gy
        unit = _unit_dose(self.scan, self._lesions(targets))
        doses = [encoding.dose(visit.study, plan, Volume(unit.array * gy * self.dose_scale, unit.grid))]
        if self.has_eqd2_copy:
            eqd2 = unit.array * gy * (unit.array * self.fraction_gy + 10) / 12
            doses.append(encoding.dose(visit.study, plan, Volume(eqd2, unit.grid), "copy"))
            doses[1].DoseType = "EFFECTIVE"
        records = [encoding.treatment_record(visit.study, plan, n, day(self.dated + n)) for n in self.recorded]
        plan.RTPlanLabel = self.label or dialect.label
        if self.approval is not None:
            plan.ApprovalStatus = self.approval
        return [*[plan] * self.has_plan, *map(dialect.signed, doses * self.has_dose), *records]

    def again(self, **changes):
        """The same plan under new UIDs, which was not delivered a second time."""
        same = {"delivered": 0, "recorded": (), "shaped_on": self.scan if self.shaped_on is None else self.shaped_on}
        return replace(self, **same | changes)


@dataclass
class History:
    scans: list[int]
    plans: list[Plan]

    def visit_objects(self, dialect):
        series = {(number, "T1 post") for number in self.scans} | {(plan.scan, plan.series) for plan in self.plans}
        return [
            (number, name, (*images(number, name), contours(number, dialect, name))) for number, name in sorted(series)
        ]

    def objects(self, dialect):
        scans = [dataset for *_, datasets in self.visit_objects(dialect) for dataset in datasets]
        return [*scans, *(dataset for plan in self.plans for dataset in plan.objects(dialect))]

    def true_sum_gy(self, scan, roi_number):
        """The mean of all the dose up to a scan, in the lesion as it is on that scan."""
        lesion = _visit(scan).lesions[roi_number - 1]
        return sum(plan.true_mean_gy(lesion) for plan in self.plans if plan.scan <= scan)


def changed(dataset, **attributes):
    dataset = deepcopy(dataset)
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def sums_gy(analysis):
    """The cumulative mean dose, or None, by the day of the scan and the number of the ROI."""
    return {
        ((o.date - FIRST_DAY).days, int(o.rois[0].rpartition(":")[2])): o.cumulative and o.cumulative.mean_gy
        for lesion in analysis.result.lesions
        for o in lesion.observations
    }
