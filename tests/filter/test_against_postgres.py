"""Random rows and predicates, filtered by the product and by PostgreSQL."""

import os
import random

import pytest

from tests.support.site import ids, local_source

SEEDS = [int(seed) for seed in os.environ.get("SEEDS", "1 2").split()]
INTEGERS = ["0", "1", "-1", "2", "3", "7", "100", "32767", "-32768"]
FLOATS = ["0", "-0", "0.1", "1.5", "-2.25", "3", "1e30", "1e-30", "NaN", "Infinity", "-Infinity"]
TEXTS = ["", "a", "A", "ab", "ab ", "b", "a%b", "a_b", "é", "aéb", "z\n"]
INSTANTS = ["2026-01-01", "2026-01-02", "1999-12-31", "0044-03-15 BC", "infinity", "-infinity"]
COLUMNS = {
    "i2": ("smallint", INTEGERS),
    "i4": ("integer", [*INTEGERS, "65536", "2147483647", "-2147483648"]),
    "i8": ("bigint", [*INTEGERS, "4294967296", "9007199254740993", "9223372036854775807", "-9223372036854775808"]),
    "fixed": ("numeric(12,2)", [*INTEGERS, "0.10", "1.50", "-2.25", "9999999999.99", "NaN"]),
    "exact": ("numeric", [*FLOATS, "0.333333333333333333333", "123456789012345678901234567890", "0.0001", "10000"]),
    "f4": ("real", FLOATS),
    "f8": ("float8", [*FLOATS, "1e300", "1e-300", "9007199254740992"]),
    "t": ("text", TEXTS),
    "v": ("varchar(9)", TEXTS),
    "c": ("char(4)", TEXTS),
    "d": ("date", INSTANTS),
    "ts": ("timestamp", [*INSTANTS, "2026-01-01 12:00:00.5"]),
    "tz": ("timestamptz", [*INSTANTS, "2026-01-01 12:00:00.5", "2026-01-02 01:00+01"]),
    "b": ("boolean", ["true", "false"]),
}
FAMILIES = [["t", "v", "c"], ["d", "ts", "tz"], ["b"]]
OPERATORS = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "div",
    "%": "mod",
    "&": "and",
    "|": "or",
    "#": "xor",
    "<<": "shl",
    ">>": "shr",
}

# Where PostgreSQL raises an error a filter gives NULL, so the reference runs each operation through a function
# that does the same. Each has the result type that PostgreSQL's own operator gives.
GUARDED_OPERATORS = """
DO $$ DECLARE a text; b text; symbol text; name text; result text; BEGIN
  FOREACH a IN ARRAY '{{int2,int4,int8,numeric,float4,float8}}'::text[] LOOP
    EXECUTE format('CREATE FUNCTION try_neg(a %s) RETURNS %1$s LANGUAGE plpgsql AS
                    ''BEGIN RETURN -a; EXCEPTION WHEN data_exception THEN RETURN NULL; END''', a);
    FOREACH b IN ARRAY '{{int2,int4,int8,numeric,float4,float8}}'::text[] LOOP
      FOR symbol, name IN VALUES {} LOOP BEGIN
        EXECUTE format('SELECT pg_typeof(1::%s %s 1::%s)', a, symbol, b) INTO result;
        EXECUTE format('CREATE FUNCTION try_%s(a %s, b %s) RETURNS %s LANGUAGE plpgsql AS
                        ''BEGIN RETURN a %s b; EXCEPTION WHEN data_exception THEN RETURN NULL; END''', name, a, b, result, symbol);
        EXCEPTION WHEN undefined_function THEN END;
      END LOOP;
    END LOOP;
  END LOOP;
END $$""".format(", ".join(f"('{symbol}', '{name}')" for symbol, name in OPERATORS.items()))


def both(text):
    return text, text


def combined(pattern, *parts):
    """Each part and the result are (text for the filter, text for the reference)."""
    return tuple(pattern.format(*(part[side] for part in parts)) for side in (0, 1))


