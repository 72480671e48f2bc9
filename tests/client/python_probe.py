"""Run with the Python client on its path. Prints each event of `updates` or `tables` as a line of JSON."""

import datetime
import json
import os
import sys

from dbenterprise import Checkpoint, Client, Position

method, server, source, start, mode = sys.argv[1:]


def plain(value):
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC)
    return value.hex() if isinstance(value, bytes) else str(value)


with Client(server, key=os.environ["DBENTERPRISE_KEY"]) as client:
    pending = []
    start = Position.parse(start) if "/" in start else start
    for event in getattr(client, method)(
        source, start, once=mode == "once", reader="probe", checkpoint={"transactions": 3}
    ):
        if isinstance(event, Checkpoint):
            for row in sorted(pending, key=lambda row: row.pop("sequence")):
                print(json.dumps(row, default=plain))
            pending.clear()
            print(json.dumps({"type": "checkpoint", "position": str(event.position)}), flush=True)
        elif method == "tables":
            pending += [row | {"dataset": event.layout.dataset} for row in event.updates.to_pylist()]
        else:
            pending.append(
                {
                    "sequence": len(pending),
                    "type": event.type,
                    "before": event.before,
                    "after": event.after,
                    "dataset": event.dataset,
                }
            )
