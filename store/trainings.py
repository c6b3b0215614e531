"""Training runs, as units of work that any worker can claim."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from store.database import Jsonb, Record, Transaction
from store.jobs import LeaseLost

_CLAIMABLE = """result IS NULL AND (lease IS NULL OR lease_until < now())
    AND training IN (SELECT id FROM trainings WHERE state = 'running')"""


def start(tx: Transaction, task: str, settings: Mapping[str, Any]) -> int:
    sql = "INSERT INTO trainings (task, settings) VALUES (%(task)s, %(settings)s) RETURNING id"
    return int(tx.value(sql, task=task, settings=Jsonb(settings)))


def get(tx: Transaction, training: int, *, lock: bool = False) -> Record:
    return tx.rows(f"SELECT * FROM trainings WHERE id = %(id)s {'FOR NO KEY UPDATE' if lock else ''}", id=training)[0]


def add_units(tx: Transaction, training: int, units: Sequence[str], progress: tuple[int, int]) -> None:
    tx.run(
        "INSERT INTO training_units (training, unit) SELECT %(id)s, unnest(%(units)s::text[]) ON CONFLICT DO NOTHING",
        id=training,
        units=list(units),
    )
    tx.run(
        "UPDATE trainings SET steps_done = %(done)s, steps = %(steps)s WHERE id = %(id)s",
        id=training,
        done=progress[0],
        steps=progress[1],
    )


def claimable(tx: Transaction) -> int:
    return int(tx.value(f"SELECT count(*) FROM training_units WHERE {_CLAIMABLE}"))


def claim(tx: Transaction, lease: str, lease_s: float, worker: str) -> Record | None:
    return tx.first(
        f"""UPDATE training_units SET lease = %(lease)s, worker = %(worker)s,
            lease_until = now() + make_interval(secs => %(lease_s)s)
        WHERE (training, unit) = (
            SELECT training, unit FROM training_units WHERE {_CLAIMABLE}
            ORDER BY position LIMIT 1 FOR UPDATE SKIP LOCKED)
        RETURNING training, unit""",
        lease=lease,
        lease_s=lease_s,
        worker=worker,
    )


def save_result(tx: Transaction, lease: str, result: object) -> None:
    """Store a unit's result and end its lease. It is kept as text, as jsonb would reorder keys and refuse NaN."""
    changed = tx.run(
        "UPDATE training_units SET result = %(result)s, lease = NULL WHERE lease = %(lease)s",
        lease=lease,
        result=json.dumps(result),
    )
    if not changed:
        raise LeaseLost


def results(tx: Transaction, training: int) -> dict[str, Any]:
    rows = tx.rows(
        "SELECT unit, result FROM training_units WHERE training = %(id)s AND result IS NOT NULL", id=training
    )
    return {row.unit: json.loads(row.result) for row in rows}


def end(tx: Transaction, training: int, state: Literal["done", "failed"], message: str) -> None:
    tx.run(
        "UPDATE trainings SET state = %(state)s, message = %(message)s WHERE id = %(id)s AND state = 'running'",
        id=training,
        state=state,
        message=message,
    )
