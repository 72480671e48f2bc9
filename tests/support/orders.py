"""The small table that most tests write to, in SQL that both engines take."""

SCHEMA = "CREATE TABLE orders (id integer PRIMARY KEY, region integer, amount integer, secret text)"
WEST = "SELECT id, region, amount FROM orders WHERE region = 3"


def insert(database, *keys, region=3):
    """One transaction."""
    values = ", ".join(f"({key}, {region}, {key * 10}, 'hidden-{key}')" for key in keys)
    database.execute(f"INSERT INTO orders VALUES {values}")


def churn(n):
    """A transaction that creates, moves and deletes rows."""
    return (
        f"BEGIN; INSERT INTO orders VALUES ({n}, {n % 5}, {n}, 'hidden'); "
        f"UPDATE orders SET region = (region + 1) % 5, amount = amount + 1 WHERE id = {n // 2}; "
        f"DELETE FROM orders WHERE id = {n // 3} AND id % 4 = 0; COMMIT"
    )


def fill_files(site, database, count, first=1):
    """Closes `count` audit files, each holding the one row whose id is its number."""
    for afn in range(first, first + count):
        insert(database, afn)
        assert site.close_file() == afn