class Predicates:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def pick(self, *choices):
        return self.random.choice(choices)

    def constant(self, kind):
        decimals = ["0.1", "1.50", "-2.25", "1e3", ".5", "0.3333333333333333", "99999999999999999999"]
        return both(f"({self.pick(*INTEGERS, '2147483647', '4294967296', *([] if kind == 'integer' else decimals))})")

    def number(self, depth, kind="any"):
        columns = ["i2", "i4", "i8"] + {
            "integer": [],
            "exact": ["fixed", "exact"],
            "any": ["fixed", "exact", "f4", "f8"],
        }[kind]
        if depth == 0 or self.random.random() < 0.25:
            return both(self.pick(*columns)) if self.random.random() < 0.7 else self.constant(kind)
        symbol = self.pick(*OPERATORS, "+", "-", "*", "/", "neg", "~")
        if symbol == "neg":
            inner = both(self.pick(*columns))
            return f"(- {inner[0]})", f"try_neg({inner[1]})"
        if symbol == "~":
            return combined("(~ {})", self.number(depth - 1, "integer"))
        if symbol not in "+-*/":
            kind = "exact" if symbol == "%" and kind != "integer" else "integer"
        left = self.number(depth - 1, kind)
        right = both(self.pick("1", "4", "15", "31", "40")) if symbol in ("<<", ">>") else self.number(depth - 1, kind)
        return f"({left[0]} {symbol} {right[0]})", f"try_{OPERATORS[symbol]}({left[1]}, {right[1]})"

    def operands(self):
        """A first operand, and a maker of others that it can be compared with."""
        if self.random.random() < 0.6:
            return self.number(3), lambda: self.pick(self.number(1), self.constant("any"), self.constant("any"))
        family = self.pick(*FAMILIES)
        column = self.pick(*family)
        literal = lambda: both(f"'{self.pick(*COLUMNS[column][1])}'")
        return both(column), lambda: self.pick(literal(), literal(), both(self.pick(*family)))

    def test(self):
        first, other = self.operands()
        negation = self.pick("", "NOT ")
        form = self.pick(*["compare"] * 5, "in", "in", "between", "null", "like", "distinct", "boolean")
        if form == "in":
            items = [other() if self.random.random() < 0.9 else both("NULL") for _ in range(self.pick(1, 2, 4))]
            return combined(f"{{}} {negation}IN ({', '.join('{}' for _ in items)})", first, *items)
        if form == "between":
            return combined(f"{{}} {negation}BETWEEN {{}} AND {{}}", first, other(), other())
        if form == "null":
            return combined(f"{{}} IS {negation}NULL", first)
        if form == "like":
            pattern = self.pick("'a%'", "'_'", "'%b'", "'a_b'", "'a\\%b'", "'%'", "'__'", "'ab__'", "'a!_b' ESCAPE '!'")
            return both(f"{self.pick('t', 'v', 'c')} {negation}LIKE {pattern}")
        if form == "distinct":
            return combined(f"{{}} IS {negation}DISTINCT FROM {{}}", first, other())
        if form == "boolean":
            return both("b")
        return combined(f"{{}} {self.pick('=', '<>', '!=', '<', '<=', '>', '>=')} {{}}", first, other())

    def condition(self, depth=2):
        if depth == 0 or self.random.random() < 0.45:
            return self.test()
        pattern = self.pick(
            "({} AND {})", "({} OR {})", "({} AND NOT {})", "(({} OR {}) IS NOT TRUE)", "(({} AND {}) IS UNKNOWN)"
        )
        return combined(pattern, self.condition(depth - 1), self.condition(depth - 1))


