"""Finding the visit that each RT Dose and each approved plan belongs to."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta

from pydicom.uid import RTDoseStorage, RTStructureSetStorage

from workers.analysis.case import Run
from workers.analysis.decisions import UseDose
from workers.analysis.dose_assembly import assemble
from workers.analysis.holds import Code, ignoring
from workers.analysis.plan_doses import INCOMPLETE, UNPLACED, BarePlan, Source, VisitDoses, is_dose_awaited
from workers.analysis.strays import SAME_VISIT_DAYS, Stray
from workers.analysis.visits.assembly import Visit
from workers.analysis.visits.exams import Pending
from workers.analysis.visits.inventory import Inventory, Read
from workers.dicom.doses import Dose
from workers.dicom.objects import Instance
from workers.dicom.plans import Plan
from workers.dicom.registrations import Chain, chains_from
from workers.imaging.rigid import IDENTITY
from workers.imaging.volume import Floats


def gather(
    run: Run, inventory: Inventory, visits: Sequence[Visit], pending: Sequence[Pending]
) -> dict[Visit, VisitDoses]:
    found = {visit: VisitDoses() for visit in visits}
    families: dict[tuple[Visit, str], list[Source]] = defaultdict(list)
    sums: dict[Visit, list[Source]] = defaultdict(list)
    for read in inventory.doses:
        dose, plan = read.content, inventory.plans.get(read.content.plan_uid)
        if not dose.has_grid or dose.dose_type == "ERROR" or (plan and not plan.content.for_treatment):
            run.unused.append(f"Dose {dose.uid}: not the dose of a treatment.")
            continue
        homes = _homes(run, inventory, visits, read.instance, plan)
        if not homes:
            _add_stray(run, found, pending, read, plan, has_contours=homes is None)
            continue
        way = _to_scan(inventory, homes[0], dose.frame_uid) if len(homes) == 1 else None
        if way is None:
            doubt = _unplaced(run, read, homes)
            for visit in homes:
                found[visit].doubt = doubt
            continue
        regs = tuple(reg.instance for reg in inventory.registrations if reg.content.uid in way.uids)
        source = Source(read, way.matrix, regs, tuple(run.decisions.all(UseDose, dose=[dose.uid])))
        # Doses that name no plan need not be of one plan.
        family = sums[homes[0]] if dose.summation == "MULTI_PLAN" else families[homes[0], dose.plan_uid or dose.uid]
        family.append(source)

    for visit, sources in sums.items():
        if any(home is visit for home, _ in families):
            for source in sources:
                _leave_sum_out(run, inventory, found[visit], source.read)
        else:
            families[visit, ""] = sources
    for (visit, plan_uid), sources in sorted(families.items(), key=lambda pair: pair[0][1]):
        built = assemble(run, inventory, visit, plan_uid, sources)
        if isinstance(built, str):
            found[visit].doubt = built
        else:
            found[visit].plans.append(built)
    for instance in inventory.withheld_of(RTDoseStorage):
        frame_uid = instance.header.frame_uid
        own = [visit for visit in visits if frame_uid in _frames(visit)]
        own = own or [visit for visit in visits if not frame_uid or _to_scan(inventory, visit, frame_uid)]
        for visit in own:
            found[visit].doubt = "A dose is on hold."
        if not own:
            taken_at = instance.header.taken_at
            run.strays.append(Stray(instance.uid, taken_at and taken_at.date(), is_awaited=False))
    _add_bare_plans(run, inventory, found, pending)
    return found


def _add_bare_plans(run: Run, inventory: Inventory, found: dict[Visit, VisitDoses], pending: Sequence[Pending]) -> None:
    """Give each approved plan that has no dose to its visit, which can tell whether another plan stands for it."""
    doses = [one.content for one in inventory.doses if one.content.has_grid and one.content.dose_type != "ERROR"]
    dosed, ignored = ({uid for dose in some for uid in dose.plan_uids} for some in (doses, inventory.ignored_doses))
    for uid, read in inventory.plans.items():
        plan, header = read.content, read.instance.header
        if uid in dosed or not (plan.approved and plan.for_treatment and plan.groups):
            continue
        if not doses:
            run.unused.append(f"Plan {uid}: its dose is not here.")
            continue
        dated = plan.planned_at or header.taken_at
        day, homes = dated and dated.date(), _homes(run, inventory, list(found), read.instance, read)
        if homes is not None and len(homes) != 1:
            homes = [visit for visit in homes or found if day and abs((day - visit.day).days) < SAME_VISIT_DAYS]
        # To ignore a dose is to ignore its plan, unless that leaves an approved treatment with no dose at all.
        if homes and not (uid in ignored and found[homes[0]].plans):
            visit, way = homes[0], _to_scan(inventory, homes[0], header.frame_uid)
            last = visit.day + timedelta(visit.rules.schedule.treatment_window_days)
            is_among_doses = any(own.plans for other, own in found.items() if other.day <= last)
            found[visit].bare.append(BarePlan(read, way.matrix if way else None, is_among_doses))
        elif uid not in ignored:
            has_visit = homes is None and any(one.key for one in _near(run, pending, day))
            run.strays.append(Stray(uid, day, not has_visit and is_dose_awaited(run, read), has_visit, is_plan=True))


def _near(run: Run, pending: Sequence[Pending], day: date | None) -> list[Pending]:
    """The visits, waiting or held, on which a plan of this day could have been made."""
    span = run.case.rules.schedule.planning_days
    return [one for one in pending if day and one.day and -SAME_VISIT_DAYS < (day - one.day).days <= span]


def _leave_sum_out(run: Run, inventory: Inventory, doses: VisitDoses, read: Read[Dose]) -> None:
    """A sum of plans has no one fractionation, so it only tells whether the dose of each plan is here."""
    uid = read.content.uid
    singly = {one.content.plan_uid for one in inventory.doses if one.content.summation != "MULTI_PLAN"}
    if read.content.plan_uids <= singly:
        run.unused.append(f"Dose {uid}: a sum of plans that are here singly.")
    elif run.is_awaited([read.instance], f"Dose {uid}: the dose of each plan in this sum."):
        doses.doubt = INCOMPLETE
    else:
        doses.doubt = f"Dose {uid} is a sum with a plan whose own dose is not here. Send that, or ignore the sum."


def _add_stray(
    run: Run,
    found: dict[Visit, VisitDoses],
    pending: Sequence[Pending],
    read: Read[Dose],
    plan: Read[Plan] | None,
    has_contours: bool,
) -> None:
    """One that waits or is held, and is dated in the week of a visit, was probably given there."""
    uid, dated = read.content.uid, (plan and plan.content.planned_at) or read.instance.header.taken_at
    day = dated and dated.date()
    nearby = _near(run, pending, day)
    if has_contours and any(one.key for one in nearby):
        run.strays.append(Stray(uid, day, is_awaited=False, has_visit=True))
        return
    is_awaited = _is_awaited(run, read) if has_contours else _unplaced(run, read, []) == UNPLACED
    run.strays.append(stray := Stray(uid, day, is_awaited))
    for visit in found if nearby or not has_contours else ():
        if day and abs((day - visit.day).days) < SAME_VISIT_DAYS:
            found[visit].doubt = UNPLACED if is_awaited else stray.reason


def _frames(visit: Visit) -> dict[str, Floats]:
    """The frames of reference of a visit's scan and contours, each with its matrix to the scan."""
    frames = {drawing.structures.frame_uid: drawing.to_scan for drawing in visit.drawings}
    return {uid: matrix for uid, matrix in {**frames, visit.scan.header.frame_uid: IDENTITY}.items() if uid}


