"""What the database is given to log."""

import dataclasses
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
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
        INSERT INTO orders SELECT id, r % 999983, r / 7 % 16, 'open', r % 499979 / 100.0, r % 10 + 1, {when},
            'P-' || r % 49999, r / 11 % 65536, CASE WHEN r % 13 > 3 THEN 'ring twice, reference ' || md5(r::text) END
        FROM generate_series({first}, {first} + {count - 1}) id, LATERAL (SELECT abs(hashint8(id)::bigint) r) hashed"""


def order_transaction(t: str) -> str:
    """Six creates, three modifies and a delete."""
    return f"""
        {order_rows(f"6 * {t}", 6, "clock_timestamp()")};
        UPDATE orders SET status = 'packed', quantity = quantity + 1, region = (region + (id % 10 = 0)::int) % 16
        WHERE id BETWEEN 3 * {t} AND 3 * {t} + 2;
        DELETE FROM orders WHERE id = 3 * {t} + 1"""


def loop(transactions: int, body: str) -> Callable[[Any], None]:
    block = f"DO $$ BEGIN PERFORM setseed(0.42); FOR t IN 0..{transactions - 1} LOOP {body}; COMMIT; END LOOP; END $$"
    return lambda postgres: postgres.execute("SET synchronous_commit = off", block)


def orders(transactions: int = 100_000) -> Workload:
    """The load is orders-load.sql in WORKLOAD_DIR if that is set, or else one of the same shape."""
    if "WORKLOAD_DIR" not in os.environ:
        return Workload(
            ["orders"], lambda postgres: postgres.execute(ORDERS_TABLE), loop(transactions, order_transaction("t"))
        )
    folder = Path(os.environ["WORKLOAD_DIR"])
    script = (folder / "orders-load.sql").read_text().replace("0..99999", f"0..{transactions - 1}")
    return Workload(
        ["orders"],
        lambda postgres: postgres.execute((folder / "orders-schema.sql").read_text()),
        lambda postgres: postgres.execute(*script.replace("CHECKPOINT;", "").split(";", 1)),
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
