"""The bevacizumab response calculator: a probability from the published formula, or from the site's model."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from models.bevacizumab import published
from models.bevacizumab.calculator import SCORE, calculate, inputs_of
from models.files.model_file import ModelFile
from models.tables.table import column_key
from store import registry
from store.database import Transaction


def active_model(tx: Transaction) -> ModelFile | None:
    rows = (row for row in registry.in_use(tx, "bevacizumab", ()) if row.state == "active")
    return next((ModelFile.parse(row.file, f"Model {row.id}") for row in rows), None)


def by_formula(authors_score: float, irb_months: float, ibt_months: float) -> dict[str, Any]:
    return {
        "probability": published.probability(authors_score, irb_months, ibt_months),
        "response_score": published.response_score(authors_score, irb_months, ibt_months),
        "caveat": published.CAVEAT,
    }


def by_model(model: ModelFile, values: Mapping[str, str | float | None]) -> dict[str, Any]:
    inputs = [*map(column_key, inputs_of(model))]
    unused = [name for name, value in values.items() if value is not None and column_key(name) not in inputs]
    caveats = {
        f"This model does not use {', '.join(unused)}.": unused,
        "Synthetic model: trained on phantoms, not on patients.": model.card.synthetic,
        "This model did not pass the release gate.": not model.card.released,
        "The radiomics score must be this model's own, as in a patient's report.": SCORE in inputs,
    }
    return asdict(calculate(model, values)) | {"caveat": " ".join(text for text, applies in caveats.items() if applies)}
