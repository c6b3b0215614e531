"""A seeded simulator of treatment histories with a known truth, and the verdict on the analysis of one."""

from dataclasses import dataclass, replace

import numpy as np

from service.phantom.dialects import VENDORS
from tests.support.exports import History, Plan, sums_gy
from tests.support.patients import Patient
from workers.analysis.cache import Cache

TOLERANCE = 0.06

STOPPED = "a course that was stopped early, with no records"
UNUSED = "an unused plan that fits as the next stage of a treatment"
UNSENT = "a plan of which nothing was sent"
LAST_RECORD = "a lost last record, where a later plan takes over"
DRAFT = "a delivered plan that was left unapproved, days before an approved one for the same lesions"

PROTOCOLS = {
    "PULSAR 3 + 2": lambda: History([0, 30, 100], [Plan(0, 3, 6), Plan(30, 2, 6)]),
    "PULSAR, five exported": lambda: History([0, 30, 100], [Plan(0, 5, 6, delivered=3), Plan(30, 2, 6)]),
    "PULSAR, five exported twice": lambda: History(
        [0, 30, 100], [Plan(0, 5, 6, delivered=3), Plan(30, 5, 6, delivered=2)]
    ),
    "PULSAR, a plan for each pulse": lambda: History(
        [0, 30, 100], [*(Plan(0, 1, 6, label=f"Pulse {n}", dated=2 * n) for n in range(3)), Plan(30, 2, 6)]
    ),
    "two stages": lambda: History([0, 30, 100], [Plan(0, 1, 12), Plan(30, 1, 12)]),
    "two stages on one MR": lambda: History([0, 100], [Plan(0, 1, 12), Plan(0, 1, 13, dated=28)]),
    "1 x 20": lambda: History([0, 70], [Plan(0, 1, 20)]),
    "3 x 9": lambda: History([0, 70], [Plan(0, 3, 9)]),
    "5 x 6": lambda: History([0, 70], [Plan(0, 5, 6)]),
    "5 x 6, early scan": lambda: History([0, 30, 100], [Plan(0, 5, 6)]),
    "one staged, one single": lambda: History(
        [0, 30, 100], [Plan(0, 3, 6, (1,)), Plan(0, 1, 20, (2,), label="SRS"), Plan(30, 2, 6, (1,))]
    ),
    "whole brain, then a boost": lambda: History([0, 55], [Plan(0, 5, 4, (), label="WBRT"), Plan(55, 1, 15)]),
    "a new lesion later": lambda: History([0, 200, 270], [Plan(0, 3, 9), Plan(200, 1, 20, (3,))]),
}


def _replan(history, plan, rng):
    """An earlier plan with another dose, of which one fraction or none was delivered."""
    given = int(rng.integers(2)) if plan.delivered == plan.fractions > 1 and not plan.recorded else 0
    history.plans.append(plan.again(fraction_gy=plan.fraction_gy * 0.85, label="First try", delivered=given))
    plan.dated, plan.fractions, plan.delivered = plan.dated + 2, plan.fractions - given, plan.delivered - given


def _copy(history, plan, rng):
    history.plans.append(plan.again(series="T2"))


def _export_again(history, plan, rng):
    history.plans.append(plan.again(dated=plan.dated + int(rng.choice([0, 40]))))


def _export_for_another_mr(history, plan, rng):
    scan = int(rng.choice([number for number in (3, *history.scans) if plan.scan < number] or [plan.scan]))
    history.scans = sorted({*history.scans, scan})
    history.plans.append(plan.again(scan=scan))


def _draft(history, plan, rng):
    history.plans.append(
        plan.again(fraction_gy=plan.fraction_gy * 1.15, label="Draft", dated=plan.dated - 1, approval="UNAPPROVED")
    )


def _trial_at_follow_up(history, plan, rng):
    if (scan := history.scans[-1]) - plan.scan <= 120 and plan.targets and scan > plan.scan:
        history.plans.append(Plan(scan, 1, 18, plan.targets, delivered=0, label="Trial", approval="UNAPPROVED"))


def _sent_before_approval(history, plan, rng):
    plan.approval = "UNAPPROVED"


def _stop(history, plan, rng):
    plan.delivered = max(1, plan.delivered - int(rng.integers(1, 3)))
    plan.recorded = plan.recorded[: plan.delivered]


