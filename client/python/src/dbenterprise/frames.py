"""Stored frames to Arrow tables."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from dbenterprise import protocol
from dbenterprise.columns import decode_column, decode_words
from dbenterprise.events import Layout, Table

RECORD_PREFIX = struct.Struct("<II12x")
TYPE_NAMES = pa.array(protocol.UPDATE_TYPES)
# By update type.
HAS_BEFORE = np.array([name in ("modify", "delete") for name in protocol.UPDATE_TYPES])
HAS_AFTER = np.array([name in ("extract", "create", "modify") for name in protocol.UPDATE_TYPES])


def _records(data: bytes) -> Iterator[tuple[Any, Any]]:
    rest = memoryview(data)
    while rest:
        header_size, body_size = RECORD_PREFIX.unpack_from(rest)
        body_at = RECORD_PREFIX.size + header_size
        yield (
            protocol.message("FrameHeader").FromString(bytes(rest[RECORD_PREFIX.size : body_at])),
            rest[body_at : body_at + body_size],
        )
        rest = rest[body_at + body_size :]


def _table(layout: Layout, images: Any, types: Any, sequence: Any) -> Any:
    before, after = HAS_BEFORE[types], HAS_AFTER[types]
    ends = np.cumsum(before.astype(np.int32) + after)
    rows = int(ends[-1])
    columns = [
        decode_column(stored, rows, kind) for stored, kind in zip(images.columns, layout.columns.values(), strict=True)
    ]

    def image(present: Any, row: Any) -> Any:
        row = row * present
        if rows == 0:
            return pa.nulls(len(row), pa.struct(zip(layout.columns, (cells.type for cells, _ in columns), strict=True)))
        fields = [cells.take(row if cell_of_row is None else cell_of_row[row]) for cells, cell_of_row in columns]
        return pa.StructArray.from_arrays(fields, list(layout.columns), mask=pa.array(~present))

    kinds = pa.DictionaryArray.from_arrays(types.astype(np.int8), TYPE_NAMES)
    return pa.table(
        {
            "sequence": sequence,
            "type": kinds,
            "before": image(before, ends - 1 - after),
            "after": image(after, ends - 1),
        }
    )


class FrameDecoder:
    def __init__(self, layouts: dict[int, Layout], sequence: list[int]) -> None:
        """`sequence` holds the number of the next update, from one connection to the next."""
        self._layouts = layouts
        self._sequence = sequence
        self._pieces: list[bytes] = []

    def decode(self, delivery: Any, cuts: list[int]) -> list[list[Table]]:
        """The tables before each cut, and those after the last."""
        self._pieces.append(delivery.frames)
        parts: list[list[Table]] = [[] for _ in range(len(cuts) + 1)]
        if delivery.frames_incomplete:
            return parts
        data, self._pieces = b"".join(self._pieces), []
        bounds = self._sequence[0] + np.array([0, *cuts, delivery.update_count])
        first = self._sequence[0] - delivery.skip
        self._sequence[0] += delivery.update_count
        for header, body in _records(data):
            for layout, sequence, table in self._tables(header, body, first):
                edges = np.searchsorted(sequence, bounds)
                for part in np.flatnonzero(np.diff(edges)):
                    parts[part].append(Table(layout, table.slice(edges[part], edges[part + 1] - edges[part])))
            first += header.update_count
        return parts

    def _tables(self, header: Any, body: Any, first: int) -> Iterator[tuple[Layout, Any, Any]]:
        if header.update_count == 0:
            return
        plain = (
            pa.decompress(body, header.plain_body_size, "zstd", asbytes=True) if header.plain_body_size else bytes(body)
        )
        stored = protocol.message("FrameBody").FromString(plain)
        types = np.frombuffer(stored.update_types, np.uint8)
        owners = decode_words(stored.update_images, header.update_count)
        for number, (layout_id, images) in enumerate(zip(header.layout_ids, stored.images, strict=True)):
            own = np.flatnonzero(owners == number)
            layout = self._layouts[layout_id]
            yield layout, own + first, _table(layout, images, types[own], own + first)
