"""Where the lesions of earlier visits lie on a later scan."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from workers.analysis.case import Run
from workers.analysis.lesions.matching import Correspondence, match
from workers.analysis.visits.assembly import Visit
from workers.analysis.visits.scans import Scans, key_of
from workers.imaging.registration.local_shift import local_shift_mm
from workers.imaging.rigid import inverse
from workers.imaging.shape import Solid
from workers.imaging.volume import Floats

if TYPE_CHECKING:
    from workers.analysis.lesions.tracking import Track


class Locator:
    """Matches outlines of one visit to tracks. It reads the scans only where position alone leaves a match open.

    A local shift serves only to tell which lesion is which. No outline that is measured is moved by it.
    """

    def __init__(self, run: Run, scans: Scans, tracks: Sequence["Track"], visit: Visit, to_first: Floats) -> None:
        self._run, self._tracks, self._visit, self._to_first = run, tracks, visit, to_first
        self._volume = lru_cache(maxsize=2)(scans.volume)

    def match(self, tracks: Sequence["Track"], solids: Sequence[Solid]) -> list[Correspondence]:
        """`solids` are in the visit's coordinates."""
        earlier = [track.solid_in(self._to_first) for track in tracks]
        if any(track.kind != "metastasis" for track in tracks):
            return match(earlier, solids)
        return match(earlier, solids, lambda n, part: self._shift_mm(tracks[n], part))

    def _shift_mm(self, track: "Track", part: Solid) -> Floats | None:
        """That of the tissue round a part of the track's latest outline. Both are in the visit's coordinates."""
        seen = track.last_seen
        matrix = inverse(self._to_first) @ seen.to_first
        lesion, stacks = part.moved(inverse(matrix)), (seen.visit.scan, self._visit.scan)
        others = [one.solid for t in self._tracks for one in t.sightings if one.visit is seen.visit and one.outlines]

        def estimate() -> Floats | None:
            return local_shift_mm(self._volume(stacks[0]), self._volume(stacks[1]), matrix, lesion, others)

        inputs = part.key, sorted(other.key for other in others), matrix.round(6).tolist(), [*map(key_of, stacks)]
        shift_mm = self._run.cache.get("shift", inputs, estimate)
        return None if shift_mm is None else matrix[:3, :3] @ shift_mm
