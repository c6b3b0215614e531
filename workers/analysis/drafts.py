"""Which reports are due, and what each of them says."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from workers.analysis.cache import ALGORITHM_VERSION, fingerprint
from workers.analysis.case import Case, IssuedReport, Pins, Run
from workers.analysis.decisions import Decision, Decisions, Event, MoveStudy, Reissue, SetOutcome, SetTreatments
from workers.analysis.holds import Code
from workers.analysis.result import Lesion, TimePoint, Treatment
from workers.analysis.stages import Stage
from workers.analysis.story import Story, earlier_pending
from workers.analysis.treatment.entries import Entry
from workers.analysis.treatment.record import in_sum_at
from workers.analysis.visits.exams import Pending
from workers.dicom.objects import Instance
from workers.dicom.series import Stack
from workers.imaging.shape import Solid

WITHDRAWN = "withdrawn"


@dataclass(frozen=True)
class Draft:
    """A report on one time point and all earlier ones. With no time points, it only withdraws its predecessor."""

    time_point: str
    fingerprint: str
    predecessor: IssuedReport | None
    pins: Pins
    study: dict[str, str]
    time_points: Sequence[TimePoint] = ()
    lesions: Sequence[Lesion] = ()
    scans: Mapping[str, Stack] = field(default_factory=dict)
    solids: Mapping[tuple[str, str], Solid] = field(default_factory=dict)
    """By lesion label and time point."""
    evidence: Sequence[Instance] = ()
    own_inputs: Sequence[Instance] = ()
    remarks: Sequence[str] = ()
    treatments: Sequence[Treatment] = ()

    @property
    def revision(self) -> int:
        return self.predecessor.revision + 1 if self.predecessor else 1


def drafts(
    run: Run, stages: Sequence[Stage], pending: Sequence[Pending], story: Story, record: Mapping[Entry, Treatment]
) -> Iterator[Draft]:
    """A report is due when the fingerprint of its inputs is not that of its latest issue."""
    inputs: list[object] = []
    on_hold: list[str] = []
    for count, stage in enumerate(stages, 1):
        visit, so_far = stage.visit, stages[:count]
        holds = [hold for hold in run.holds.values() if hold.time_point == visit.key and hold.code != Code.TREATMENT]
        holds.sort(key=lambda hold: hold.id)
        inputs.append(sorted(outline.ref for outline in stage.outlines))
        scanned = sorted(one.file.digest for one in replace(stage, entries=()).inputs)
        inputs.append((scanned, str(visit.day), [hold.id for hold in holds]))
        on_hold += [f"On hold: {hold.message}" for hold in holds]
        summed = in_sum_at(list(record), visit, pending)
        # A dose that is on its way, each day's treatment record and a later scan's doubt supersede no report.
        lasting = [entry for entry in summed if not entry.is_awaited]
        states = sorted(_state(entry, visit.day) for entry in lasting)
        awaits_dose = len(lasting) < len(summed) or any(_is_settled_later(entry, visit.day) for entry in summed)
        listed = [e for e in record if not visit.for_regions and (e in summed or (e.day or date.min) <= visit.day)]
        doubts = [
            e.absent
            for e in lasting
            if e.absent and all(e.absent != hold.message for hold in run.holds.values() if hold.time_point)
        ]
        uids = {uid for entry in listed if entry.visit or entry in summed for uid in entry.uids}
        decisions = [one for one in run.decisions.recorded if _bears_on(one.decision, so_far, story, uids)]
        before = earlier_pending(pending, visit.day)
        held_days = sorted({str(one.day) for one in before})
        own = fingerprint(
            inputs, states, [recorded.number for recorded in decisions], held_days, visit.exam.pins.decision
        )
        issued = run.case.reports.get(visit.key)
        is_current = issued and issued.fingerprint == own and (awaits_dose or not issued.pins.awaits_dose)
        if any(one.waiting for one in before) or is_current:
            continue
        lesions, solids = story.until(count)
        left_out = [f"The visit of {day} is on hold and not in this report." for day in held_days]
        yield Draft(
            time_point=visit.key,
            fingerprint=own,
            predecessor=issued,
            pins=replace(visit.exam.pins, awaits_dose=awaits_dose, algorithm=ALGORITHM_VERSION),
            study=filed_under(run.case, stage, stages),
            time_points=[one.time_point for one in so_far],
            lesions=lesions,
            scans={one.visit.key: one.visit.scan for one in so_far},
            solids=solids,
            evidence=[instance for one in so_far for instance in one.inputs],
            own_inputs=stage.inputs,
            remarks=[*on_hold, *dict.fromkeys(doubts), *left_out, *_possible_lesions(stage), *map(str, decisions)],
            treatments=[record[entry] for entry in listed],
        )


def _is_settled_later(entry: Entry, day: date) -> bool:
    """Whether only a later scan casts doubt on an entry, or its fractions are being given after this day."""
    if entry.is_under_way:
        return day <= entry.last_recorded
    return bool(entry.doubts) and all(doubt.since > day for doubt in entry.doubts)


def _state(entry: Entry, day: date) -> str:
    """All that the report on a scan of this day takes from an entry."""
    if _is_settled_later(entry, day):
        entry = replace(entry, records=() if entry.is_under_way else entry.records, doubts=(), basis="planned")
    digests = sorted(instance.file.digest for instance in entry.inputs or entry.objects)
    if entry.problem or entry.doubts:
        return repr((digests, "in_doubt"))
    return repr((digests, "planned" if entry.basis == "planned" else str(entry.count)))


def _possible_lesions(stage: Stage) -> Iterator[str]:
    for roi in (roi for roi in stage.left_out if roi.may_be_lesion):
        yield f'ROI "{roi.roi_name}" may be a lesion. It is left out, as {roi.reason}.'


def withdrawals(run: Run, stages: Sequence[Stage], pending: Sequence[Pending]) -> Iterator[Draft]:
    if any(one.key is None for one in pending):
        return  # contours that are not yet tied to a scan may be those of the missing time point
    present = {stage.visit.key for stage in stages} | {one.key for one in pending}
    remark = "The earlier report on this scan is withdrawn: the scan or its contours have left this patient's analysis."
    for key, issued in run.case.reports.items():
        if key not in present and issued.fingerprint != WITHDRAWN:
            yield Draft(
                key,
                WITHDRAWN,
                issued,
                replace(issued.pins, algorithm=ALGORITHM_VERSION),
                issued.study,
                remarks=[remark],
            )


def filed_under(case: Case, stage: Stage, stages: Sequence[Stage]) -> dict[str, str]:
    """The attributes under which a report is filed. A moved study's own describe another person."""
    moved = {decision.study for decision in Decisions(case.decisions).all(MoveStudy)}
    study = stage.visit.scan.header.study
    if stage.visit.exam.study_uid not in moved:
        return study
    own = next((one.visit.scan.header.study for one in stages if one.visit.exam.study_uid not in moved), {})
    person = {keyword: own.get(keyword, "") for keyword in ("PatientName", "PatientBirthDate", "PatientSex")}
    return {**study, **person, "PatientID": case.patient_id, "IssuerOfPatientID": case.issuer}


def _bears_on(decision: Decision, stages: Sequence[Stage], story: Story, plans: set[str]) -> bool:
    """Whether a decision is part of the report on the last of these stages, whose record has the objects `plans`."""
    last_day = stages[-1].visit.day
    if isinstance(decision, Event):
        seen = (track for track in story.tracks if track.sightings[0].day <= last_day)
        has_happened = decision.event == "resection" and decision.date <= last_day
        return has_happened and any(decision.roi in track.refs for track in seen)
    if isinstance(decision, SetOutcome | Reissue) or not decision.subject:
        return False
    if plans.intersection(decision.uids if isinstance(decision, SetTreatments) else [decision.subject]):
        return True
    for stage in stages:
        visit = stage.visit
        uids = {visit.exam.study_uid, *visit.exam.series_uids, *(d.structures.uid for d in visit.drawings)}
        uids |= {drawing.inputs[0].header.series_uid for drawing in visit.drawings}
        if decision.subject in uids | {instance.uid for instance in stage.inputs}:
            return True
    return False