def _to_scan(inventory: Inventory, visit: Visit, frame_uid: str) -> Chain | None:
    """The way from a frame of reference to a visit's scan, through the fewest REGs."""
    chains, frames = chains_from(frame_uid, [one.content for one in inventory.registrations]), _frames(visit)
    nearest = min(frames.keys() & chains.keys(), key=lambda uid: (len(chains[uid].uids), uid), default=None)
    return None if nearest is None else Chain(frames[nearest] @ chains[nearest].matrix, chains[nearest].uids)


def _homes(
    run: Run, inventory: Inventory, visits: Sequence[Visit], instance: Instance, plan: Read[Plan] | None
) -> list[Visit] | None:
    """The visits that a dose or a plan could belong to. None where its contours wait or are held, and speak for it."""
    frame_uid, set_uid = instance.header.frame_uid, plan.content.structure_set_uid if plan else ""
    if homes := [visit for visit in visits if any(drawing.structures.uid == set_uid for drawing in visit.drawings)]:
        return homes
    if any(one.content.uid == set_uid for one in inventory.structure_sets):
        return None
    if plan and set_uid and run.is_settling([plan.instance], f'Plan "{plan.content.label}": its structure set.'):
        return None
    if homes := [visit for visit in visits if frame_uid in _frames(visit)]:
        # Exams that share a frame of reference are told apart by their studies.
        studies = {stack.header.study_uid for stack in inventory.mr if stack.header.frame_uid == frame_uid}
        same_study = [visit for visit in homes if visit.exam.study_uid == instance.header.study_uid]
        return homes if len(studies) <= 1 else same_study or (homes if len(homes) > 1 else [])
    if any(one.uid == set_uid for one in inventory.withheld_of(RTStructureSetStorage)):
        return None
    # A REG to an earlier MR must not draw in the dose of a visit that is not ready.
    if any(one.content.frame_uid == frame_uid for one in inventory.structure_sets):
        return None
    return [] if set_uid else [visit for visit in visits if _to_scan(inventory, visit, frame_uid)]


def _is_awaited(run: Run, read: Read[Dose]) -> bool:
    return run.is_awaited([read.instance], f"Dose {read.content.uid}: its plan and contours.")


def _unplaced(run: Run, read: Read[Dose], homes: Sequence[Visit]) -> str:
    """Wait for what would place a dose, or hold it. Gives the reason why its possible homes lack it."""
    uid = read.content.uid
    if _is_awaited(run, read):
        return UNPLACED
    problem = (
        "could belong to several visits. Send its plan"
        if len(homes) > 1
        else "is in a frame of reference that no contoured MR is tied to. Send its contours, images or REG"
    )
    return run.hold(Code.UNPLACED_DOSE, uid, f"Dose {uid} {problem}.", [ignoring("this dose", uid)]).message
