"""Dividing a lesion's visits into episodes of treatment, and giving each a regimen and each visit a role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from store.settings.rules import Rules, Schedule
from workers.analysis.decisions import Decisions, Regimen, Role, SetRegimen, SetRole
from workers.analysis.lesions.courses import Treated, is_full_treatment
from workers.analysis.lesions.tracking import Sighting, Track

History = Mapping[Sighting, Treated]
"""A lesion's sightings in time order, each with what the treatment record tells of it."""


@dataclass(frozen=True)
class Episode:
    """One treatment of a lesion, from its `pre` scan on. The first episode also holds the sightings before that."""

    number: int
    pre: Sighting
    regimen: Regimen | None
    roles: dict[Sighting, Role]
    history: History
    assumed: bool
    """No dose is known, so the schedule is taken to have been followed."""

    @property
    def treatments(self) -> list[Sighting]:
        if self.assumed:
            return [sighting for sighting, role in self.roles.items() if role != "follow-up"] or [self.pre]
        return [sighting for sighting, dosing in self.history.items() if dosing.courses] or [self.pre]

    def is_past_schedule(self, day: date) -> bool:
        """Plans on one scan count once, since some systems export each pulse as a plan."""
        treated = [sighting for sighting, dosing in self.history.items() if dosing.courses and sighting.day <= day]
        return len(treated) > max(2, len(self.pre.visit.rules.schedule.pulses))

    def doubts_on_pre(self, held_days: Sequence[date]) -> list[date]:
        """The visits on hold that could turn out to have started this episode."""
        pre, window = self.pre, self.pre.visit.rules.schedule.treatment_window_days
        is_treated = bool(self.history[pre].courses)
        return [day for day in held_days if day < pre.day and (not is_treated or (pre.day - day).days <= window)]

    @property
    def may_lack_first_course(self) -> bool:
        """It starts with the pulses of a later course, soon after a scan of whose treatment nothing is known."""
        pre, schedule = self.pre, self.pre.visit.rules.schedule
        days = [
            (pre.day - one.day).days for one, dosing in self.history.items() if one.outlines and not dosing.has_doses
        ]
        courses = self.history[pre].courses
        is_later = bool(courses) and courses[0].fractions in {*schedule.pulses[1:]} - {schedule.pulses[0]}
        return is_later and any(schedule.further_course_days <= n <= schedule.treatment_window_days for n in days)

    @property
    def intra(self) -> Sighting | None:
        return next((sighting for sighting, role in self.roles.items() if role == "intra"), None)


def history(track: Track, dosings: History) -> dict[Sighting, Treated]:
    """A lesion's sightings, each with its treatment. Before a merger, those of the merged lesions count as one."""
    pasts = [{s.visit: (s, dosing) for s, dosing in list(history(one, dosings).items())[:-1]} for one in track.parents]
    found = {}
    for visit in sorted({visit for past in pasts for visit in past}, key=lambda visit: visit.taken_at):
        parts = [past[visit] for past in pasts if visit in past]
        whole = len(parts) == len(pasts) and all(part.is_measured for part, _ in parts)
        most_treated, dosing = max(parts, key=lambda pair: len(pair[1].courses))
        outlines = tuple(outline for part, _ in parts for outline in part.outlines)
        found[replace(most_treated, state="merged" if whole else "held", outlines=outlines)] = dosing
    return found | {sighting: dosings[sighting] for sighting in track.sightings}


def episodes(past: History, rules: Rules, decisions: Decisions, held_days: Sequence[date]) -> list[Episode]:
    """Divide a lesion's history into episodes. It may have been treated unseen on `held_days`, the pending visits."""
    sightings, window = list(past), rules.schedule.treatment_window_days
    decided = {s: d.role for s in sightings if (d := decisions.latest(SetRole, roi=s.refs))}
    starts = [0] if _began_without_doses(past, rules.schedule) and sightings[0] not in decided else []
    for index, sighting in enumerate(sightings):
        is_new = not starts or (sighting.day - sightings[starts[-1]].day).days > window
        if decided.get(sighting, "pre" if past[sighting].courses and is_new else None) == "pre":
            starts.append(index)
    starts = starts or [next((i for i, sighting in enumerate(sightings) if sighting not in decided), 0)]
    bounds = [0, *starts[1:], len(sightings)]
    parts = [{s: past[s] for s in sightings[bounds[n] : bounds[n + 1]]} for n in range(len(starts))]
    return [
        _episode(n + 1, parts[n], sightings[start], rules, decisions, decided, held_days)
        for n, start in enumerate(starts)
    ]


def _began_without_doses(past: History, schedule: Schedule) -> bool:
    """Whether a whole window of scans was taken as staged for want of doses. Salvage must not undo that episode."""
    first, dosings = next(iter(past)), list(past.values())
    count = sum((sighting.day - first.day).days <= schedule.treatment_window_days for sighting in past)
    return (
        any(one.courses for one in dosings[count:]) and count > 2 and not any(one.has_doses for one in dosings[:count])
    )


def _episode(
    number: int,
    past: History,
    pre: Sighting,
    rules: Rules,
    decisions: Decisions,
    decided: dict[Sighting, Role],
    held_days: Sequence[date],
) -> Episode:
    schedule = rules.schedule
    days = {sighting: (sighting.day - pre.day).days for sighting in past}
    later = [s for s in past if schedule.further_course_days <= days[s] <= schedule.treatment_window_days]
    first = [
        course for s, dosing in past.items() if days[s] < schedule.further_course_days for course in dosing.courses
    ]
    further = [sighting for sighting in later if past[sighting].courses]
    awaits_until = schedule.second_course_days if first and not is_full_treatment(first, rules) else -1

    regimen: Regimen | None
    if first or further:
        is_open = awaits_until > 0 and any(0 < (day - pre.day).days <= awaits_until for day in held_days)
        is_staged = len(first) + len(further) > 1 or max(days.values()) <= awaits_until or is_open
        regimen = "staged" if is_staged else "single-course"
    elif any(dosing.may_be_treated for dosing in past.values()):
        regimen = None
    else:
        has_doses = any(past[s].has_doses for s in past if days[s] <= schedule.treatment_window_days)
        regimen = "untreated" if has_doses else "staged"
    if decision := decisions.latest(SetRegimen, roi={ref for sighting in past for ref in sighting.refs}):
        regimen = decision.regimen

    intra = [s for s in later if s in further or days[s] <= min([awaits_until, *(days[one] for one in further)])]
    if regimen == "staged" and not further and (decision or not first):  # no dose shows it, so the schedule has to
        intra += [s for s in later if decided.get(s) != "follow-up"][: len(schedule.pulses) - 1]
    elif decision and regimen != "staged":
        intra = []
    roles: dict[Sighting, Role] = {
        s: decided.get(s, "pre" if s is pre else "intra" if s in intra else "follow-up") for s in past
    }
    return Episode(number, pre, regimen, roles, past, assumed=regimen == "staged" and not (first or further))
