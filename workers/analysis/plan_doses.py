"""A visit's doses, one for each plan, in the scan's coordinates."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

import numpy as np

from workers.analysis.cache import Cache, fingerprint
from workers.analysis.case import Run
from workers.analysis.decisions import UseDose
from workers.analysis.holds import Choice, choice, ignoring
from workers.analysis.strays import Stray
from workers.analysis.visits.assembly import Visit
from workers.analysis.visits.inventory import Read
from workers.dicom.dataset import Unreadable
from workers.dicom.doses import Dose, read_dose_grid
from workers.dicom.objects import Instance
from workers.dicom.plans import Plan
from workers.imaging.dose import DoseGrid, total
from workers.imaging.dvh import Dvh, dvh
from workers.imaging.sampling import sample
from workers.imaging.shape import Solid
from workers.imaging.volume import Floats

BOX_MM = 100
"""A dose grid smaller than this is a box round one target."""

UNPLACED = "A dose waits for its plan, contours or registration."
INCOMPLETE = "The dose has not fully arrived."


@dataclass(frozen=True, eq=False)
class Source:
    """One RT Dose, with the matrix that takes it to the scan, and the REGs that the matrix comes from."""

    read: Read[Dose]
    to_scan: Floats
    regs: tuple[Instance, ...]
    decisions: tuple[UseDose, ...]

    @property
    def gy_per_unit(self) -> float | None:
        return next((one.gy_per_unit for one in reversed(self.decisions) if one.gy_per_unit), None)

    @property
    def key(self) -> tuple[object, ...]:
        return (
            self.read.instance.file.digest,
            self.to_scan.round(9).tolist(),
            self.gy_per_unit,
        )

    def load(self) -> DoseGrid:
        gy_per_unit = self.gy_per_unit if self.read.content.units != "GY" else None
        return read_dose_grid(self.read.instance.file.path, gy_per_unit).moved(self.to_scan)

    def problem(self) -> str:
        """Why its values cannot be read, if so."""
        try:
            self.load()
        except Unreadable as error:
            return str(error)
        return ""


@dataclass(frozen=True, eq=False)
class PlanDose:
    """A plan's dose as exported. Each of `parts` is a grid, made of sources that add up; the grids never add up."""

    plan: Read[Plan] | None
    parts: tuple[tuple[Source, ...], ...]
    per_session: bool
    add_boxes: bool
    ruling: UseDose | None
    """The latest decision that takes it for the total or for one fraction's. No check overrules that."""
    cache: Cache = field(repr=False)

    @property
    def sources(self) -> list[Source]:
        return [source for part in self.parts for source in part]

    @property
    def uids(self) -> tuple[str, ...]:
        return tuple(source.read.content.uid for source in self.sources)

    @property
    def inputs(self) -> list[Instance]:
        own = (instance for source in self.sources for instance in (source.read.instance, *source.regs))
        return [*own, *([self.plan.instance] if self.plan else [])]

    @property
    def name(self) -> str:
        return f'plan "{self.plan.content.label}"' if self.plan and self.plan.content.label else f"dose {self.uids[0]}"

    @property
    def fractions(self) -> int | None:
        return self.plan.content.fractions if self.plan else None

    @property
    def planned_at(self) -> datetime | None:
        return self.plan.content.planned_at if self.plan else None

    @property
    def is_further_course(self) -> bool:
        return any(one.use == "further_course" for source in self.sources for one in source.decisions)

    @property
    def _chosen_part(self) -> int | None:
        uid = self.ruling.dose if self.ruling and self.ruling.use == "total" else None
        return next((n for n, part in enumerate(self.parts) if part[0].read.content.uid == uid), None)

    @cached_property
    def key(self) -> str:
        return fingerprint([[source.key for source in part] for part in self.parts], self.add_boxes, self._chosen_part)

    @cached_property
    def grids(self) -> list[DoseGrid]:
        """The one that a decision chose comes first, and then the finest."""
        grids = [total([source.load() for source in part]) for part in self.parts]
        chosen = None if self._chosen_part is None else grids[self._chosen_part]
        if self.add_boxes:
            boxes = [g for n, g in enumerate(grids) if g.extent_mm < BOX_MM and not any(map(g.same_lattice, grids[:n]))]
            summed = [replace(a, gy=np.nansum([b.on_lattice_of(a) for b in boxes], axis=0)) for a in boxes]
            grids = summed + [grid for grid in grids if grid.extent_mm >= BOX_MM]
        return sorted(grids, key=lambda grid: (grid is not chosen, grid.voxel_mm3))

    def release(self) -> None:
        """Free the grids' memory. They are read again if needed."""
        self.__dict__.pop("grids", None)

    def dvhs(self, solid: Solid) -> list[tuple[float, Dvh]]:
        """For each grid that reaches the solid, its voxel volume and the DVH: the one that covers most comes first."""

        def measure() -> list[tuple[float, Dvh]]:
            near = [grid for grid in self.grids if not np.isnan(grid.to_index(solid.vertices_mm)).any(axis=1).all()]
            points = sample(solid) if near else None
            found = [(grid.voxel_mm3, dvh(solid, [grid], points)) for grid in near]
            reached = [pair for pair in found if pair[1].covered_fraction]
            return sorted(reached, key=lambda pair: 0 if pair[1].is_whole else 1 - pair[1].covered_fraction)

        return self.cache.get("dvh", (self.key, solid.key), measure)

    def dvh(self, solid: Solid) -> Dvh | None:
        return next((found for _, found in self.dvhs(solid)), None)

    def choices(self, label: str, use: str = "total") -> Choice:
        """It names the finest grid, which would be used without a decision."""
        finest = min((part[0] for part in self.parts), key=self._voxel_mm3)
        return choice(label, "dose", dose=finest.read.content.uid, use=use)

    def _voxel_mm3(self, source: Source) -> float:
        return self.cache.get("voxel", source.key, lambda: source.load().voxel_mm3)

    def never_given(self, label: str) -> Choice:
        return choice(label, "fractions", dose=self.uids[0], delivered=0)

    def ignoring(self) -> list[Choice]:
        return [ignoring(f"dose {uid}" if len(self.uids) > 1 else "this dose", uid) for uid in self.uids]


@dataclass(frozen=True, eq=False)
class BarePlan:
    """An approved plan whose dose is not here. `to_scan` is None where its frame of reference is unknown."""

    read: Read[Plan]
    to_scan: Floats | None
    is_among_doses: bool
    """Doses tell this treatment's courses, so that this one would be missed."""


@dataclass
class VisitDoses:
    """`doubt` says why a dose of this visit is missing from `plans`."""

    plans: list[PlanDose] = field(default_factory=list)
    doubt: str = ""
    bare: list[BarePlan] = field(default_factory=list)

    @property
    def lasting_doubt(self) -> str:
        return "" if self.doubt in (UNPLACED, INCOMPLETE) else self.doubt


def strays_of(run: Run, visit: Visit, has_sum: bool) -> list[Stray]:
    """The doses that the sum at a visit may lack. A site may send plans and no doses, and then nothing is amiss."""
    found = (stray for stray in run.strays if not visit.for_regions and stray.may_count_on(visit.day))
    return [stray for stray in found if has_sum or not stray.is_plan]


def is_dose_awaited(run: Run, plan: Read[Plan]) -> bool:
    return run.is_awaited([plan.instance], f'Plan "{plan.content.label}": its dose.')
