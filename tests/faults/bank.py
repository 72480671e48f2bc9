"""A bank whose transfers are numbered in commit order, and a checker that uses none of the product's code."""

import contextlib
import random
import threading

import psycopg2

BRANCHES, ACCOUNTS, OPENING_BALANCE = 2, 20, 1000
SCHEMA = f"""
CREATE TABLE accounts (id int PRIMARY KEY, branch int, balance int);
CREATE TABLE transfers (number int PRIMARY KEY, branch int, payer int, payee int, amount int, memo text);
CREATE TABLE marks (number int, branch int);
INSERT INTO accounts SELECT id, id % {BRANCHES}, {OPENING_BALANCE} FROM generate_series(0, {ACCOUNTS - 1}) id"""
# The keyless marks would show a repeat that a keyed table hides. Some memos are long enough for a transfer to span audit blocks.
TRANSFER = """BEGIN; SELECT pg_advisory_xact_lock(1);
UPDATE accounts SET balance = balance - %(amount)s WHERE id = %(payer)s;
INSERT INTO marks SELECT coalesce(max(number), 0) + 1, %(branch)s FROM transfers;
INSERT INTO transfers SELECT coalesce(max(number), 0) + 1, %(branch)s, %(payer)s, %(payee)s, %(amount)s, repeat('m', %(memo)s) FROM transfers;
UPDATE accounts SET balance = balance + %(amount)s WHERE id = %(payee)s;
SELECT max(number) FROM transfers"""


def total(branch=None):
    return OPENING_BALANCE * ACCOUNTS // (1 if branch is None else BRANCHES)


class Tellers:
    """Threads that transfer money within a branch, roll some transfers back, and outlast the database."""

    def __init__(self, database, seed):
        self.database, self.acknowledged, self.stop = database, [], threading.Event()
        self.threads = [threading.Thread(target=self._work, args=[random.Random(seed + n)]) for n in range(2)]
        for thread in self.threads:
            thread.start()

    def _work(self, dice):
        while not self.stop.wait(0.02):
            with contextlib.suppress(psycopg2.Error), contextlib.closing(self.database.connect()) as connection:
                while not self.stop.wait(0.01):
                    self._transfer(connection.cursor(), dice)

    def _transfer(self, cursor, dice):
        branch = dice.randrange(BRANCHES)
        payer, payee = dice.sample(range(branch, ACCOUNTS, BRANCHES), 2)
        memo = 1_100_000 if dice.random() < 0.002 else dice.randrange(200)
        cursor.execute(
            TRANSFER, {"branch": branch, "payer": payer, "payee": payee, "amount": dice.randint(1, 99), "memo": memo}
        )
        (number,), commits = cursor.fetchone(), dice.random() > 0.05
        cursor.execute("COMMIT" if commits else "ROLLBACK")
        if commits:
            self.acknowledged.append(number)

    def close(self):
        self.stop.set()
        for thread in self.threads:
            thread.join()


def expected_events(database, branch=None):
    """Every update, worked out from the final table of transfers."""
    balances, events = [OPENING_BALANCE] * ACCOUNTS, []

    def move(account, amount):
        events.append(("accounts", account, balances[account], balances[account] + amount))
        balances[account] += amount

    for number, its_branch, payer, payee, amount, memo in database.rows(
        "SELECT number, branch, payer, payee, amount, length(memo) FROM transfers ORDER BY 1"
    ):
        if branch in (None, its_branch):
            move(payer, -amount)
            events.extend([("marks", number), ("transfers", number, memo)])
            move(payee, amount)
    return events


def event_of(line):
    after = line["after"]
    if line["dataset"] == "accounts":
        return "accounts", after["id"], line["before"]["balance"], after["balance"]
    return (
        ("marks", after["number"]) if line["dataset"] == "marks" else ("transfers", after["number"], len(after["memo"]))
    )


def check_stream(lines, expected):
    """For what a client committed. Returns how many checkpoints it had."""
    drift, seen, checkpoints = 0, 0, 0
    for line in lines:
        if line["type"] == "checkpoint":
            assert drift == 0, f"the balance is off by {drift} at {line['location']}"
            checkpoints += 1
        elif line["type"] != "start":
            event = event_of(line)
            assert expected[seen : seen + 1] == [event], (
                f"{event} at {line['location']} where {expected[seen : seen + 1]} was due"
            )
            drift += event[3] - event[2] if event[0] == "accounts" else 0
            seen += 1
    assert seen == len(expected), f"{len(expected) - seen} updates never came"
    return checkpoints


def audit_commits(replica):
    """Has a PostgreSQL replica note its total at the end of each transaction that moves its position."""
    replica.as_superuser().execute("""
        CREATE TABLE totals (total bigint); GRANT ALL ON totals TO app;
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
          'BEGIN INSERT INTO public.totals SELECT sum(balance) FROM public.accounts; RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER note AFTER INSERT OR UPDATE ON _dbenterprise_position INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();
        ALTER TABLE _dbenterprise_position ENABLE ALWAYS TRIGGER note""")


def check_replica(database, replica, branch=None):
    where = "" if branch is None else f" WHERE branch = {branch}"
    for query in (
        "SELECT id, balance FROM accounts",
        "SELECT number, payer, payee, amount, length(memo) FROM transfers",
        "SELECT number FROM marks",
    ):
        assert sorted(replica.rows(query)) == sorted(database.rows(query + where)), query
