"""Simulated PULSAR cohorts whose truth is known.

They have the paper's shape: 69 lesions in 39 patients, 26 of them with one lesion, about a fifth that do not shrink,
and four blocks of 851 features. Features share latent factors, a third are skewed, and the second time point
correlates with the first, as real radiomics do.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.special import ndtri

from models.arrays import Floats
from models.tables.table import write_csv

LESIONS_PER_PATIENT = (1,) * 26 + (2,) * 5 + (3,) * 3 + (4,) * 3 + (6,) * 2
EVENT_RATE = 14 / 69
FACTORS = 40
SIGNAL_TO_NOISE = 2.0

Signal = Literal["none", "features", "volume"]


@dataclass(frozen=True)
class Simulated:
    patients: list[str]
    columns: dict[str, Floats]

    @property
    def events(self) -> Floats:
        return self.columns["volume_followup_mm3"] >= 0.8 * self.columns["volume_pre_mm3"]

    def case(self, row: int) -> dict[str, float]:
        return {name: float(values[row]) for name, values in self.columns.items()}

    def write(self, path: Path) -> Path:
        values = np.array(list(self.columns.values())).T.tolist()
        rows = ([patient, f"L{row:04}", *values[row]] for row, patient in enumerate(self.patients))
        with path.open("w", newline="", encoding="utf-8") as stream:
            write_csv(stream, ["patient_id", "lesion_id", *self.columns], rows)
        return path


def simulate(
    seed: int,
    lesions: int = 69,
    signal: Signal = "none",
    *,
    features: int = 851,
    near_copies: bool = False,
    fresh: bool = False,
) -> Simulated:
    """`features` plants the signal in the change of one MR factor, and `volume` in the volume ratio alone.

    `fresh` draws other lesions from the same population.
    """
    random = np.random.default_rng([seed, fresh])
    counts = np.resize(np.random.default_rng(0).permutation(LESIONS_PER_PATIENT), lesions)
    patient = np.repeat(np.arange(lesions), counts)[:lesions]

    def normal(*shape: int) -> Floats:
        own = random.normal(size=(lesions, *shape))
        return own[patient] + 0.05 * random.normal(size=own.shape) if near_copies else own

    def block(factors: Floats) -> Floats:
        z = 0.8 * factors[:, np.arange(features) % FACTORS] + 0.6 * normal(features)
        return np.where(np.arange(features) % 3 == 0, np.exp(0.6 * z), z)

    blocks, changes = {}, {}
    for source in ("mr", "dose"):
        first = normal(FACTORS)
        second = 0.6 * first + 0.8 * normal(FACTORS)
        blocks |= {f"{source}1": block(first), f"{source}2": block(second)}
        changes[source] = (second - first)[:, 0] / np.sqrt(0.8)

    shrinkage = normal()
    response = normal()
    if signal != "none":
        cause = changes["mr"] if signal == "features" else shrinkage
        response = (SIGNAL_TO_NOISE * cause + response) / np.hypot(SIGNAL_TO_NOISE, 1)
    # A training cohort gets exactly the paper's share of events, so that none is refused as too small.
    cut = ndtri(1 - EVENT_RATE) if fresh else np.quantile(response, 1 - EVENT_RATE)

    pre = 3000 * np.exp(1.2 * normal())
    columns = {
        "volume_pre_mm3": pre,
        "volume_intra_mm3": pre * 0.7 * np.exp(0.3 * shrinkage),
        "volume_followup_mm3": pre * 0.8 * np.exp(0.6 * (response - cut)),
    }
    columns |= {f"{name}__f{index:03}": z[:, index] for name, z in blocks.items() for index in range(features)}
    return Simulated([f"P{index:03}" for index in patient], columns)
