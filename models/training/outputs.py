"""What every training run leaves in its folder."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from models.files.model_file import SavedModel
from models.tables.table import write_csv


@dataclass(frozen=True)
class Trained:
    summary: dict[str, Any]
    """As in `summary.json`."""
    report: Path
    model_files: tuple[Path, ...]
    released: Path | None
    verdict: str
    unfitted: tuple[str, ...]
    """The model files that such a run can write and this one did not."""


def write_folder(
    out: Path,
    summary: dict[str, Any],
    report: str,
    models: Mapping[str, SavedModel | None],
    released: str | None,
    predictions: Mapping[str, Any],
) -> Trained:
    """Write a run's outputs. `models` names every file that such a run can write, with None for any not fitted."""
    out.mkdir(parents=True, exist_ok=True)
    for name, model in models.items():
        if model:
            model.write(out / name)
        else:
            (out / name).unlink(missing_ok=True)  # an earlier run's model must not pass for this one's
    with (out / "predictions.csv").open("w", newline="", encoding="utf-8") as stream:
        write_csv(stream, list(predictions), zip(*predictions.values(), strict=True))
    (out / "report.html").write_bytes(report.encode())
    (out / "summary.json").write_bytes((json.dumps(summary, indent=2, allow_nan=False) + "\n").encode())
    written = tuple(out / name for name, model in models.items() if model)
    unfitted = tuple(name for name, model in models.items() if not model)
    released_file = out / released if released else None
    return Trained(summary, out / "report.html", written, released_file, summary["verdict"], unfitted)


def file_name(mode: str, name: str) -> str:
    return f"{mode}-{name}.json"
