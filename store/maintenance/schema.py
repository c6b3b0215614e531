"""The tables and keys in PostgreSQL's catalogue. Backups and erasure read these, so they need no list of tables."""

from store.database import Record, Transaction

_OWN = "relnamespace = current_schema()::regnamespace"


def quoted(*names: str) -> str:
    """Names quoted for SQL. Where it also takes parameters, a name must hold no percent sign; none of ours does."""
    return ", ".join('"{}"'.format(name.replace('"', '""')) for name in names)


def tables(tx: Transaction) -> dict[str, list[str]]:
    """Each table's stored columns."""
    rows = tx.rows(
        f"""SELECT relname, array_agg(attname::text ORDER BY attnum) AS columns
        FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
        WHERE {_OWN} AND relkind = 'r' AND relname <> 'alembic_version'
            AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
        GROUP BY relname ORDER BY relname"""
    )
    return {row.relname: row.columns for row in rows}


def foreign_keys(tx: Transaction) -> list[Record]:
    def names(table: str, numbers: str) -> str:
        return f"""ARRAY(SELECT attname::text FROM unnest({numbers}) WITH ORDINALITY AS k(number, place)
            JOIN pg_attribute ON (attrelid, attnum) = ({table}, number) ORDER BY place)"""

    return tx.rows(
        f"""SELECT conname AS name, pg_get_constraintdef(k.oid) AS definition,
            c.relname AS child, {names("conrelid", "conkey")} AS child_columns,
            (SELECT relname FROM pg_class WHERE oid = confrelid) AS parent,
            {names("confrelid", "confkey")} AS parent_columns
        FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid WHERE contype = 'f' AND {_OWN} ORDER BY 1"""
    )


def sequences(tx: Transaction) -> dict[str, int]:
    """The last number that each sequence has given out."""
    sql = """SELECT sequencename, last_value FROM pg_sequences
        WHERE schemaname = current_schema() AND last_value IS NOT NULL"""
    return {row.sequencename: row.last_value for row in tx.rows(sql)}
