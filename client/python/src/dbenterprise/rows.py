"""Plain rows to updates."""

import datetime
from collections import defaultdict
from decimal import Decimal
from typing import Any

from dbenterprise.events import Layout, Location, Update
from dbenterprise.protocol import UPDATE_TYPES


def _time(text: str) -> Any:
    """What Python's types cannot hold, such as infinity, stays text."""
    if text.startswith("24:"):  # It would be read as 00:00.
        return text
    kind: Any = datetime.datetime if "T" in text else datetime.time if ":" in text else datetime.date
    try:
        return kind.fromisoformat(text)
    except ValueError:
        return text


class RowDecoder:
    def __init__(self, layouts: dict[int, Layout]) -> None:
        self._layouts = layouts
        self._pieces: defaultdict[int, bytearray] = defaultdict(bytearray)

    def decode(self, delivery: Any, cuts: list[int]) -> list[list[Update]]:
        """The updates before each cut, and those after the last."""
        for piece in delivery.pieces:
            self._pieces[piece.number] += piece.data
        updates = [self._update(update) for update in delivery.updates]
        return [updates[begin:end] for begin, end in zip([0, *cuts], [*cuts, len(updates)], strict=True)]

    def _update(self, message: Any) -> Update:
        before, after = (
            {name: self._value(value) for name, value in image.items()} for image in (message.before, message.after)
        )
        location = Location.from_message(message.location)
        return Update(
            UPDATE_TYPES[message.type],
            self._layouts[message.layout_id],
            location,
            message.commit_time,
            before or None,
            after or None,
        )

    def _value(self, message: Any) -> Any:
        kind = message.WhichOneof("kind")
        value = getattr(message, kind)
        match kind:
            case "null":
                return None
            case "decimal":
                return Decimal(value)
            case "time":
                return _time(value)
            case "text_pieces":
                return self._pieces.pop(value).decode()
            case "binary_pieces":
                return bytes(self._pieces.pop(value))
        return value
