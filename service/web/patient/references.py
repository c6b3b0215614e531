"""What a decision can name for one patient, in words, so that nobody types a UID."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydicom.uid import UID, RTDoseStorage, RTStructureSetStorage

from service.plurals import counted
from service.web.forms import title_of
from service.web.wording import day, moment
from store.archive import Archive
from store.database import Record
from workers.dicom.dataset import Unreadable, open_dataset, reading, text

Picks = dict[str, str]
"""Labels by value."""

_NAMES = ("StructureSetLabel", "RTPlanLabel", "DoseComment", "SeriesDescription")


def roi_picks(result: Mapping[str, Any]) -> Picks:
    found: Picks = {}
    for lesion in result.get("lesions", ()):
        for seen in lesion["observations"]:
            for roi in seen["rois"]:
                number = f" (ROI {roi.rpartition(':')[2]})" * (len(seen["rois"]) > 1)
                found.setdefault(roi, f"{lesion['label']} · {day(seen['date'])} · {seen['roi_name']}{number}")
    for scan in result.get("time_points", ()):
        for left in scan["left_out"]:
            found.setdefault(left["roi"], f"Left out · {day(scan['date'])} · {left['roi_name']}")
    for choice in (choice for hold in result.get("holds", ()) for choice in hold["choices"]):
        if roi := choice["decision"].get("roi"):
            found.setdefault(roi, f"On hold · ROI {roi.rpartition(':')[2]} · {choice['label']}")
    return found


@lru_cache(maxsize=4096)
def _caption(path: Path) -> tuple[str, str]:
    """An object's study date, and its series and name."""
    try:
        with reading():
            dataset = open_dataset(path, pixels=False, only=("StudyDate", "SeriesNumber", *_NAMES))
            date, series = text(dataset, "StudyDate"), text(dataset, "SeriesNumber")
            name = next(filter(None, (text(dataset, keyword) for keyword in _NAMES)), "")
    except (Unreadable, OSError):
        return "undated", "unreadable"
    return f"{date[:4]}-{date[4:6]}-{date[6:8]}" if date else "undated", f"series {series or '?'} {name}".strip()


def picks(
    archive: Archive, result: Mapping[str, Any], objects: Sequence[Record], decisions: Sequence[Record]
) -> dict[str, Picks]:
    """The values that each field of a decision's form can take for a patient, with their labels, by field name."""
    found: dict[str, Picks] = {name: {} for name in ("study", "series", "structure_set", "dose", "uid", "digest")}
    versions, series = Counter(one.sop_uid for one in objects), defaultdict(list)
    for one in objects:
        series[one.series_uid].append(one)
    for uid, members in series.items():
        date, name = _caption(archive.path(members[0].digest))
        found["study"].setdefault(members[0].study_uid, f"Study of {date} (…{members[0].study_uid[-6:]})")
        if members[0].is_image:
            found["series"][uid] = f"{date} · {name} · {counted(len(members), 'image')}"
        for one in (one for one in members if not one.is_image or versions[one.sop_uid] > 1):
            kind = UID(one.sop_class).name.removesuffix(" Storage")
            label = f"{' · '.join(_caption(archive.path(one.digest)))} · {kind} (…{one.sop_uid[-6:]})"
            found["uid"][one.sop_uid] = label
            if field := {RTStructureSetStorage: "structure_set", RTDoseStorage: "dose"}.get(one.sop_class):
                found[field][one.sop_uid] = label
            if versions[one.sop_uid] > 1:
                found["digest"][one.digest] = f"{label}, received {moment(one.received_at)} ({one.digest[:6]})"
    treatments = [
        (one, f"{one['label'] or 'No plan'} · {day(one['date']) if one['date'] else 'no scan'} · {one['summary']}")
        for one in result.get("treatments", ())
    ]
    found["plan"] = {one["plan_uid"]: label for one, label in treatments if one["plan_uid"]}
    found["dose"] |= {one["dose_uids"][0]: label for one, label in treatments if len(one["dose_uids"]) == 1}
    rois = roi_picks(result)
    return found | {
        "uid": found["uid"] | found["series"] | found["study"],
        "roi": rois,
        "rois": rois,
        "same_as": rois,
        "decision": {
            str(one.id): f"{one.id} · {title_of(one.decision['kind'])} · {one.who}: {one.why[:60]}"
            for one in reversed(decisions)
        },
    }
