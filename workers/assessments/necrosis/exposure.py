"""Which of a patient's treatments could have caused necrosis, and what is known to be missing from their sum."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from pydicom.uid import RTDoseStorage, RTIonPlanStorage

from workers.analysis.case import Run
from workers.analysis.core import Analysis
from workers.analysis.decisions import Event
from workers.analysis.holds import Code
from workers.analysis.result import Result
from workers.analysis.stages import Stage
from workers.analysis.visits.inventory import Inventory, take_inventory
from workers.anatomy.targets import is_treated

FEWEST_WHOLE_BRAIN_FRACTIONS = 5


@dataclass(frozen=True)
class Exposure:
    """`result` keeps only the holds that could bring more dose to `stages`."""

    stages: Sequence[Stage]
    result: Result
    cautions: tuple[str, ...]
    whole_brain_days: tuple[date, ...]
    missing_dose: str
    """Why the sum of the stages' doses would fall short, if so."""

    @property
    def treated(self) -> list[Stage]:
        return [stage for stage in self.stages if is_treated(stage)]


def exposure_of(run: Run, analysis: Analysis, onset: date | None) -> Exposure:
    """Nothing from the day on which necrosis was seen counts: a model would learn the event from what followed it."""
    stages = [stage for stage in analysis.stages if onset is None or stage.visit.day < onset]
    if not any(map(is_treated, stages)):
        stages = list(analysis.stages)
    # Follow-up scans lend no anatomy, or patients without necrosis would have more of it.
    while stages and not is_treated(stages[-1]):
        stages.pop()
    later = [stage for stage in analysis.stages if stage not in stages]
    inventory = take_inventory(run)
    others = _other_plans(inventory, analysis.stages)
    holds = [
        hold
        for hold in analysis.result.holds
        if hold.time_point not in {stage.visit.key for stage in later} and (others or hold.code == Code.UNREADABLE)
    ]
    events = run.decisions.all(Event, event=["whole_brain_rt"])
    whole_brain = tuple(sorted({one.date for one in events if onset is None or one.date < onset}))
    cautions = [
        *(f"The treatment of {s.visit.day} is left out: necrosis was seen before it." for s in later if is_treated(s)),
        *(
            f"Whole-brain radiotherapy is recorded for {day}. It counts only if its dose is on file."
            for day in whole_brain
        ),
        *["The dose of another plan is on file and is not part of these figures."] * bool(others),
        *["A particle plan's dose is physical, so its EQD2 has no RBE in it."] * any(map(_lacks_rbe, stages)),
    ]
    missing = [stray.reason for stray in analysis.strays if onset is None or (stray.day or date.min) < onset]
    missing += [
        f"The dose of the whole-brain radiotherapy of {day} is not on file."
        for day in whole_brain
        if not any(_may_be_whole_brain(stage, day) for stage in stages)
    ]
    result = replace(analysis.result, holds=tuple(holds))
    return Exposure(stages, result, tuple(cautions), whole_brain, next(iter(missing), ""))


def _may_be_whole_brain(stage: Stage, day: date) -> bool:
    """The recorded day may be the course's last, which is weeks after its plan."""
    for plan in stage.treatment.deliveries:
        planned = plan.dose.planned_at.date() if plan.dose.planned_at else stage.visit.day
        is_near = abs((day - planned).days) <= 2 * stage.visit.rules.schedule.planning_days
        if is_near and plan.fractions >= FEWEST_WHOLE_BRAIN_FRACTIONS:
            return True
    return False


def _lacks_rbe(stage: Stage) -> bool:
    doses = (plan.dose for plan in stage.treatment.deliveries)
    of_particles = (dose for dose in doses if dose.plan and dose.plan.instance.header.sop_class == RTIonPlanStorage)
    return any(source.read.content.dose_type != "EFFECTIVE" for dose in of_particles for source in dose.sources)


def _other_plans(inventory: Inventory, stages: Sequence[Stage]) -> set[str]:
    """The UIDs of doses that are neither of a delivered plan nor a sum of plans."""
    used = {uid for stage in stages for plan in stage.treatment.deliveries for uid in plan.dose.uids}
    plans = {one.content.plan_uid for one in inventory.doses if one.content.uid in used} - {""}
    not_given = {uid for uid, plan in inventory.plans.items() if not plan.content.for_treatment}
    doses = [one.content for one in inventory.doses if one.content.has_grid and one.content.summation != "MULTI_PLAN"]
    return {
        *(dose.uid for dose in doses if dose.uid not in used and dose.plan_uid not in plans | not_given),
        *(instance.uid for instance in inventory.withheld_of(RTDoseStorage)),
    }
