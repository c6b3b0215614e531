"""Issued reports, and their way to each destination."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from store import jobs
from store.database import Jsonb, Record, Transaction
from store.reports import upgrades
from store.settings.site import Destination

LONGEST_PAUSE_S = 30


_COLUMNS = f"""r.id, r.patient, r.kind, r.time_point, r.revision, coalesce(k.fingerprint, r.fingerprint) AS fingerprint,
    r.sop_uid, r.series_uid, r.study, r.pins, r.for_sending, r.reviewed_by, r.reviewed_at, r.issued_at,
    v.who AS reviewer, v.reviewed_at AS review_at,
    r.for_sending OR EXISTS (
        SELECT FROM deliveries JOIN documents d ON d.id = document WHERE d.report = r.id) AS was_posted,
    r.content -> 'time_points' -> -1 ->> 'date' AS date,
    (SELECT coalesce(jsonb_object_agg(format, digest), '{{}}') FROM documents WHERE report = r.id AND page = 1)
        AS digests
    FROM reports r LEFT JOIN reviews v ON v.report = r.id LEFT JOIN {upgrades.KEPT}"""


@dataclass(frozen=True)
class StoredReport:
    """A report as it is stored. `sop_uid` and `series_uid` are its SR's, and `content` is what it said."""

    kind: str
    time_point: str
    revision: int
    fingerprint: str
    sop_uid: str
    series_uid: str
    study: Mapping[str, str]
    pins: Mapping[str, Any]
    content: Mapping[str, Any]
    for_sending: bool
    reviewed_by: str | None = None
    reviewed_at: datetime | None = None


def issue(tx: Transaction, patient: int, report: StoredReport) -> int:
    fields = {name: Jsonb(value) if isinstance(value, dict) else value for name, value in vars(report).items()}
    names, values = ", ".join(fields), ", ".join(f"%({name})s" for name in fields)
    sql = f"INSERT INTO reports (patient, {names}) VALUES (%(patient)s, {values}) RETURNING id"
    return int(tx.value(sql, patient=patient, **fields))


def add_documents(tx: Transaction, report: int, format: str, pages: Sequence[tuple[str, str]]) -> None:
    """Record a report's files in one format, each a SOP Instance UID and a digest, unless it has that format."""
    tx.run("SELECT pg_advisory_xact_lock(3, hashtext(%(id)s::text))", id=report)
    tx.run(
        """INSERT INTO documents (report, format, sop_uid, digest, page)
        SELECT %(report)s, %(format)s, * FROM unnest(%(uids)s::text[], %(digests)s::text[]) WITH ORDINALITY
        WHERE NOT EXISTS (SELECT FROM documents WHERE report = %(report)s AND format = %(format)s)""",
        report=report,
        format=format,
        uids=[uid for uid, _ in pages],
        digests=[digest for _, digest in pages],
    )


def post(tx: Transaction, report: int, destinations: Iterable[Destination], *, again: bool = False) -> None:
    """Queue a report's documents for each destination that takes them. `again` sends also what was not for sending.

    A withdrawal has nothing to review, so it never waits.
    """
    for destination in destinations:
        tx.run(
            """INSERT INTO deliveries (document, destination)
            SELECT d.id, %(name)s FROM documents d JOIN reports r ON r.id = d.report
            WHERE r.id = %(report)s AND d.format = ANY(%(formats)s)
                AND (%(again)s OR r.for_sending AND NOT (SELECT commissioning FROM patients WHERE id = r.patient))
                AND (%(automatic)s OR r.reviewed_by IS NOT NULL OR r.content -> 'time_points' = '[]')
            ORDER BY d.id
            ON CONFLICT (document, destination) DO UPDATE
                SET delivered_at = NULL, due_at = now(), committed_at = NULL, ask_at = NULL WHERE %(again)s""",
            report=report,
            name=destination.key,
            formats=list(destination.formats),
            automatic=destination.send == "automatically",
            again=again,
        )


