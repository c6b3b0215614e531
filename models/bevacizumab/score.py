"""The radiomics score within a model file, whose terms are the score's features and the clinical predictors."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from models.bevacizumab.columns import FLAIR
from models.files.model_file import ModelFile
from models.files.prediction import Contribution


@dataclass(frozen=True)
class Score:
    """The features' terms add up to `weight` times the score's distance from `mean`. The card keeps these fields."""

    weight: float
    mean: float
    cutoff: float
    low: float
    high: float

    @classmethod
    def of(cls, model: ModelFile) -> Self | None:
        """None for a model that has no radiomics."""
        values = [model.card.settings.get(f"score_{name}") for name in cls.__dataclass_fields__]
        known = [value for value in values if value is not None]
        return cls(*known) if len(known) == len(values) and known[0] else None

    @property
    def settings(self) -> dict[str, float]:
        return {f"score_{name}": float(value) for name, value in vars(self).items()}

    def value(self, contributions: Iterable[Contribution]) -> float:
        return self.mean + math.fsum(one.effect for one in contributions if one.name.startswith(FLAIR)) / self.weight
