"""Plans that stand for one treatment: copies, drafts, and a later plan that repeats an earlier one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from workers.analysis.case import Run
from workers.analysis.decisions import SetPrescription, UseDose
from workers.analysis.treatment.entries import Count, Entry
from workers.analysis.treatment.plan_doses import PlanDose
from workers.imaging.doses.grid import best_known
from workers.imaging.rigid import IDENTITY, inverse, move
from workers.imaging.volume import Floats

_POINTS = 5000
_REGISTRATIONS_DIFFER_MM = 2.0
"""How far the planning system's registration of two scans may lie from ours."""


def without_copies(run: Run, entries: Sequence[Entry]) -> list[Entry]:
    """The entries, with copies set aside. GammaPlan exports a plan once for each image series, under new UIDs."""
    found = sorted(
        entries, key=lambda e: (not _is_named_by_decision(run, e), not e.dose, e.approval != "APPROVED", e.uid)
    )
    for first, second in combinations(range(len(found)), 2):
        kept, copy = found[first], found[second]
        if kept.stands and copy.stands and copy.doses and not _is_named_by_decision(run, copy) and _is_copy(kept, copy):
            found[second] = replace(copy, set_aside="copy")
            if kept.dose and copy.dose and not _share_a_grid(kept.dose, copy.dose):  # it has other targets' boxes
                found[first] = replace(kept, dose=replace(kept.dose, parts=kept.dose.parts + copy.dose.parts))
    return found


def without_drafts(run: Run, entries: Sequence[Entry]) -> list[Entry]:
    """The entries, with draft plans and doseless copies set aside, and plans that a decision replaces not delivered."""
    chosen = [d.dose for d in run.decisions.all(UseDose, use=["total"]) if d.is_ruling]

    def rank(entry: Entry) -> int:
        return max((number for number, uid in enumerate(chosen, 1) if uid in entry.uids), default=0)

    def judged(entry: Entry) -> Entry:
        others = [other for other in entries if other is not entry and other.stands and other.shares_lesion_with(entry)]
        if not entry.stands or entry.is_settled or is_further_course(run, entry):
            return entry
        if any(o.visit is entry.visit and rank(o) > rank(entry) and not is_further_course(run, o) for o in others):
            return replace(entry, count=Count(0, entry.count.planned), basis="confirmed")
        copied = (other for other in others if entry.lesions.keys() <= other.lesions.keys() and _is_copy(other, entry))
        if not (entry.doses or _is_named_by_decision(run, entry)) and any(copied):
            return replace(entry, set_aside="copy")
        successors = [other for other in others if _is_draft_of(entry, other)]
        is_replaced = successors and entry.lesions.keys() <= {one for other in successors for one in other.lesions}
        return replace(entry, set_aside="draft") if is_replaced and not rank(entry) else entry

    return [judged(entry) for entry in entries]


def is_further_course(run: Run, entry: Entry) -> bool:
    """Whether a decision says that this plan was given in addition to the others on its scan."""
    return bool(run.decisions.latest(UseDose, dose=entry.uids, use=["further_course"]))


def repeats(later: Entry, earlier: Entry, to_later: Floats) -> bool:
    """Whether two plans have the same fractions and the same dose. `to_later` registers the earlier one's scan."""
    if (
        not (later.dose and earlier.dose and later.visit)
        or len({later.count.planned, earlier.count.planned} - {None}) > 1
    ):
        return False
    scale = earlier.to_total / later.to_total
    if not 0.8 < earlier.dose.max_gy * scale / later.dose.max_gy < 1.25:
        return False
    inputs = later.dose.key, earlier.dose.key, scale, to_later.round(6).tolist()
    difference = later.dose.cache.get("repeat", inputs, partial(_difference, later.dose, earlier.dose, scale, to_later))
    return difference <= later.visit.rules.dose.repeat_tolerance


def _difference(own: PlanDose, other: PlanDose, scale: float, matrix: Floats) -> float:
    """The mean difference where either dose exceeds half the maximum, as a share of it. Infinite if no grids meet."""
    highest_gy = max(own.max_gy, other.max_gy * scale)
    own_mm, other_mm = _nodes_above(own, highest_gy / 2), move(matrix, _nodes_above(other, highest_gy / 2 / scale))
    offset_mm, found = own_mm.mean(axis=0) - other_mm.mean(axis=0), [np.inf]
    for shift_mm in (np.zeros(3), offset_mm)[: 1 + bool(np.linalg.norm(offset_mm) <= _REGISTRATIONS_DIFFER_MM)]:
        points_mm = np.concatenate([own_mm, other_mm + shift_mm])
        other_gy = best_known(other.grids, move(inverse(matrix), points_mm - shift_mm)) * scale
        if not np.isnan(differences_gy := np.abs(best_known(own.grids, points_mm) - other_gy)).all():
            found.append(float(np.nanmean(differences_gy)) / highest_gy)
    return min(found)


def _nodes_above(dose: PlanDose, level_gy: float) -> Floats:
    found = []
    for grid in dose.grids:
        z, y, x = np.nonzero(grid.gy > level_gy)
        local = np.column_stack([ticks[at] for ticks, at in zip(grid.ticks_mm, (x, y, z), strict=True)])
        found.append(move(grid.pose, local[:: 1 + len(local) // _POINTS]))
    return np.concatenate(found)


def _is_named_by_decision(run: Run, entry: Entry) -> bool:
    is_prescribed = any(one.subject in entry.uids for one in run.decisions.all(SetPrescription))
    return entry.is_settled or is_prescribed or bool(entry.records or run.decisions.latest(UseDose, dose=entry.uids))


def _is_copy(kept: Entry, copy: Entry) -> bool:
    if not (kept.plan and copy.plan and kept.visit and kept.visit is copy.visit) or copy.problem:
        return False
    plans = kept.plan.content, copy.plan.content
    facts = [(p.label, p.fractions, sorted(one.prescription_gy or 0 for one in p.targets)) for p in plans]
    series = {drawing.structures.uid: drawing.structures.series.keys() for drawing in kept.visit.drawings}
    own, other = (series.get(plan.structure_set_uid) for plan in plans)
    if facts[0] != facts[1] or len({p.planned_at for p in plans} - {None}) > 1 or not (own and other and own != other):
        return False
    if not (kept.dose and copy.dose):
        return not copy.doses and bool(kept.dose)
    return not _share_a_grid(kept.dose, copy.dose, partly=True) or repeats(copy, kept, IDENTITY)


def _share_a_grid(kept: PlanDose, copy: PlanDose, *, partly: bool = False) -> bool:
    """Whether the grids of one dose reach the high dose of another: all of it, or some."""
    is_known = ~np.isnan(best_known(kept.grids, _nodes_above(copy, copy.max_gy / 2)))
    return bool(is_known.any() if partly else is_known.all())


def _is_draft_of(draft: Entry, plan: Entry) -> bool:
    """The scans must be close too, since some systems date every plan by its export."""
    if not (draft.planned_on and plan.planned_on and draft.visit and plan.visit):
        return False
    week = draft.visit.rules.schedule.further_course_days
    is_close = (
        0 <= (plan.planned_on - draft.planned_on).days < week and abs((plan.visit.day - draft.visit.day).days) < week
    )
    # Without its dose, only its targets' names or its fractions say that it is for the same treatment.
    is_alike = (
        draft.dose or any(t.is_named for t in draft.treated.values()) or draft.count.planned == plan.count.planned
    )
    return is_close and bool(is_alike) and (draft.approval, plan.approval) == ("UNAPPROVED", "APPROVED")