@pytest.mark.parametrize("seed", SEEDS)
def test_filters_give_postgres_own_answer(site, postgres, seed):
    maker = Predicates(seed)
    conditions = [maker.condition() for _ in range(250)]
    columns = ", ".join(f"{name} {type_}" for name, (type_, _) in COLUMNS.items())
    postgres.execute(f"CREATE TABLE sample (id int PRIMARY KEY, {columns})", GUARDED_OPERATORS)
    sources = "".join(
        local_source(f"f{i}", f"SELECT id FROM sample WHERE {text}", cache=None)
        for i, (text, _) in enumerate(conditions)
    )
    site.launch(postgres, more=sources)

    def cell(values):
        return "NULL" if maker.random.random() < 0.1 else f"'{maker.pick(*values)}'"

    rows = [f"({key}, {', '.join(cell(values) for _, values in COLUMNS.values())})" for key in range(150)]
    postgres.execute(f"INSERT INTO sample VALUES {', '.join(rows)}")
    mixed = 0
    with site.grpc() as client:
        for i, (text, reference) in enumerate(conditions):
            expected = [key for (key,) in postgres.rows(f"SELECT id FROM sample WHERE {reference} ORDER BY id")]
            assert [update.after["id"].integer for update in client.updates(f"f{i}")] == expected, (
                f"seed {seed}: {text}"
            )
            mixed += 0 < len(expected) < len(rows)
    assert mixed > len(conditions) / 2


def test_sqlite_cells_follow_the_same_rules(site, sqlite):
    sqlite.execute(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, price NUMERIC(10,2), live BOOLEAN, made DATETIME, sent DATETIME)"
    )
    cases = {
        "n > 0": [1],
        "NOT n > 0": [3],
        "n IS NULL": [],
        "n / 0 IS NULL": [1, 2, 3],
        "price * 3 = 0.3": [1],
        "live": [1],
        "live = 0": [2],
        "made >= '2026-01-02'": [2],
        "sent > made": [1, 3],
    }
    sources = [local_source(f"f{i}", f"SELECT id FROM t WHERE {text}") for i, text in enumerate(cases)]
    site.launch(sqlite, more="".join(sources))
    sqlite.execute(
        "INSERT INTO t VALUES (1, 5, 0.1, 1, '2026-01-01', '2026-02-01'), (2, 'five', 3, 0, '2026-01-02', 7), (3, -1, 'x', 'yes', 5, 10)"
    )
    assert {text: ids(site.tail(f"f{i}")) for i, text in enumerate(cases)} == cases


def test_casts_give_postgres_own_answer(site, postgres):
    numbers = ["int2", "int8", "numeric", "numeric(5,1)", "float4", "float8", "text"]
    times = ["date", "timestamp", "timestamptz", "text", "varchar(4)"]
    casts = [(name, to) for name in ("i4", "i8", "fixed", "exact", "f4", "f8") for to in numbers]
    casts += [(name, to) for name in ("d", "ts", "tz") for to in times] + [
        ("c", "text"),
        ("b", "int4"),
        ("b", "text"),
        ("t", "varchar(1)"),
    ]
    postgres.execute(
        f"CREATE TABLE sample (id int PRIMARY KEY, {', '.join(f'{name} {type_}' for name, (type_, _) in COLUMNS.items())})",
        "CREATE FUNCTION try_cast(value anyelement, type text, OUT result text) LANGUAGE plpgsql AS $$ BEGIN "
        "EXECUTE format('SELECT $1::%s::text', type) USING value INTO result; "
        "EXCEPTION WHEN data_exception OR feature_not_supported THEN END $$",
    )
    for key in range(16):
        postgres.execute(
            f"INSERT INTO sample VALUES ({key}, {', '.join(f'$${values[key % len(values)]}$$' for _, values in COLUMNS.values())})"
        )
    items = ", ".join(f"{name}::{to}::text AS c{i}" for i, (name, to) in enumerate(casts))
    site.launch(postgres, more=local_source("cast", f"SELECT id, {items} FROM sample", cache=None))
    rows = [line["after"] for line in site.tail("cast", start="clone")]
    for i, (name, to) in enumerate(casts):
        assert [(row[f"c{i}"],) for row in rows] == postgres.rows(
            f"SELECT try_cast({name}, '{to}') FROM sample ORDER BY id"
        ), (name, to)