def _record(history, plan, rng):
    for one in history.plans:
        one.recorded = tuple(range(1, one.delivered + 1))
    if rng.random() < 0.3 and len(plan.recorded) > 1:
        plan.recorded = tuple(np.delete(plan.recorded, rng.integers(len(plan.recorded))).tolist())


def _alike(history, plan):
    return [one for one in history.plans if _dose_of(one) == _dose_of(plan)]


def _dose_of(plan):
    return (
        plan.scan if plan.shaped_on is None else plan.shaped_on,
        plan.fractions,
        plan.fraction_gy,
        plan.targets,
        plan.label,
    )


def _lose_plans(history, plan, rng):
    for one in history.plans if rng.random() < 0.6 else [plan]:
        one.has_plan = False


def _lose_dose(history, plan, rng):
    for one in _alike(history, plan):
        one.has_dose = False


def _lose_dates(history, plan, rng):
    for one in history.plans:
        one.has_date = False


def _lose_approval(history, plan, rng):
    plan.approval = ""


def _eqd2_copy(history, plan, rng):
    plan.has_eqd2_copy = True


COMPLICATIONS = (
    _replan, _stop, _copy, _export_again, _export_for_another_mr, _draft, _trial_at_follow_up, _sent_before_approval,
    _record, _lose_plans, _lose_dose, _lose_dates, _lose_approval, _eqd2_copy,
)  # fmt: skip


def simulate(seed):
    """A history, its dialect, and words that describe both."""
    rng = np.random.default_rng(seed)
    name, dialect = rng.choice(list(PROTOCOLS)), VENDORS[seed % len(VENDORS)]
    history = PROTOCOLS[name]()
    planned = list(history.plans)
    if rng.random() < 0.4:  # a site that exports its plans once they are approved
        dialect = replace(dialect, approval="APPROVED")
    chosen = [COMPLICATIONS[n] for n in sorted(rng.choice(len(COMPLICATIONS), rng.integers(4), replace=False))]
    for complicate in chosen:
        complicate(history, planned[rng.integers(len(planned))], rng)
    return history, dialect, ", ".join([name, dialect.name, dialect.approval, *(one.__name__[1:] for one in chosen)])


def _is_short(history, plan):
    """Whether the files show the lesions of a plan as having had less than a full treatment, on earlier scans."""
    earlier = [
        one for one in history.plans if one.scan < plan.scan and one.delivered and {*one.targets} & {*plan.targets}
    ]
    earlier = [one for one in earlier if one.has_plan or one.has_dose or one.recorded]
    for target in plan.targets:
        own = [
            (len(one.recorded) or one.fractions, one.fraction_gy, one.has_plan or one.recorded)
            for one in earlier
            if target in one.targets
        ]
        is_full = (
            sum(n * gy * (1 + gy / 10) for n, gy, _ in own) >= 45
            or sum(n for n, *_ in own) + plan.fractions * plan.has_plan > 5
        )
        if is_full if all(known for *_, known in own) else sum(n * gy for n, gy, _ in own) > 24:
            return False
    return True


def lookalike(history, plan):
    """Why the files of a plan are those of another truth, if they are."""
    others = [one for one in history.plans if one is not plan and {*one.targets} & {*plan.targets}]
    sent = [one for one in others if one.has_plan or one.has_dose or one.recorded]
    if plan.delivered and not (plan.has_plan or plan.has_dose or plan.recorded):
        return UNSENT
    if 0 < plan.delivered < plan.fractions and not plan.recorded:
        is_adapted = plan.fractions == 5 and plan.targets and any(7 <= scan - plan.scan <= 45 for scan in history.scans)
        return None if is_adapted else STOPPED
    if (
        plan.recorded == tuple(range(1, plan.delivered))
        and plan.recorded
        and any(one.dated > plan.dated for one in sent)
    ):
        return LAST_RECORD
    if plan.delivered and plan.approval == "UNAPPROVED" and any(0 <= one.dated - plan.dated < 7 for one in sent):
        return DRAFT
    if not plan.delivered and all(one.scan != plan.scan for one in sent) and _is_short(history, plan):
        return UNUSED
    return None


