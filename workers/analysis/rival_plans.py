"""Several plans on one scan, or close in time: copies, replacements, and further courses. None is added unasked."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, permutations
from math import isclose

from workers.analysis.decisions import UseDose
from workers.analysis.holds import Choice, Code
from workers.analysis.lesions.tracking import Sighting
from workers.analysis.targets import judge
from workers.analysis.treatment import CONVENTIONAL_FRACTIONS, Delivery, Review
from workers.imaging.rigid import inverse


def without_copies(review: Review, deliveries: list[Delivery]) -> list[Delivery]:
    """GammaPlan exports a plan once for each image series, under new UIDs. Such copies become one plan."""
    for pair in combinations(deliveries, 2):
        if _are_copies(review, *pair):
            kept, copy = sorted(pair, key=partial(_standing, review), reverse=True)
            if copy.means_gy.keys() - kept.means_gy.keys():
                kept = judge(review, replace(kept.dose, parts=kept.dose.parts + copy.dose.parts))
            return without_copies(review, [kept, *(other for other in deliveries if other not in pair)])
    return deliveries


def without_rivals(review: Review, deliveries: list[Delivery]) -> list[Delivery]:
    """Of plans that treat one lesion, keep the one that counts."""
    _discount_spill(deliveries)
    dropped: set[Delivery] = set()
    undecided = []
    for pair in combinations(sorted(deliveries, key=lambda d: str(d.dose.planned_at or "")), 2):
        if not _are_rivals(*pair):
            continue
        if winner := _decided(review, *pair) or _replacement(review, *pair):
            loser = pair[winner is pair[0]]
            dropped.add(loser)
            review.treatment.notes.append(f"The dose of {loser.dose.name} gives way to that of {winner.dose.name}.")
        else:
            undecided.append(pair)
    for pair in [pair for pair in undecided if not dropped & set(pair)]:
        dropped.update(pair)
        _ask(review, *pair)
    return [delivery for delivery in deliveries if delivery not in dropped]


def is_another_course(review: Review, plan: Delivery, earlier: Sequence[Delivery]) -> bool:
    """Holds a plan that may be an earlier visit's again: exported for a second MR, or planned anew on it."""
    seen = {one for now in plan.treats if now in review.metastases for one in review.tracks[now].sightings}
    soon = review.schedule.further_course_days
    for other in () if plan.dose.is_further_course else earlier:
        first, second = other.dose, plan.dose
        before = [sighting for sighting in other.treats if sighting in seen]
        if before and (
            (review.visit.day - (day := before[0].day)).days < soon or _is_twin(review, plan, other, before)
        ):
            problem = f"{second.name} is within days of {first.name} on the MR of {day}. Is it a further course?"
            review.hold(Code.REPLAN_OR_COURSE, [plan], problem, _choices(other, plan, f" of {day}"))
            return False
    return True


def _is_twin(review: Review, plan: Delivery, other: Delivery, before: Sequence[Sighting]) -> bool:
    """Whether plans on two scans are dated like one plan, or like a plan and its revision.

    An export, an anonymiser or a copied plan can give both courses one date, so a date that misses its scan proves
    nothing by itself.
    """
    first, second, schedule = other.dose.planned_at, plan.dose.planned_at, review.schedule
    if not (first and second) or other.dose.fractions != plan.dose.fractions:
        return False
    lags = (first.date() - before[0].day).days, (second.date() - review.visit.day).days
    fits = [-1 <= days <= schedule.planning_days for days in lags]
    if plan.days_from(other) >= schedule.further_course_days or not any(fits):
        return False
    return (all(fits) and first != second) or all(_gives_the_same(review, plan, other, one) for one in before)


def _gives_the_same(review: Review, plan: Delivery, other: Delivery, before: Sighting) -> bool:
    """In the earlier outline, and within what the planning system's registration may differ from ours."""
    to_first = next(iter(review.tracks)).to_first
    found = plan.dose.dvh(before.solid.moved(inverse(to_first) @ before.to_first))
    return found is not None and isclose(found.mean_gy * plan.to_total, other.means_gy[before], rel_tol=0.05)


def _is_decided(delivery: Delivery) -> bool:
    return any(source.decisions for source in delivery.dose.sources)


def _standing(review: Review, delivery: Delivery) -> tuple[object, ...]:
    """A re-plan can be so like the first plan that it passes for a copy, so the copy to keep is the one in force."""
    plan, counted = delivery.dose.plan, review.counted(delivery)
    return (
        plan is not None,
        bool(counted and counted.delivered),
        bool(plan and plan.content.approved),
        str(delivery.dose.planned_at or ""),
        counted is not None or _is_decided(delivery),
    )