def latest_reports(tx: Transaction, patient: int, kind: str | None = None) -> list[Record]:
    return tx.rows(
        f"""SELECT DISTINCT ON (r.kind, r.time_point) {_COLUMNS}
        WHERE r.patient = %(id)s AND r.kind = coalesce(%(kind)s, r.kind)
        ORDER BY r.kind, r.time_point, r.revision DESC""",
        id=patient,
        kind=kind,
    )


def all_reports(tx: Transaction, patient: int) -> list[Record]:
    return tx.rows(f"SELECT {_COLUMNS} WHERE r.patient = %(id)s ORDER BY r.id", id=patient)


def get(tx: Transaction, report: int) -> Record | None:
    return tx.first(f"SELECT r.content, {_COLUMNS} WHERE r.id = %(id)s", id=report)


def predecessor(tx: Transaction, report: int) -> Record | None:
    return tx.first(
        f"""SELECT r.content, {_COLUMNS} WHERE (r.patient, r.kind, r.time_point, r.revision + 1) =
            (SELECT patient, kind, time_point, revision FROM reports WHERE id = %(id)s)""",
        id=report,
    )


def review(tx: Transaction, report: int, who: str) -> None:
    """Record a review of a scan's latest report. A worker then issues the same content again, as verified."""
    row = get(tx, report)
    if row is None or report not in {latest.id for latest in latest_reports(tx, row.patient)}:
        raise ValueError("This report has been superseded. Review the latest one.")
    if row.reviewed_by or row.reviewer or not row.date:
        raise ValueError("This report has been reviewed already." if row.date else "A withdrawal needs no review.")
    tx.run(
        "INSERT INTO reviews (report, who) VALUES (%(report)s, %(who)s) ON CONFLICT DO NOTHING", report=report, who=who
    )
    jobs.request(tx, row.patient, "report", live=True)


def deliveries_of(tx: Transaction, patient: int) -> list[Record]:
    return tx.rows(
        """SELECT d.report, d.format, d.page, v.destination, v.attempts, v.error, v.delivered_at, v.committed_at,
            v.ask_at IS NOT NULL AS awaits_commitment, v.commitment_error
        FROM deliveries v JOIN documents d ON d.id = v.document JOIN reports r ON r.id = d.report
        WHERE r.patient = %(id)s ORDER BY v.id""",
        id=patient,
    )


def destinations_due(tx: Transaction) -> set[str]:
    """Those with something to send, or with a commitment to ask for."""
    rows = tx.rows(
        """SELECT destination FROM deliveries WHERE delivered_at IS NULL AND due_at <= now()
        UNION SELECT destination FROM deliveries WHERE ask_at <= now()"""
    )
    return {row.destination for row in rows}


def take_turn(tx: Transaction, destination: str) -> bool:
    """Become the only sender to a destination, until this transaction or its process ends. False if nothing is due."""
    due = "SELECT true FROM deliveries WHERE destination = %(name)s AND delivered_at IS NULL AND due_at <= now()"
    mine = tx.value("SELECT pg_try_advisory_xact_lock(2, hashtext(%(name)s))", name=destination)
    return bool(mine and tx.value(due, name=destination))


def begin_attempts(tx: Transaction, destination: str, most: int) -> list[Record]:
    """The deliveries to try now, oldest report first. The next try is set first, in case this one never returns."""
    rows = tx.rows(
        """UPDATE deliveries d SET attempts = attempts + 1,
            due_at = now() + make_interval(secs => least(2 ^ least(attempts, 10), %(longest)s))
        FROM documents r WHERE r.id = d.document AND d.id IN (
            SELECT id FROM deliveries WHERE destination = %(name)s AND delivered_at IS NULL
            ORDER BY due_at LIMIT %(most)s)
        RETURNING d.id, r.digest""",
        name=destination,
        longest=LONGEST_PAUSE_S,
        most=most,
    )
    return sorted(rows)


def end_attempt(tx: Transaction, delivery: int, error: str | None) -> None:
    tx.run(
        """UPDATE deliveries SET error = %(error)s, delivered_at = CASE WHEN %(error)s::text IS NULL THEN now() END
        WHERE id = %(id)s""",
        id=delivery,
        error=error,
    )
