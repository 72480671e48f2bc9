"""What the database is given to log."""

import dataclasses
import subprocess
from collections.abc import Callable
from typing import Any


@dataclasses.dataclass
class Workload:
    tables: list[str]
    create: Callable[[Any], None]
    load: Callable[[Any], None]


ORDERS_TABLE = """
    CREATE TABLE orders (id bigint PRIMARY KEY, customer_id integer NOT NULL, region smallint NOT NULL,
        status text NOT NULL, amount numeric(12,2) NOT NULL, quantity integer NOT NULL, placed_at timestamptz NOT NULL,
        sku text NOT NULL, entitlements bigint NOT NULL, note text)"""


def order_rows(first: str, count: int, when: str) -> str:
    return f"""
        INSERT INTO orders SELECT {first} + g, random() * 1e6, floor(random() * 16), 'new', random() * 5000, 1 + random() * 9,
            {when}, 'SKU-' || (random() * 50000)::int, random() * 65535,
            CASE WHEN random() < 0.7 THEN md5(random()::text) || ' leave at the front desk' END
        FROM generate_series(0, {count - 1}) g"""


def order_transaction(t: str) -> str:
    """Six creates, three modifies and a delete. One modify in ten moves its row to another region."""
    return f"""
        {order_rows(f"{t} * 6", 6, f"timestamptz '2026-01-01 00:00Z' + {t} * interval '1.37 s'")};
        UPDATE orders SET status = 'shipped', amount = amount + 1,
            region = CASE WHEN random() < 0.1 THEN floor(random() * 16) ELSE region END
        WHERE id BETWEEN {t} / 2 * 6 AND {t} / 2 * 6 + 2;
        DELETE FROM orders WHERE id = {t} / 2 * 6 + 4 + {t} % 2"""


def loop(transactions: int, body: str) -> Callable[[Any], None]:
    block = f"DO $$ BEGIN PERFORM setseed(0.42); FOR t IN 0..{transactions - 1} LOOP {body}; COMMIT; END LOOP; END $$"
    return lambda postgres: postgres.execute("SET synchronous_commit = off", block)


def orders(transactions: int = 100_000) -> Workload:
    return Workload(
        ["orders"], lambda postgres: postgres.execute(ORDERS_TABLE), loop(transactions, order_transaction("t"))
    )


def pgbench() -> Workload:
    def run(postgres: Any, *words: str) -> None:
        url = postgres.url + "?options=-csynchronous_commit%3Doff"
        subprocess.run([postgres.server.bin / "pgbench", *words, url], check=True, capture_output=True)

    tables = [f"pgbench_{name}" for name in ("accounts", "branches", "tellers", "history")]
    return Workload(
        tables,
        lambda postgres: run(postgres, "-i", "-s4"),
        lambda postgres: run(postgres, "-n", "-Mprepared", "-c2", "-t50000"),
    )


def wide() -> Workload:
    """Text keys, JSON, an array, and thirty other columns."""
    columns = ", ".join(f"n{i} integer, s{i} text, d{i} date" for i in range(10))
    values = ", ".join(
        f"random() * 10 ^ {i % 7}, left(md5(random()::text), {i + 2}), date '2026-01-01' + t % 400" for i in range(10)
    )
    body = f"""
        INSERT INTO wide SELECT md5(t || '/' || g), jsonb_build_object('user', md5(g::text), 'score', random(), 'seen', jsonb_build_array(t, g)),
            ARRAY['a', 'tag-' || t % 50], {values} FROM generate_series(0, 3) g;
        UPDATE wide SET doc = doc || jsonb_build_object('edited', t), n3 = t WHERE id IN (md5(t / 2 || '/0'), md5(t / 3 || '/1'))"""
    table = f"CREATE TABLE wide (id text PRIMARY KEY, doc jsonb, tags text[], {columns})"
    return Workload(["wide"], lambda postgres: postgres.execute(table), loop(40_000, body))
