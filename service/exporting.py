"""What the three cohorts' tables share."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

from models.statistics.prospective import ProspectiveScore
from models.tables import write_csv
from models.tasks import Task
from store.database import Record, Transaction
from store.identity import folded, is_phantom_issuer


@dataclass(frozen=True)
class Exported:
    rows: int
    synthetic: bool
    exclusions: Counter[str]


class SiteCohort(Protocol):
    def export(self, tx: Transaction, path: Path, **options: Any) -> Exported: ...

    def prospective(self, tx: Transaction, model: Any) -> ProspectiveScore: ...


def cohort_of(task: Task) -> SiteCohort:
    """The module `cohort` in the package of the task's name."""
    return cast(SiteCohort, import_module(f"service.{task}.cohort"))


def real_or_phantoms(patients: Sequence[Record]) -> tuple[Sequence[Record], bool]:
    """Phantoms make up a cohort only at a site that has no other patients. Also returns whether they do."""
    real = scorable(patients, synthetic=False)
    return real or patients, bool(patients) and not real


def scorable(rows: Sequence[Record], *, synthetic: bool) -> list[Record]:
    """Phantoms count towards the record of a synthetic model only."""
    return [row for row in rows if synthetic or not is_phantom_issuer(row.issuer)]


def name_of(patient: Record, identified: bool) -> str:
    return "^".join(filter(None, (patient.patient_id, patient.issuer))) if identified else str(patient.pseudonym)


def trained_on(names: Iterable[str], patients: Iterable[Record]) -> set[str]:
    """The pseudonyms of the patients whom a training table names, by pseudonym or by ID with or without the issuer."""

    def key(name: str) -> str:
        return folded(name).partition("^")[0].lstrip("0")  # a spreadsheet drops leading zeros

    known = set(map(key, names))
    return {one.pseudonym for one in patients if {key(one.pseudonym), key(one.patient_id)} & known}


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]], meta: Mapping[str, Any]) -> None:
    """The meta file says whether the table is synthetic, so the table never exists without it.

    Rows go in order of their first column, the patient's name: that of the IDs would tell whom a pseudonym stands for.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".meta.json").write_text(json.dumps(meta, indent=1))
    with path.open("w", newline="", encoding="utf-8") as file:
        write_csv(file, columns, sorted(rows, key=lambda row: str(row[0])))
