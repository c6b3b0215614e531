"""A lesion as the PULSAR models see it. Training and prediction both come through here, so they cannot drift apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from models.pulsar.columns import INTRA, PAPER, PRE, SEQUENCE
from workers.analysis.result import Lesion, Observation, TimePoint
from workers.analysis.visits.mr_sequences import weighting

_TECHNIQUES = {"GR": "gradient echo", "GRADIENT": "gradient echo", "SE": "spin echo", "SPIN": "spin echo"}


@dataclass(frozen=True)
class Pair:
    """The `pre` and the first `intra` observation of one episode."""

    pre: Observation
    intra: Observation
    scans: tuple[TimePoint, TimePoint]

    @property
    def columns(self) -> dict[str, float | str | None]:
        """Everything but the features."""
        return {
            PRE: self.pre.volume_mm3,
            INTRA: self.intra.volume_mm3,
            SEQUENCE: " then ".join(dict.fromkeys(map(sequence_of, self.scans))),
            "meta__voxel_mm": max(max(scan.voxel_mm) for scan in self.scans),
            "meta__slice_mm": max(scan.voxel_mm[2] for scan in self.scans),
            "meta__interval_days": (self.intra.date - self.pre.date).days,
        }

    @property
    def blocks(self) -> dict[str, str | None]:
        """The key of each block's features, or None where there is no such image."""
        return {
            f"{image}{number}": observation.feature_keys.get(image)
            for image in ("mr", "dose")
            for number, observation in enumerate((self.pre, self.intra), 1)
        }


def pair_of(lesion: Lesion, episode: int, time_points: Sequence[TimePoint]) -> Pair | str:
    """The episode's pair, or why it has none that a model may use."""
    own = [observation for observation in lesion.observations if observation.episode == episode]
    pre, intra = (next((o for o in own if o.role == role), None) for role in ("pre", "intra"))
    if any(observation.state == "merged" for observation in own if not intra or observation.date <= intra.date):
        return "merged with another lesion"
    if intra and intra.cavity:
        return "resection cavity"
    if not (pre and intra and pre.volume_mm3 and intra.volume_mm3):
        return "no contour at the pre or the intra scan"
    scans = {time_point.key: time_point for time_point in time_points}
    return Pair(pre, intra, (scans[pre.time_point], scans[intra.time_point]))


def feature_column(column: str, profile: str, names: Mapping[str, str]) -> tuple[str, str, str] | None:
    """The (profile, block, feature) that a column stands for. `names` gives features by their lower-case names."""
    if column.lower().startswith(PAPER):
        column, profile = column[len(PAPER) :], "paper"
    block, _, name = column.lower().partition("__")
    return (profile, block, names[name]) if name in names else None


def sequence_of(scan: TimePoint) -> str:
    """A scan's MR sequence in words: its weighting and, if stated, gradient or spin echo."""
    if scan.acquisition is None:
        return "unknown"
    techniques = (_TECHNIQUES.get(word) for word in scan.acquisition.technique.upper().split("\\"))
    return " ".join([weighting(scan.acquisition), *sorted(set(filter(None, techniques)))])
