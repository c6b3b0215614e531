"""A lesion's episodes, regimens and roles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from store.rules import Schedule
from workers.analysis.decisions import Decisions, Regimen, Role, SetRegimen, SetRole
from workers.analysis.lesions.tracking import Sighting, Track


@dataclass(frozen=True)
class Episode:
    """One treatment of a lesion, from its `pre` scan on. The first episode also holds the sightings before that."""

    number: int
    pre: Sighting
    regimen: Regimen
    roles: dict[Sighting, Role]
    assumed: bool
    """No dose is known, so the schedule is taken to have been followed."""

    @property
    def treatments(self) -> list[Sighting]:
        if self.assumed:
            return [sighting for sighting, role in self.roles.items() if role != "follow-up"] or [self.pre]
        return [sighting for sighting in self.roles if sighting.courses] or [self.pre]

    def is_past_schedule(self, day: date) -> bool:
        courses = sum(len(sighting.courses) for sighting in self.roles if sighting.day <= day)
        return courses > max(2, len(self.pre.visit.rules.schedule.pulses))

    def doubts_on_pre(self, held_days: Sequence[date]) -> list[date]:
        """The visits on hold that could turn out to have started this episode."""
        pre, window = self.pre, self.pre.visit.rules.schedule.treatment_window_days
        return [day for day in held_days if day < pre.day and (not pre.courses or (pre.day - day).days <= window)]

    @property
    def may_lack_first_course(self) -> bool:
        """It starts with the pulses of a later course, soon after a scan of whose treatment nothing is known."""
        pre, schedule = self.pre, self.pre.visit.rules.schedule
        days = [(pre.day - one.day).days for one in self.roles if one.outlines and not (one.dose_known or one.courses)]
        is_later = bool(pre.courses) and pre.courses[0].pulses in {*schedule.pulses[1:]} - {schedule.pulses[0]}
        return is_later and any(schedule.further_course_days <= n <= schedule.treatment_window_days for n in days)

    @property
    def intra(self) -> Sighting | None:
        return next((sighting for sighting, role in self.roles.items() if role == "intra"), None)


def history(track: Track) -> list[Sighting]:
    """A track's sightings. Before a merger, those of the merged lesions stand in for it, taken together."""
    own = track.sightings
    if not track.parents:
        return own
    pasts = [{s.visit: s for s in history(parent)[:-1]} for parent in track.parents]
    earlier = []
    for visit in sorted({visit for past in pasts for visit in past}, key=lambda visit: visit.taken_at):
        parts = [past[visit] for past in pasts if visit in past]
        whole = len(parts) == len(pasts) and all(part.is_measured for part in parts)
        together = replace(max(parts, key=lambda part: len(part.courses)), state="merged" if whole else "held")
        together.outlines = tuple(outline for part in parts for outline in part.outlines)
        earlier.append(together)
    return earlier + own


def episodes(sightings: Sequence[Sighting], schedule: Schedule, decisions: Decisions) -> list[Episode]:
    decided = {s: d.role for s in sightings if (d := decisions.latest(SetRole, roi=s.refs))}
    starts = [0] if _began_without_doses(sightings, schedule) and sightings[0] not in decided else []
    for index, sighting in enumerate(sightings):
        is_new = not starts or (sighting.day - sightings[starts[-1]].day).days > schedule.treatment_window_days
        if decided.get(sighting, "pre" if sighting.courses and is_new else None) == "pre":
            starts.append(index)
    starts = starts or [next((i for i, sighting in enumerate(sightings) if sighting not in decided), 0)]
    bounds = [0, *starts[1:], len(sightings)]
    return [
        _episode(n + 1, sightings[bounds[n] : bounds[n + 1]], sightings[start], schedule, decisions, decided)
        for n, start in enumerate(starts)
    ]


def _began_without_doses(sightings: Sequence[Sighting], schedule: Schedule) -> bool:
    """Whether a whole window of scans was taken as staged for want of doses. Salvage must not undo that episode."""
    window = [s for s in sightings if (s.day - sightings[0].day).days <= schedule.treatment_window_days]
    is_salvaged = any(sighting.courses for sighting in sightings[len(window) :])
    return is_salvaged and len(window) > 2 and not any(s.courses or s.dose_known for s in window)


def _episode(
    number: int,
    sightings: Sequence[Sighting],
    pre: Sighting,
    schedule: Schedule,
    decisions: Decisions,
    decided: dict[Sighting, Role],
) -> Episode:
    courses = [course for sighting in sightings for course in sighting.courses]
    regimen: Regimen = "untreated" if any(sighting.dose_known for sighting in sightings) else "staged"
    if courses:
        regimen = "staged" if len(courses) > 1 or courses[0].staged else "single-course"
    if decision := decisions.latest(SetRegimen, roi={ref for sighting in sightings for ref in sighting.refs}):
        regimen = decision.regimen

    roles: dict[Sighting, Role] = {}
    given: list[int] = []
    for sighting in sightings:
        in_window = 0 < (sighting.day - pre.day).days <= schedule.treatment_window_days
        goes_on = bool(sighting.courses) or sum(given) < sum(schedule.pulses)
        is_intra = regimen == "staged" and in_window and goes_on
        roles[sighting] = decided.get(sighting, "pre" if sighting is pre else "intra" if is_intra else "follow-up")
        given += [course.pulses for course in sighting.courses]
        if not courses and roles[sighting] != "follow-up":
            given.append(schedule.pulses_of(len(given)))
    return Episode(number, pre, regimen, roles, assumed=not courses and regimen == "staged")


def courses_before(track: Track, schedule: Schedule, decisions: Decisions) -> list[int]:
    """The pulses of each course so far in the episode that the track's latest sighting would continue."""
    *earlier, now = history(track)
    if not earlier:
        return []
    episode = episodes(earlier, schedule, decisions)[-1]
    if (now.day - episode.pre.day).days > schedule.treatment_window_days:
        return []
    return [course.pulses for sighting in episode.roles for course in sighting.courses]
