"""A model's card: what it was trained on, how well it did, and which cases it may score."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Literal, Self

import numpy as np
from pydantic import NonNegativeInt, PositiveInt, model_validator

from models.arrays import Floats
from models.records import Record
from models.settings import Mode
from models.statistics.estimate import Estimate

NOT_FOR_PATIENTS = "The model was trained on phantoms, and never scores a real patient."


class Range(Record):
    """What the training data held, and the wider bounds past which a prediction is withheld."""

    low: float
    high: float
    accept_low: float
    accept_high: float

    @classmethod
    def within_factor(cls, values: Floats, factor: float) -> Self:
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        return cls(low=low, high=high, accept_low=low / factor, accept_high=high * factor)

    @classmethod
    def within_spans(cls, values: Floats, spans: float) -> Self:
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        margin = spans * (high - low)
        return cls(low=low, high=high, accept_low=low - margin, accept_high=high + margin)


class Card(Record):
    task: str
    name: str
    mode: Literal[Mode, "published"]
    """`published` is a paper's own weights, with no outcome of the site's in it."""
    event: str
    """What the model predicts, in words that follow "The probability that"."""
    released: bool
    synthetic: bool
    lesions: PositiveInt
    patients: PositiveInt
    events: NonNegativeInt | None
    profile: str | None
    profile_hash: str | None
    paper_auc: Estimate | None
    validated_auc: Estimate | None
    limits: tuple[str, ...]
    ranges: dict[str, Range]
    categories: dict[str, tuple[str, ...]]
    training_patients: tuple[str, ...]
    """The patients whose outcomes the model has seen, as the table named them."""
    settings: dict[str, int | float]
    versions: dict[str, str]

    @model_validator(mode="after")
    def _released_only_when_validated(self) -> Self:
        if self.released and (self.mode != "validated" or self.validated_auc is None):
            raise ValueError("only a validated model can be released")
        return self


def installed_versions(packages: Iterable[str] = ("deltaomics", "numba", "numpy", "scikit-learn")) -> dict[str, str]:
    return {package: version(package) for package in packages}
