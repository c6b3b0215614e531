"""Which of a patient's treatments could have caused necrosis, and what is known to be missing from their sum."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from workers.analysis.case import Run
from workers.analysis.core import Analysis
from workers.analysis.decisions import Event
from workers.analysis.holds import Code
from workers.analysis.result import Result
from workers.analysis.stages import Stage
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
    unplaced = [entry for entry in analysis.entries if entry.stands and (entry.doses or entry.withheld or entry.doubts)]
    unplaced = [entry for entry in unplaced if not any(entry in stage.entries for stage in analysis.stages)]
    holds = [
        hold
        for hold in analysis.result.holds
        if hold.time_point not in {stage.visit.key for stage in later} and (unplaced or hold.code == Code.UNREADABLE)
    ]
    events = run.decisions.all(Event, event=["whole_brain_rt"])
    whole_brain = tuple(sorted({one.date for one in events if onset is None or one.date < onset}))
    cautions = [
        *(f"The treatment of {s.visit.day} is left out: necrosis was seen before it." for s in later if is_treated(s)),
        *(
            f"Whole-brain radiotherapy is recorded for {day}. It counts only if its dose is on file."
            for day in whole_brain
        ),
        *["The dose of another plan is on file and is not part of these figures."] * bool(unplaced),
        *["A particle plan's dose is physical, so its EQD2 has no RBE in it."] * any(map(_lacks_rbe, stages)),
    ]
    missing = [entry.absent for entry in unplaced if onset is None or (entry.day or date.min) < onset]
    missing += [
        f"The dose of the whole-brain radiotherapy of {day} is not on file."
        for day in whole_brain
        if not any(_may_be_whole_brain(stage, day) for stage in stages)
    ]
    result = replace(analysis.result, holds=tuple(holds))
    return Exposure(stages, result, tuple(cautions), whole_brain, next(iter(missing), ""))


def _may_be_whole_brain(stage: Stage, day: date) -> bool:
    """The recorded day may be the course's last, which is weeks after its plan."""
    for plan in stage.entries:
        is_near = abs((day - (plan.planned_on or stage.visit.day)).days) <= 2 * stage.visit.rules.schedule.planning_days
        if is_near and (plan.whole_brain or (plan.fractions or 0) >= FEWEST_WHOLE_BRAIN_FRACTIONS):
            return True
    return False


def _lacks_rbe(stage: Stage) -> bool:
    return any(entry.is_of_ions and entry.dose and not entry.dose.is_effective for entry in stage.entries)
