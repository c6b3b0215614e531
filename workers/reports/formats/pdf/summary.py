"""The tables on the PDF's first page: a row for each lesion, and the treatment record."""

from collections.abc import Iterator

from workers.analysis.result import Lesion, Observation, Treatment
from workers.reports import wording
from workers.reports.adaptation import AdaptationReport
from workers.reports.wording import cc, day

_STATES = {"not_contoured": "Not contoured", "held": "On hold", "new": "New", "merged": "Merged", "split": "Split"}
_COURSES_SHOWN = 3


def summary_row(report: AdaptationReport, lesion: Lesion) -> dict[str, object]:
    last = lesion.observations[-1]
    now = last if last.time_point == report.key else None
    return {
        "label": lesion.label,
        "name": roi_name(lesion),
        "kind": kind(lesion),
        "earlier": list(_earlier(report, lesion, now)),
        "volume": cc(now.volume_mm3) if now and now.volume_mm3 is not None else None,
        "state": state(now) if now else f"{state(last) or 'Last seen'}, {day(last.date)}",
        "caution": any(
            o.notes for o in lesion.observations if now and o.time_point in (now.time_point, now.pre_time_point)
        ),
        "change": _change(report, now) if now else None,
        "doses": list(_doses(lesion)),
        "prediction": outlook(report, lesion),
    }


def treatment_rows(report: AdaptationReport) -> list[dict[str, object]]:
    """The rows of the treatment table. Plans that differ only in their lesion, as Brainlab writes them, share one."""
    rows: dict[tuple[object, ...], list[Treatment]] = {}
    for one in report.treatments:
        rows.setdefault((one.label, one.date, one.plan_date, one.summary, len(one.lesions) == 1 or id(one)), []).append(
            one
        )
    return [
        {
            "plan": (same[0].label or "No plan") + f" ({len(same)} plans)" * (len(same) > 1),
            "scan": day(same[0].date) if same[0].date else "",
            "treats": ", ".join(dict.fromkeys(map(wording.treated, same))),
            "dose": same[0].summary,
            "basis": same[0].basis,
        }
        for same in rows.values()
    ]


def roi_name(lesion: Lesion) -> str:
    """The latest ROI name that a lesion had."""
    return next((o.roi_name for o in reversed(lesion.observations) if o.roi_name), "")


def kind(lesion: Lesion) -> str:
    """The word beside a lesion's label: "cavity", a metastasis's regimen, or else its kind."""
    if lesion.observations[-1].cavity:
        return "cavity"
    return (lesion.regimen or "") if lesion.kind == "metastasis" else lesion.kind.replace("ctv", "CTV")


def state(observation: Observation) -> str:
    """An observation's state in words, such as "Merged (L2)". Empty for an ordinary one."""
    related = f" ({', '.join(observation.related)})" if observation.related else ""
    return _STATES[observation.state] + related if observation.state in _STATES else ""


def predicting(lesion: Lesion) -> Observation | None:
    """The current episode's latest observation with a prediction, or else with a reason for having none."""
    current = [o for o in reversed(lesion.observations) if o.episode == lesion.observations[-1].episode]
    return next((o for o in current if o.prediction), None) or next((o for o in current if o.prediction_absent), None)


def outlook(report: AdaptationReport, lesion: Lesion) -> dict[str, object]:
    """The prediction in words, or why there is none."""
    source = predicting(lesion)
    if not source or not (prediction := source.prediction):
        return {"absent": source.prediction_absent if source else _why_none(report, lesion)}
    return {
        "absent": None,
        "chance": wording.chance(prediction.probability),
        "event": f"that {prediction.event}",
        "interval": wording.chance_interval(prediction),
        "span": (prediction.low, prediction.probability, prediction.high),
        "from": None if source.time_point == report.key else f"Predicted from the MR of {day(source.date)}",
        "model": wording.model(prediction),
        "synthetic": wording.SYNTHETIC if prediction.synthetic else None,
    }


