"""What a visit's plans delivered, and which of it is in doubt."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from workers.analysis.case import Run
from workers.analysis.decisions import SetFractions
from workers.analysis.holds import Choice, Code
from workers.analysis.lesions.tracking import Sighting, Track
from workers.analysis.plan_doses import PlanDose
from workers.analysis.visits.assembly import Visit

CONVENTIONAL_FRACTIONS = 15
"""No radiosurgery has this many."""


@dataclass(eq=False)
class Delivery:
    """A plan at a visit. `factor` turns its exported dose into the delivered one, `to_total` into the planned one."""

    dose: PlanDose
    to_total: float
    prescriptions_gy: dict[Sighting, float | None]
    """For each lesion that the plan names."""
    means_gy: dict[Sighting, float]
    """The planned mean in each lesion that the grids reach."""
    treats: list[Sighting] = field(default_factory=list)
    fractions: int = 1
    factor: float = 1.0

    @property
    def aims_at(self) -> set[Sighting]:
        return {*self.treats, *self.prescriptions_gy}

    def days_from(self, other: "Delivery") -> int:
        mine, theirs = self.dose.planned_at, other.dose.planned_at
        return abs((mine.date() - theirs.date()).days) if mine and theirs else 0


@dataclass
class Treatment:
    """A visit's deliveries. `doubts` has the lesions whose dose is in question, and `doubt` is for the visit's sum."""

    deliveries: list[Delivery]
    doubts: dict[Sighting, str]
    doubt: str
    notes: list[str]


class Review:
    """One visit's lesions while its plans are weighed. The steps add their doubts and notes to `treatment`."""

    def __init__(self, run: Run, visit: Visit, tracks: Sequence[Track], doubt: str) -> None:
        self.run, self.visit, self.schedule = run, visit, visit.rules.schedule
        self.tracks = {track.sightings[-1]: track for track in tracks if track.sightings[-1].visit is visit}
        self.outlined = [sighting for sighting in self.tracks if sighting.outlines]
        self.targets = [s for s in self.outlined if self.tracks[s].kind in ("metastasis", "ctv")]
        self.metastases = [s for s in self.outlined if self.tracks[s].kind == "metastasis"]
        self.treatment = Treatment([], {}, doubt, [])

    def counted(self, delivery: Delivery) -> SetFractions | None:
        """The decision on how many of a plan's fractions were delivered."""
        return self.run.decisions.latest(SetFractions, dose=delivery.dose.uids)

    def doubt(self, sightings: Iterable[Sighting], reason: str) -> None:
        self.treatment.doubt = reason
        self.treatment.doubts.update(dict.fromkeys(sightings, reason))

    def hold(self, code: Code, involved: Sequence[Delivery], problem: str, choices: Sequence[Choice]) -> None:
        subject = sorted(delivery.dose.uids[0] for delivery in involved)
        hold = self.run.hold(code, subject, f"At {self.visit.day}, {problem}", choices, self.visit.key)
        for delivery in involved:
            self.doubt(delivery.aims_at or self.targets, hold.message)
