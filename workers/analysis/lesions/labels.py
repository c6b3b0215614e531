"""Labels and Tracking UIDs, which never change and are never given twice."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pydicom.uid import generate_uid

from workers.analysis.case import Case, Identity
from workers.analysis.lesions.tracking import Track


def label_number(identity: Identity) -> int:
    """The number in a lesion's label: 3 for L3."""
    return int(identity.label[1:])


def identify(case: Case, tracks: Sequence[Track]) -> dict[Track, Identity]:
    """Give each track the identity that was issued for one of its ROIs, or else a label that was never used."""
    issued = sorted(case.identities, key=label_number)
    # An ROI that was divided among several lesions identifies none of them.
    counts = Counter(ref for track in tracks for ref in set(track.refs))
    owners = {ref: track for track in tracks for ref in track.refs if counts[ref] == 1}
    # A lesion that was first known by its margin alone keeps its label when the target is drawn.
    cores = {w.ref: t for t in tracks for s in t.sightings for outline in s.outlines for w in outline.within}
    found: dict[Track, Identity] = {}
    # The ROI that a label was first given to has the first claim on it.
    for by_ref, depth in ((owners, 1), (owners, None), (cores, None)):
        for identity in (one for one in issued if one not in found.values()):
            claimed = (by_ref[ref] for ref in identity.rois[:depth] if ref in by_ref)
            if track := next((track for track in claimed if track not in found), None):
                found[track] = identity
    number = max(map(label_number, issued), default=0)
    for track in (track for track in tracks if track not in found):
        number += 1
        sources = [case.issuer, "|", case.patient_id, "|", track.refs[0], f"|{number}"]
        found[track] = Identity(f"L{number}", generate_uid(entropy_srcs=sources), (track.refs[0],))
    shown = {track: [ref for ref in track.refs if ref in owners] for track in tracks}
    return {t: replace(one, rois=tuple(dict.fromkeys([one.rois[0], *shown[t]]))) for t, one in found.items()}


def with_retired(case: Case, current: Sequence[Identity]) -> list[Identity]:
    """Every identity ever given. One whose lesion has left the analysis stays, so that its label is not reused."""
    return sorted({one.label: one for one in (*case.identities, *current)}.values(), key=label_number)
