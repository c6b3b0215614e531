"""Deleting every row about a patient, and finding the patients that retention may let go."""

from graphlib import TopologicalSorter

from store import jobs
from store.database import Record, Transaction
from store.maintenance import schema
from store.maintenance.schema import quoted

_UIDS = """SELECT uid FROM objects o JOIN studies s ON s.id = o.study,
    unnest(ARRAY[s.study_uid, o.series_uid, o.sop_uid, o.digest]) AS uid WHERE s.patient = %({})s AND uid <> ''"""
_NAMES_ONE = """EXISTS (SELECT FROM jsonb_path_query({}, 'strict $.** ? (@.type() == "string")') AS word
    WHERE word #>> '{{}}' = ANY(%(uids)s::text[]))"""


def is_at_work(tx: Transaction, patient: int) -> bool:
    """Whether a worker has the patient. If not, none can take it, nor anything be added, until the transaction ends."""
    sql = "SELECT lease IS NOT NULL AND lease_until >= now() FROM jobs WHERE patient = %(id)s FOR UPDATE"
    tx.run(sql, id=patient)  # jobs before the patient, as everywhere, and again for one that was added in between
    tx.run("SELECT FROM patients WHERE id = %(id)s FOR UPDATE", id=patient)
    return any(running for (running,) in tx.rows(sql, id=patient))


def dependants(tx: Transaction) -> dict[str, list[Record]]:
    """Each table that leads to `patients` by foreign keys, with those keys. Parents come before their children."""
    keys = [key for key in schema.foreign_keys(tx) if key.child not in ("patients", key.parent)]
    parents = {key.child: {other.parent for other in keys if other.child == key.child} for key in keys}
    found: dict[str, list[Record]] = {"patients": []}
    for table in TopologicalSorter(parents).static_order():
        if leading := [key for key in keys if key.child == table and key.parent in found]:
            found[table] = leading
    return found


def delete_rows(tx: Transaction, patient: Record) -> None:
    """Delete every row about a patient, in one statement, as patients and analyses refer to each other."""
    steps = []
    for table, keys in dependants(tx).items():
        conditions = [
            f"({quoted(*key.child_columns)}) IN (SELECT {quoted(*key.parent_columns)} FROM gone_{key.parent})"
            for key in keys
        ]
        steps.append(
            f"gone_{table} AS (DELETE FROM {table} WHERE {' OR '.join(conditions) or 'id = %(id)s'} RETURNING *)"
        )
    tx.run(f"WITH {', '.join(steps)} SELECT", id=patient.id)


def studies_moved_away(tx: Transaction, patient: Record) -> int:
    """How many studies bear this patient's ID, and were decided to be another's."""
    sql = "SELECT count(*) FROM studies WHERE id_key = %(key)s AND moved AND patient <> %(id)s"
    return int(tx.value(sql, key=patient.id_key, id=patient.id))


def former_owners(tx: Transaction, patient: int) -> list[int]:
    """Those who may have had one of this patient's studies: before a move, or before its issuer was known."""
    rows = tx.rows(
        """SELECT d.patient FROM decisions d JOIN studies s ON s.study_uid = d.decision ->> 'study'
        WHERE s.patient = %(id)s AND d.decision ->> 'kind' = 'move_study'
        UNION SELECT p.id FROM patients p JOIN studies s USING (id_key) WHERE s.patient = %(id)s
        EXCEPT SELECT %(id)s::bigint ORDER BY 1""",
        id=patient,
    )
    return [row.patient for row in rows]


def studies_of(tx: Transaction, patient: int) -> set[tuple[str, str]]:
    """A patient's studies, each as the patient ID that it bears and its UID."""
    rows = tx.rows("SELECT id_key, study_uid FROM studies WHERE patient = %(id)s", id=patient)
    return {(row.id_key, row.study_uid) for row in rows}


def delete_traces(tx: Transaction, patient: int, former: int) -> int:
    """Delete a former owner's decisions, results and features on the patient's studies.

    Returns how many of its reports include them. Those were issued as the former owner's, and stay.
    """
    found = tx.rows(f"""{_UIDS.format("patient")} EXCEPT {_UIDS.format("former")}""", patient=patient, former=former)
    names = {"former": former, "uids": [row.uid for row in found]}
    # An event counts for the whole patient, whichever ROI it names.
    tx.run(
        """DELETE FROM decisions WHERE patient = %(former)s AND decision ->> 'kind' <> 'event' AND coalesce(
            substring(decision ->> 'roi' FROM '(.*):'), decision ->> 'structure_set', decision ->> 'series',
            decision ->> 'study', decision ->> 'dose', decision ->> 'plan', decision ->> 'uid',
            decision #>> '{uids,0}') = ANY(%(uids)s::text[])""",
        **names,
    )
    stale = f"SELECT * FROM analyses WHERE patient = %(former)s AND {_NAMES_ONE.format('result')}"
    tx.run(
        f"""DELETE FROM feature_sets WHERE patient = %(former)s AND key IN (
            SELECT keys.value FROM ({stale}) AS a, jsonb_path_query(result, '$.time_points[*]') AS scan,
                jsonb_path_query(result, '$.lesions[*].observations[*]') AS seen,
                jsonb_each_text(seen -> 'feature_keys') AS keys
            WHERE scan ->> 'study_uid' = ANY(%(uids)s::text[]) AND seen -> 'time_point' = scan -> 'key')""",
        **names,
    )
    ids = f"SELECT id FROM ({stale}) AS a"
    if tx.run(f"UPDATE patients SET analysis = NULL WHERE id = %(former)s AND analysis IN ({ids})", **names):
        jobs.request(tx, former, "report", live=False)
    tx.run(f"DELETE FROM analyses WHERE id IN ({ids})", **names)
    sql = f"SELECT count(*) FROM reports WHERE patient = %(former)s AND {_NAMES_ONE.format('content || study')}"
    return int(tx.value(sql, **names))


def discard_training(tx: Transaction, training: int) -> None:
    tx.run("DELETE FROM training_units WHERE training = %(id)s", id=training)
    tx.run(
        """UPDATE trainings SET state = 'failed', message = 'Deleted, since one of its patients was erased.'
        WHERE id = %(id)s""",
        id=training,
    )


def expired(tx: Transaction, days: int) -> list[Record]:
    """The patients for whom nothing has arrived, been decided or been issued for this long, and nothing is open."""
    return tx.rows(
        """SELECT p.*, last.at AS last_at FROM patients p, LATERAL (SELECT max(at) AS at FROM (
            SELECT received_at FROM objects o JOIN studies s ON s.id = o.study WHERE s.patient = p.id
            UNION ALL SELECT decided_at FROM decisions WHERE patient = p.id
            UNION ALL SELECT issued_at FROM reports WHERE patient = p.id) AS events(at)) AS last
        WHERE last.at < now() - make_interval(days => %(days)s)
            AND NOT EXISTS (SELECT FROM analyses WHERE id = p.analysis AND has_holds)
            AND NOT EXISTS (SELECT FROM jobs WHERE patient = p.id AND due_at IS NOT NULL)
            AND NOT EXISTS (
                SELECT FROM analyses
                WHERE id = p.analysis AND result @? '$.lesions[*].outcomes[*] ? (@.state == "open")')
            AND NOT EXISTS (
                SELECT FROM deliveries v JOIN documents d ON d.id = v.document JOIN reports r ON r.id = d.report
                WHERE r.patient = p.id AND v.delivered_at IS NULL)
        ORDER BY last.at""",
        days=days,
    )