@dataclass
class Verdict:
    description: str
    holds: list[str]
    sums: int
    lookalikes: set[str]
    """The kinds of history that explain each sum that was off."""
    faults: list[str]


class Simulation:
    def __init__(self, folder):
        self._folder, self._cache, self._files = folder, Cache(), {}

    def _patient(self, history, dialect):
        """The scans' files are written once, as they are the same in every history."""
        person, owners = Patient(self._folder / "plans", cache=self._cache), {}
        for *key, datasets in history.visit_objects(dialect):
            if (*key, dialect) not in self._files:
                self._files[*key, dialect] = Patient(self._folder / "scans", datasets).files
            person.files += self._files[*key, dialect]
        for plan in history.plans:
            person.add(datasets := plan.objects(dialect))
            owners |= {dataset.SOPInstanceUID: plan for dataset in datasets}
        return person, owners

    def verdict(self, seed):
        history, dialect, description = simulate(seed)
        person, owners = self._patient(history, dialect)
        first = analysis = person.analyse(commit=False)
        kinds = {plan: kind for plan in history.plans if (kind := lookalike(history, plan))}
        found = Verdict(description, [hold.code.value for hold in first.result.holds], 0, set(), [])
        for (scan, roi), gy in sums_gy(first).items():
            found.sums += gy is not None
            if gy is not None and _is_off(gy, history.true_sum_gy(scan, roi)):
                explaining = {kind for plan, kind in kinds.items() if plan.scan <= scan}
                found.lookalikes |= explaining
                found.faults += (
                    [] if explaining else [f"day {scan}: {gy:.1f} Gy for {history.true_sum_gy(scan, roi):.1f}"]
                )

        for hold in first.result.holds:
            _answer(person, first, history, hold, owners)
        asked = [owners[uid] for one in person.decisions for uid in getattr(one.decision, "uids", ())]
        answered = [twin for one in asked for twin in _alike(history, one) if twin.scan == one.scan]
        # What no file shows, the physicist has to tell unasked.
        for uid, plan in ((entry.uid, owners[entry.uid]) for entry in first.entries):
            if plan in kinds and plan not in answered:
                person.decide("fractions", **_named(first, uid), delivered=plan.delivered, planned=plan.fractions)
        for _ in range(3):
            analysis = person.analyse(commit=False) if person.decisions else analysis
            if not [_answer(person, analysis, history, hold, owners) for hold in analysis.result.holds]:
                break
        else:
            found.faults.append(f"still held: {[hold.message for hold in analysis.result.holds]}")
        for (scan, roi), gy in sums_gy(analysis).items():
            given = [plan for plan in history.plans if plan.scan <= scan and plan.delivered]
            true_gy = history.true_sum_gy(scan, roi)
            if given and all(plan.has_dose for plan in given) and (gy is None or _is_off(gy, true_gy)):
                found.faults.append(f"day {scan}, once answered: {gy} Gy for {true_gy:.1f}")
        for path in (self._folder / "plans").iterdir():
            path.unlink()
        return found


def _is_off(gy, true_gy):
    """Under 1 Gy, a sum is only the tail of another lesion's dose."""
    return abs(gy - true_gy) > TOLERANCE * max(true_gy, 1)


def _named(analysis, uid):
    entry = next(entry for entry in analysis.entries if entry.uid == uid)
    return {"dose": uid} if entry.doses else {"plan": uid}


def _answer(person, analysis, history, hold, owners):
    if hold.code != "treatment":  # the simulator spoils no dose, so each is right as it is
        return person.choose(next(choice for choice in hold.choices if choice.decision.get("use") == "as_is"))
    plans = [owners[uid] for uid in hold.choices[0].decision["uids"]]
    counts = []
    for plan in plans:
        # Where the plan that was given is listed as the copy, its twin answers for it.
        copies = {owners[entry.uid] for entry in analysis.entries if entry.set_aside == "copy"}
        twins = [one for one in _alike(history, plan) if one in copies and one.scan == plan.scan and one.delivered]
        is_heir = twins and plan is next(
            one for one in plans if one in _alike(history, plan) and one.series != twins[0].series
        )
        counts.append(f"{twins[0].delivered if is_heir else plan.delivered} of {plan.fractions}")
    return person.choose(hold.choices[0], delivered=counts)
