"""The fractions delivered, as a decision or the treatment records give them."""

from collections import defaultdict
from dataclasses import replace

from workers.analysis.decisions import Decisions, SetFractions, SetTreatments
from workers.analysis.treatment.entries import Count, Entry


def counted(entry: Entry, decisions: Decisions) -> Entry:
    """The entry with its fractions delivered: from a decision, else from the treatment records, else as planned."""
    groups = entry.plan.content.groups if entry.plan else ()
    stated = {record.content.planned_fractions for record in entry.records} - {None}
    planned = (entry.plan and entry.plan.content.fractions) or (stated.pop() if len(stated) == 1 else None)
    entry = replace(entry, count=Count.whole(planned), has_uneven_fractions=len(groups) > 1)
    if decided := decided_count(entry, decisions):
        planned = decided.planned or planned
        count = Count(planned if decided.delivered is None else decided.delivered, planned)
        is_uneven = entry.has_uneven_fractions and planned == entry.count.planned
        return replace(entry, count=count, basis="confirmed", has_uneven_fractions=is_uneven)
    if entry.records:
        completed = sum(fractions_recorded(entry).values())
        return replace(entry, count=Count(completed, planned), basis="recorded") if completed else entry
    return entry


def decided_count(entry: Entry, decisions: Decisions) -> Count | None:
    """The fractions delivered and planned that the latest decision on an entry gives, or None."""
    uids = entry.uids
    for decision in (recorded.decision for recorded in reversed(decisions.recorded)):
        for uid, (delivered, planned) in (
            decision.counts.items() if isinstance(decision, SetFractions | SetTreatments) else ()
        ):
            if uid in uids:
                return Count(delivered, planned)
    return None


def fractions_recorded(entry: Entry) -> dict[tuple[int | None, object], bool]:
    """Whether each fraction that was begun was completed, by fraction group and by number, or else date.

    A fraction may be spread over several records, and a record may come twice.
    """
    groups = entry.plan.content.groups if entry.plan else ()
    beams: dict[tuple[int | None, object], dict[str, bool]] = defaultdict(lambda: defaultdict(bool))
    for record in (read.content for read in entry.records):
        for beam in record.beams:
            group = record.group if len(groups) > 1 else None
            beams[group, beam.fraction or record.day][beam.beam] |= beam.is_complete
    needed = {group.number if len(groups) > 1 else None: group.treating_beams for group in groups}
    return {key: all(own.values()) and len(own) >= needed.get(key[0], 1) for key, own in beams.items()}
