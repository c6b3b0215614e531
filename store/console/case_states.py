"""Each patient's state, as the console's queue shows it. Only the cases on one page have their result opened."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from store.database import Record, Transaction
from store.identity import folded

CaseState = Literal[
    "failed", "hold", "undelivered", "running", "queued", "waiting", "review", "sending", "reported", "images"
]
"""Most pressing first. A case is in the first that applies; `images` has nothing to report on yet."""

_LITERAL = str.maketrans({special: f"\\{special}" for special in "%_\\"})
_REPORTED = "EXISTS (SELECT FROM reports WHERE patient = c.patient)"
_CLOSED = {(True, True): "true", (True, False): _REPORTED, (False, True): f"NOT {_REPORTED}", (False, False): "false"}


@dataclass(frozen=True)
class Scope:
    """The `patients` to list, or None for all. `reviews` is whether any destination waits for a review."""

    reviews: bool
    patients: Sequence[int] | None = None

    @property
    def sql(self) -> str:
        """`open_cases` are few at any size of site, and `closed_cases` need no more than the patients' table."""
        among = "IS NOT NULL" if self.patients is None else "= ANY(%(patients)s::bigint[])"
        return f"""
        reasons AS (
            SELECT patient, 'failed' AS state, due_at AS since, failure AS detail, NULL::bigint AS report
            FROM jobs WHERE due_at IS NOT NULL AND failure IS NOT NULL AND patient {among}
          UNION ALL
            SELECT p.id, 'hold', a.analysed_at, NULL, NULL
            FROM analyses a JOIN patients p ON p.analysis = a.id WHERE a.has_holds AND p.id {among}
          UNION ALL
            SELECT patient, CASE WHEN lease IS NOT NULL AND lease_until >= now() THEN 'running'
                WHEN due_at <= now() THEN 'queued' ELSE 'waiting' END, CASE WHEN due_at <= now() THEN due_at END,
                NULL, NULL
            FROM jobs WHERE due_at IS NOT NULL AND stage = 'report' AND patient {among}
                -- An analysis that is only due again when a treatment should have ended keeps nobody waiting.
                AND (wanted <> done OR due_at <= now() OR (SELECT waits <> '{{}}' FROM patients WHERE id = patient))
          UNION ALL
            SELECT r.patient, CASE WHEN v.error IS NULL THEN 'sending' ELSE 'undelivered' END, r.issued_at,
                concat_ws(': ', v.destination, v.error), NULL
            FROM deliveries v JOIN documents d ON d.id = v.document JOIN reports r ON r.id = d.report
            WHERE v.delivered_at IS NULL AND r.patient {among}
          UNION ALL
            SELECT patient, 'review', min(issued_at), NULL, min(id) FROM reports r
            WHERE {self.reviews} AND patient {among} AND for_sending AND reviewed_by IS NULL AND NOT is_withdrawal
                AND NOT EXISTS (
                    SELECT FROM reports n WHERE (n.patient, n.kind, n.time_point, n.revision)
                        = (r.patient, r.kind, r.time_point, r.revision + 1))
            GROUP BY patient),
        open_cases AS (
            SELECT DISTINCT ON (patient) *, array_position(%(order)s::text[], state) AS urgency FROM reasons
            ORDER BY patient, urgency, since),
        closed_cases AS NOT MATERIALIZED (
            SELECT id AS patient, analysis FROM patients p
            WHERE id {among} AND id NOT IN (SELECT patient FROM open_cases))"""

    @property
    def parameters(self) -> dict[str, object]:
        return {"patients": list(self.patients or ()), "order": list(get_args(CaseState))}


def found_by(tx: Transaction, text: str) -> list[int]:
    """The patients with this text in their ID or, once they have a report, their name, or with this pseudonym."""
    rows = tx.value(
        """SELECT array_agg(id) FROM (
            SELECT id FROM patients WHERE strpos(id_key, %(text)s) > 0 OR lower(pseudonym) = %(text)s
          UNION
            SELECT patient FROM reports WHERE study ->> 'PatientName' ILIKE ALL(%(patterns)s::text[])) found""",
        text=folded(text),
        patterns=[f"%{word.translate(_LITERAL)}%" for word in re.findall(r"[^\s,^]+", text) or [text]],
    )
    return rows or []


def counts(tx: Transaction, scope: Scope) -> dict[str, int]:
    rows = tx.rows(
        f"""WITH {scope.sql}
        SELECT state, count(*) AS cases FROM open_cases GROUP BY state
        UNION ALL SELECT 'closed', count(*) FROM closed_cases
        UNION ALL SELECT 'reported', count(*) FROM closed_cases c WHERE {_REPORTED}""",
        **scope.parameters,
    )
    found = dict.fromkeys(get_args(CaseState), 0) | {row.state: row.cases for row in rows}
    found["images"] = found.pop("closed") - found["reported"]
    return found


def cases(
    tx: Transaction, scope: Scope, states: Collection[str] = get_args(CaseState), offset: int = 0, most: int = 1
) -> list[Record]:
    """Open cases by state and then longest waiting first; then the closed ones, latest analysis first."""
    return tx.rows(
        f"""WITH {scope.sql}, page AS (
            SELECT patient, state, since, detail, report, urgency, NULL::bigint AS analysis
            FROM open_cases WHERE state = ANY(%(states)s)
          UNION ALL (
            SELECT patient, NULL, NULL, NULL, NULL, NULL, analysis FROM closed_cases c
            WHERE {_CLOSED["reported" in states, "images" in states]}
            ORDER BY analysis DESC LIMIT %(offset)s::bigint + %(most)s)
          ORDER BY urgency, since, analysis DESC, patient LIMIT %(most)s OFFSET %(offset)s)
        SELECT p.id, p.patient_id, p.issuer, p.waits, c.detail, r.name, coalesce(c.report, r.id) AS report, t.since,
            coalesce(c.state, CASE WHEN r.id IS NULL THEN 'images' ELSE 'reported' END) AS state,
            extract(epoch FROM now() - t.since)::float8 AS age_s,
            ARRAY(SELECT stage FROM jobs WHERE patient = p.id AND due_at IS NOT NULL ORDER BY 1) AS stages,
            coalesce(jsonb_array_length(a.result -> 'lesions'), 0) AS lesion_count,
            jsonb_path_query_array(coalesce(a.result, '{{}}'), '$.time_points[*].date') AS scans,
            jsonb_path_query_array(coalesce(a.result, '{{}}'), '$.holds[*].message') AS holds
        FROM page c JOIN patients p ON p.id = c.patient LEFT JOIN analyses a ON a.id = p.analysis
        LEFT JOIN LATERAL (
            SELECT id, issued_at, study ->> 'PatientName' AS name FROM reports WHERE patient = p.id
            ORDER BY kind = 'adaptation' DESC, study ->> 'StudyDate' DESC, id DESC LIMIT 1) r ON true,
        LATERAL (SELECT coalesce(c.since, greatest(a.analysed_at, r.issued_at), now()) AS since) t
        ORDER BY c.urgency, c.since, c.analysis DESC, c.patient""",
        states=list(states),
        most=most,
        offset=offset,
        **scope.parameters,
    )
