"""A bevacizumab training run, as units of work that any process can run in any order."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from models.bevacizumab.cohort import Cohort, read_cohort
from models.bevacizumab.fitting.fit import fit_training_set
from models.bevacizumab.fitting.procedure import TITLES
from models.bevacizumab.fitting.validation import best_permuted_aucs, cross_validate, outer_folds
from models.bevacizumab.settings import Settings
from models.statistics.held_out import HeldOut
from models.training.units import BATCHES, Results, batch_permutations, count_units, pending_batches

CROSS_VALIDATION = "folds/validated"


@dataclass(frozen=True)
class Study:
    cohort: Cohort
    settings: Settings

    @classmethod
    def open(cls, table: Path, settings: Settings) -> Self:
        """Raises a ValueError of one line for a table that cannot be trained on."""
        return cls(read_cohort(table, settings.seed), settings)

    @property
    def validates(self) -> bool:
        return "validated" in self.settings.modes

    def pending(self, results: Results, ahead: int = len(BATCHES)) -> list[str]:
        """The units to run next, and none when the study is complete."""
        units = [f"fit/{mode}" for mode in self.settings.modes] + [CROSS_VALIDATION] * self.validates
        if (missing := [unit for unit in units if unit not in results]) or not self.validates:
            return missing
        return pending_batches(results, max(self.held_out(results, model).auc for model in TITLES), ahead)

    def progress(self, results: Results) -> tuple[int, int]:
        return count_units(results, self.pending(results), permutes=self.validates)

    def run(self, unit: str) -> Any:
        """One unit's result as JSON values, the same on any number of cores."""
        with threadpool_limits(1, user_api="blas"):
            match unit.split("/"):
                case ["fit", "paper" | "validated" as name]:
                    fit = fit_training_set(self.cohort, "paper" if name == "paper" else "validated", self.settings.seed)
                    return fit.model_dump(mode="json")
                case ["folds", "validated"]:
                    return {name: v.tolist() for name, v in cross_validate(self.cohort, self.settings).items()}
                case ["permutations", start]:
                    return best_permuted_aucs(self.cohort, self.settings, batch_permutations(start))
        raise ValueError(f"{unit} is not a unit of this study.")

    def held_out(self, results: Results, output: str) -> HeldOut:
        cohort, scores = self.cohort, np.array(results[CROSS_VALIDATION][output], dtype=float)
        folds = outer_folds(cohort, self.settings)
        return HeldOut(cohort.events[cohort.training], cohort.patients[cohort.training], folds, scores)