def _why_none(report: AdaptationReport, lesion: Lesion) -> str:
    last = lesion.observations[-1]
    if last.cavity:
        return "A cavity gets no prediction."
    if lesion.kind == "necrosis":
        return "One for bevacizumab would be in a report of its own."
    if lesion.kind != "metastasis" or lesion.regimen in ("single-course", "untreated"):
        return "Only a staged metastasis gets a prediction."
    if report.pins.model is None:
        return f"{wording.NO_MODEL}."
    if last.role == "pre":
        return "It is made at the adaptation scan."
    adapted = any(o.role == "intra" and o.volume_mm3 for o in lesion.observations if o.episode == last.episode)
    return "None was made." if adapted else "It is not measured on an adaptation scan."


def _earlier(report: AdaptationReport, lesion: Lesion, now: Observation | None) -> Iterator[tuple[str, str]]:
    """The volumes that the changes are against, which for a merged lesion are the sums of its parts."""
    volumes_mm3 = {}
    if now and now.volume_mm3 is not None:
        against = (now.pre_time_point, now.volume_ratio), (now.previous_time_point, now.volume_ratio_previous)
        volumes_mm3 = {key: now.volume_mm3 / ratio for key, ratio in against if ratio and key != now.time_point}
    if not volumes_mm3:
        measured = [(o.time_point, o.volume_mm3) for o in lesion.observations if o is not now and o.volume_mm3]
        volumes_mm3 = dict(measured[:1] + measured[-1:])
    return ((cc(volumes_mm3[one.key]), day(one.date)) for one in report.time_points if one.key in volumes_mm3)


def _change(report: AdaptationReport, now: Observation) -> dict[str, object] | None:
    dates = {one.key: one.date for one in report.time_points}
    against = {now.pre_time_point: now.volume_ratio, now.previous_time_point: now.volume_ratio_previous}
    found = [
        (key, wording.change(ratio), f"in {wording.count((now.date - dates[key]).days, 'day')}")
        for key, ratio in against.items()
        if key and ratio is not None and key != now.time_point
    ]
    if not found:
        return None
    (key, value, span), *others = found
    interval = now.volume_ratio_interval if key == now.pre_time_point else None
    return {
        "value": value,
        "span": span,
        "interval": interval and wording.change_interval(interval),
        "previous": next((f"{value} {span}" for _, value, span in others), None),
    }


def _doses(lesion: Lesion) -> Iterator[tuple[str, str]]:
    """Each course, each dose that is in doubt, and their sum: a main line and a lesser one."""
    lines = []
    for o in lesion.observations:
        if o.dose and (o.dose.treats or o.dose.whole_brain):
            facts = [day(o.date), o.dose.whole_brain and "whole brain", o.dose.basis and f"as {o.dose.basis}"]
            facts.append(f"mean {o.dose.mean_gy:.1f} Gy" if o.dose.prescription_gy else None)
            lines.append((wording.delivered(o.dose), ", ".join(fact for fact in facts if fact)))
        elif o.dose_absent and not is_undosed(o):
            lines.append(("Dose unknown", f"{day(o.date)}: {o.dose_absent.partition('. ')[0].removesuffix('.')}."))
    if len(lines) > _COURSES_SHOWN:
        yield "", f"{len(lines) - _COURSES_SHOWN} earlier on the lesion's page"
    yield from lines[-_COURSES_SHOWN:]
    summed = lesion.observations[-1].cumulative
    if not lines:
        incidental = next((o for o in reversed(lesion.observations) if o.dose), None)
        if incidental and incidental.dose:
            yield "Incidental only", f"{day(incidental.date)}, mean {incidental.dose.mean_gy:.1f} Gy"
        else:
            yield "", "No dose is known."
    if summed and summed.plans > 1:
        yield "", f"All {summed.plans} plans, in the latest outline: mean {summed.mean_gy:.1f} Gy"


def is_undosed(observation: Observation) -> bool:
    """Whether the visit simply has no plan, as is usual at adaptation review and at follow-up."""
    return (observation.dose_absent or "").startswith("There is no dose")
