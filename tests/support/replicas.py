"""Comparing a replica with its source, with none of the product's code."""

from tests.support.databases import Sqlite, same_rows


def columns_of(database, table):
    if isinstance(database, Sqlite):
        return [name for (name,) in database.rows(f"SELECT name FROM pragma_table_xinfo('{table}')")]
    return [
        name
        for (name,) in database.rows(
            f"SELECT attname FROM pg_attribute WHERE attrelid = '\"{table}\"'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        )
    ]


def same_table(source, replica, table="orders"):
    """For integers, decimals and text, which both engines print alike."""
    columns = columns_of(source, table)
    assert sorted(columns) == sorted(columns_of(replica, table))
    values = ", ".join(f'CAST("{name}" AS text)' for name in columns)
    query = f'SELECT {values} FROM "{table}"'
    same_rows(source.rows(query), replica.rows(query))
