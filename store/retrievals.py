"""The series that are being retrieved from a PACS, so that the receiver can tell them from today's patients."""

from collections.abc import Collection

from store import jobs
from store.database import Transaction

ANALYSIS_DELAY_S = 3600
"""A retrieved patient is analysed once whole, or this long after the first object if `retrieve` was interrupted."""


def await_series(tx: Transaction, series_uid: str) -> None:
    tx.run(
        "INSERT INTO awaited_series VALUES (%(uid)s) ON CONFLICT (series_uid) DO UPDATE SET asked_at = now()",
        uid=series_uid,
    )


def awaited(tx: Transaction, series_uids: Collection[str]) -> set[str]:
    """Those of these series that were asked of a PACS in the last day. It may send on after the command has ended."""
    rows = tx.rows(
        "SELECT * FROM awaited_series WHERE series_uid = ANY(%(uids)s) AND asked_at > now() - interval '1 day'",
        uids=list(series_uids),
    )
    return {row.series_uid for row in rows}


def count_held(tx: Transaction, series_uid: str) -> int:
    return int(tx.value("SELECT count(DISTINCT sop_uid) FROM objects WHERE series_uid = %(uid)s", uid=series_uid))


def finish(tx: Transaction, whole_series_uids: Collection[str]) -> set[int]:
    """Stop awaiting these series. Returns the patients that came with any that was awaited, who are now due."""
    rows = tx.rows(
        """WITH done AS (DELETE FROM awaited_series WHERE series_uid = ANY(%(uids)s) RETURNING series_uid)
        SELECT DISTINCT patient FROM done JOIN objects USING (series_uid) JOIN studies s ON s.id = study ORDER BY 1""",
        uids=list(whole_series_uids),
    )
    for row in rows:
        jobs.request(tx, row.patient, "report", live=False)
    return {row.patient for row in rows}
