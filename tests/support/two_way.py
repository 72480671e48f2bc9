"""Several databases that all take writes, captured by one installation."""

import json
import random

from tests.support.databases import same_rows
from tests.support.site import wait_for


class Sites:
    """Each database is a source named a, b or c. A link such as "ab" is the sync from a to b."""

    def __init__(self, site, *databases, links=("ab", "ba")):
        self.site = site
        self.databases = dict(zip("abc", databases, strict=False))
        self.links = links
        self.options = {link: [] for link in links}
        text = f'[host]\nlisten = "127.0.0.1:{site.host_port}"\n[director]\nlisten = "127.0.0.1:{site.port}"\n'
        for name, database in self.databases.items():
            text += f"[host.source.{name}]\ndatabase = {json.dumps(database.url)}\n"
            text += f'[source.{name}]\nupstream = "127.0.0.1:{site.host_port}"\n[source.{name}.cache]\n'
        site.write_config(text)
        for name in self.databases:
            site.run("dbserver", "prepare", name)
        site.start_director()

    def words(self, link, *more):
        return (
            "dbclient",
            "sync",
            link[0],
            "--to",
            self.databases[link[1]].url,
            "--two-way",
            *self.options[link],
            *more,
        )

    def carry(self, link, *more):
        return self.site.run(*self.words(link, "--once", *more))

    def settle(self):
        """Runs every link until a whole round finds nothing to take or to hold back."""
        for _ in range(8):
            if all(["took 0 updates, with 0 conflicts; held back 0" in self.carry(link) for link in self.links]):
                return self
        raise AssertionError("updates are still moving")

    def updates(self, name):
        return int(self.site.run("dbclient", "tail", name, "--from", "earliest", "--once", "--format", "count"))

    def rows(self, query):
        """What every site has."""
        first, *others = (database.rows(query) for database in self.databases.values())
        for other in others:
            same_rows(first, other)
        return sorted(first)

    def wait_for_rows(self, query, expected):
        wait_for(lambda: all(sorted(database.rows(query)) == expected for database in self.databases.values()), query)

    def revisions(self, link, kind):
        lines = self.site.run("dbclient", "revisions", link[0], "--to", self.databases[link[1]].url, "--kind", kind)
        return [json.loads(line) for line in lines.splitlines()]


def conflicting_writes(seed):
    rng = random.Random(seed)

    def statement(_):
        key, amount = rng.randrange(12), rng.randrange(10**6)
        return rng.choice(
            [
                f"INSERT INTO orders VALUES ({key}, 0, {amount}, '') ON CONFLICT DO NOTHING",
                f"UPDATE orders SET amount = {amount} WHERE id = {key}",
                f"UPDATE orders SET region = region + 1 WHERE id = {key}",
                f"DELETE FROM orders WHERE id = {key}",
            ]
        )

    return statement
