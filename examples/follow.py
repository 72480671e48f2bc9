"""Keeps a count of updates, exactly once. Usage: DBENTERPRISE_KEY=... follow.py HOST:PORT SOURCE"""

import os
import sqlite3
import sys

from dbenterprise import Checkpoint, Client, Position

store = sqlite3.connect("count.db")
store.execute("CREATE TABLE IF NOT EXISTS state (id PRIMARY KEY, position, count)")
position, count = store.execute("SELECT position, count FROM state").fetchone() or (None, 0)
with Client(sys.argv[1], key=os.environ["DBENTERPRISE_KEY"]) as client:
    for event in client.updates(sys.argv[2], Position.parse(position) if position else "clone", once=True):
        if isinstance(event, Checkpoint):
            with store:
                store.execute("REPLACE INTO state VALUES (1, ?, ?)", (str(event.position), count))
        elif event.before or event.after:
            count += 1
print(count)
