"""Which reports are due, and what each of them says."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from workers.analysis.cache import fingerprint
from workers.analysis.case import Case, IssuedReport, Pins, Run
from workers.analysis.decisions import Decision, Decisions, Event, MoveStudy, Reissue, SetOutcome
from workers.analysis.holds import Hold
from workers.analysis.plan_doses import strays_of
from workers.analysis.result import Lesion, TimePoint
from workers.analysis.stages import Stage, has_sum
from workers.analysis.story import Story, earlier_pending
from workers.analysis.strays import Stray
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

    @property
    def revision(self) -> int:
        return self.predecessor.revision + 1 if self.predecessor else 1


def drafts(run: Run, stages: Sequence[Stage], pending: Sequence[Pending], story: Story) -> Iterator[Draft]:
    """A report is due when the fingerprint of its inputs is not that of its latest issue."""
    inputs: list[object] = []
    on_hold: list[str] = []
    awaits_dose = False
    for count, stage in enumerate(stages, 1):
        visit, so_far = stage.visit, stages[:count]
        holds = sorted((hold for hold in run.holds.values() if hold.time_point == visit.key), key=lambda hold: hold.id)
        inputs.append(sorted(outline.ref for outline in stage.outlines))
        inputs.append((sorted(one.file.digest for one in stage.inputs), str(visit.day), [hold.id for hold in holds]))
        on_hold += [f"On hold: {hold.message}" for hold in holds]
        strays = strays_of(run, visit, has_sum(so_far))
        awaits_dose |= any(stray.is_awaited for stray in strays) or stage.doses.doubt != stage.doses.lasting_doubt
        if doubts := _doubts_on_dose(stage, strays, holds):
            inputs.append(sorted(doubts))
            on_hold += [doubt for doubt in doubts.values() if doubt not in on_hold]
        decisions = [recorded for recorded in run.decisions.recorded if _bears_on(recorded.decision, so_far, story)]
        before = earlier_pending(pending, visit.day)
        held_days = sorted({str(one.day) for one in before})
        own = fingerprint(inputs, [recorded.number for recorded in decisions], held_days, visit.exam.pins.decision)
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
            pins=replace(visit.exam.pins, awaits_dose=awaits_dose),
            study=filed_under(run.case, stage, stages),
            time_points=[one.time_point for one in so_far],
            lesions=lesions,
            scans={one.visit.key: one.visit.scan for one in so_far},
            solids=solids,
            evidence=[instance for one in so_far for instance in one.inputs],
            own_inputs=stage.inputs,
            remarks=[*on_hold, *left_out, *map(str, decisions)],
        )


def _doubts_on_dose(stage: Stage, strays: Sequence[Stray], holds: Sequence[Hold]) -> dict[str, str]:
    """Those that are not among the visit's own holds. A dose that is on its way supersedes no report."""
    doubts = {stray.uid: stray.reason for stray in strays if not stray.is_awaited}
    doubt = stage.doses.lasting_doubt
    if doubt and doubt not in (*doubts.values(), *(hold.message for hold in holds)):
        doubts[stage.visit.key] = f"The dose of {stage.visit.day} is in doubt. {doubt}"
    return doubts


def withdrawals(run: Run, stages: Sequence[Stage], pending: Sequence[Pending]) -> Iterator[Draft]:
    if any(one.key is None for one in pending):
        return  # contours that are not yet tied to a scan may be those of the missing time point
    present = {stage.visit.key for stage in stages} | {one.key for one in pending}
    remark = "The earlier report on this scan is withdrawn: the scan or its contours have left this patient's analysis."
    for key, issued in run.case.reports.items():
        if key not in present and issued.fingerprint != WITHDRAWN:
            yield Draft(key, WITHDRAWN, issued, issued.pins, issued.study, remarks=[remark])


def filed_under(case: Case, stage: Stage, stages: Sequence[Stage]) -> dict[str, str]:
    """The attributes under which a report is filed. A moved study's own describe another person."""
    moved = {decision.study for decision in Decisions(case.decisions).all(MoveStudy)}
    study = stage.visit.scan.header.study
    if stage.visit.exam.study_uid not in moved:
        return study
    own = next((one.visit.scan.header.study for one in stages if one.visit.exam.study_uid not in moved), {})
    person = {keyword: own.get(keyword, "") for keyword in ("PatientName", "PatientBirthDate", "PatientSex")}
    return {**study, **person, "PatientID": case.patient_id, "IssuerOfPatientID": case.issuer}


def _bears_on(decision: Decision, stages: Sequence[Stage], story: Story) -> bool:
    """Whether a decision is part of the report on the last of these stages."""
    last_day = stages[-1].visit.day
    if isinstance(decision, Event):
        seen = (track for track in story.tracks if track.sightings[0].day <= last_day)
        has_happened = decision.event == "resection" and decision.date <= last_day
        return has_happened and any(decision.roi in track.refs for track in seen)
    if isinstance(decision, SetOutcome | Reissue) or not decision.subject:
        return False
    for stage in stages:
        visit = stage.visit
        uids = {visit.exam.study_uid, *visit.exam.series_uids, *(d.structures.uid for d in visit.drawings)}
        uids |= {uid for plan in stage.doses.plans for uid in plan.uids}
        if decision.subject in uids | {instance.uid for instance in stage.inputs}:
            return True
    return False
