"""Which files of the archive the database names."""

from collections.abc import Iterator
from pathlib import Path

from store.archive import Archive
from store.database import Transaction

_NAMED = """SELECT o.digest, s.patient FROM objects o JOIN studies s ON s.id = o.study
    UNION ALL SELECT d.digest, r.patient FROM documents d JOIN reports r ON r.id = d.report
    UNION ALL SELECT decision ->> 'file', patient FROM decisions WHERE decision ->> 'file' <> ''"""
_LOCK = "4, 0"


def named(tx: Transaction, patient: int | None = None) -> dict[str, int]:
    """Each digest that the site or one patient needs, with a patient that needs it."""
    sql = f"SELECT * FROM ({_NAMED}) AS named WHERE %(patient)s::bigint IS NULL OR patient = %(patient)s"
    return {row.digest: row.patient for row in tx.rows(sql, patient=patient)}


def stored(archive: Archive) -> Iterator[Path]:
    """Every file that is named for its digest."""
    return archive.root.glob("??/*.dcm")


def keep_still(tx: Transaction) -> None:
    """Keep any file from being erased until this transaction ends."""
    tx.run(f"SELECT pg_advisory_xact_lock_shared({_LOCK})")


def may_delete(tx: Transaction) -> bool:
    """Whether files may be erased now: no backup, check, import or other erasure is running. It locks them out."""
    return bool(tx.value(f"SELECT pg_try_advisory_xact_lock({_LOCK})"))