def _are_copies(review: Review, a: Delivery, b: Delivery) -> bool:
    both = a.means_gy.keys() & b.means_gy.keys()
    other_boxes = not both and a.dose.name == b.dose.name and a.prescriptions_gy == b.prescriptions_gy
    made_at_once = a.dose.planned_at is not None and a.dose.planned_at == b.dose.planned_at
    return (
        (bool(set(a.treats) & set(b.treats)) or other_boxes)
        and all(abs(a.means_gy[s] - b.means_gy[s]) <= 0.02 * a.means_gy[s] + 0.05 for s in both)
        and a.days_from(b) < review.schedule.further_course_days
        and (made_at_once or not (_is_decided(a) or _is_decided(b)))
        and len({a.dose.fractions, b.dose.fractions} - {None}) < 2
        and a.dose.per_session == b.dose.per_session
    )


def _discount_spill(deliveries: list[Delivery]) -> None:
    """A plan does not treat its target's neighbour when another plan is there for that."""
    for own, other in permutations(deliveries, 2):
        for sighting in [s for s in own.treats if s in other.treats]:
            unnamed = sighting in own.prescriptions_gy.keys() - other.prescriptions_gy.keys() and other.prescriptions_gy
            faint = other.means_gy[sighting] < 0.6 * min(own.means_gy[sighting], max(other.means_gy.values()))
            if (unnamed or (faint and sighting not in other.prescriptions_gy)) and len(other.treats) > 1:
                other.treats.remove(sighting)


def _are_rivals(a: Delivery, b: Delivery) -> bool:
    contested = a.aims_at & b.aims_at
    both_aim = all(contested & set(delivery.treats) or not delivery.treats for delivery in (a, b))
    return bool(contested) and both_aim and not (a.dose.is_further_course or b.dose.is_further_course)


def _decided(review: Review, earlier: Delivery, later: Delivery) -> Delivery | None:
    """Calling a dose one fraction's prefers it to its copies, and not to another plan."""
    is_one_plan = earlier.dose.planned_at == later.dose.planned_at
    for decision in reversed(review.run.decisions.all(UseDose, dose=[*earlier.dose.uids, *later.dose.uids])):
        if decision.is_ruling and (decision.use == "total" or is_one_plan):
            return earlier if decision.dose in earlier.dose.uids else later
    return None


def _replacement(review: Review, earlier: Delivery, later: Delivery) -> Delivery | None:
    """The plan that is in force, where approval, references or dates tell."""
    if not (earlier.dose.plan and later.dose.plan):
        return None
    first, second, days = earlier.dose.plan.content, later.dose.plan.content, later.days_from(earlier)
    approved_later = first.approved and first.planned_at and second.planned_at and first.planned_at < second.planned_at
    if first.approved != second.approved:
        first_wins = first.approved
    elif days >= review.schedule.further_course_days or _may_be_boost(earlier, later):
        return None
    elif second.uid in first.predecessors or first.uid in second.predecessors or days or approved_later:
        first_wins = second.uid in first.predecessors
    else:
        return None
    winner, loser = (earlier, later) if first_wins else (later, earlier)
    if review.counted(loser):
        return None
    # A plan that alone treats some other lesion is not simply replaced.
    return winner if set(loser.treats) <= set(winner.treats) or not winner.treats else None


def _may_be_boost(*plans: Delivery) -> bool:
    """A long course and a plan of another length are as likely its two phases as two drafts."""
    counts = {plan.dose.fractions for plan in plans if plan.dose.fractions}
    return len(counts) > 1 and max(counts) >= CONVENTIONAL_FRACTIONS


def _choices(earlier: Delivery, later: Delivery, when: str = "") -> list[Choice]:
    """None of them vouches for a dose, so the plans that remain are checked as any other."""
    first, second = earlier.dose, later.dose
    return [
        first.never_given(f"Only {second.name} was delivered"),
        second.never_given(f"Only {first.name}{when} was delivered"),
        second.choices(f"Both were delivered: {second.name} is a further course", "further_course"),
    ]


def _ask(review: Review, earlier: Delivery, later: Delivery) -> None:
    treated = {*earlier.treats, *later.treats}
    if treated and treated.isdisjoint(review.metastases):
        review.doubt(
            treated,
            "Several plans treat the conventional target. Decide which dose to use, or that one is a further course.",
        )
        return
    first, second, days = earlier.dose, later.dose, later.days_from(earlier)
    choices = _choices(earlier, later)
    if days >= review.schedule.further_course_days:
        problem = f"{second.name} is {days} days later than {first.name}. Is it a replacement or a further course?"
        review.hold(Code.REPLAN_OR_COURSE, [earlier, later], problem, choices)
    else:
        problem = f"{first.name} and {second.name} disagree on a lesion's dose. Say which was delivered."
        review.hold(Code.CONFLICTING_DOSES, [earlier, later], problem, choices)
