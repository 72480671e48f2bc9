"""Stored columns to Arrow arrays, a whole column at a time. docs/format.md describes the bytes."""

import struct
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

NOT_SENT, BOOLEAN, INTEGER, DOUBLE, FLOAT, DATE, TIME, TIMESTAMP, TIMESTAMP_TZ, TEXT, BYTES, LONG_DECIMAL = range(1, 13)
DECIMAL = 32  # Plus the scale.
INFINITY = 2**63 - 1
DAYS_TO_2000 = 10957
DAY = 86_400_000_000
MICROSECONDS_TO_2000 = DAYS_TO_2000 * DAY
# The words that Python's dates and times can hold: the years 1 to 9999, and no 24:00.
_YEARS = (-730119 * DAY, 2921940 * DAY)
_TIME_RANGES = {DATE: (_YEARS[0] // DAY, _YEARS[1] // DAY), TIME: (0, DAY), TIMESTAMP: _YEARS, TIMESTAMP_TZ: _YEARS}

# For a column in which a frame has only nulls.
_USUAL_TAGS = {
    "boolean": BOOLEAN, "int16": INTEGER, "int32": INTEGER, "int64": INTEGER, "decimal": DECIMAL, "float32": FLOAT,
    "float64": DOUBLE, "bytes": BYTES, "date": DATE, "time": TIME, "timestamp": TIMESTAMP, "timestamp_tz": TIMESTAMP_TZ,
}  # fmt: skip


def decode_words(stored: Any, count: int) -> Any:
    planes = np.frombuffer(stored.planes, np.uint8).reshape(-1, count or 1)
    words: np.ndarray = np.zeros((count, 8), np.uint8)
    for number, plane in enumerate(planes):
        words[:, number] = plane
    return words.view("<i8").ravel() + np.int64(stored.base)


def _typed(tag: int, words: Any, valid: Any, data: bytes) -> Any:
    """Raises ValueError for what the tag's Arrow type cannot hold."""
    buffers: list[Any]
    least, end = _TIME_RANGES.get(tag, (0, 0))
    if tag == LONG_DECIMAL or (end and ((words < least) | (words >= end)).any()):
        raise ValueError
    if tag in (TEXT, BYTES):
        kind, buffers = (
            pa.string() if tag == TEXT else pa.binary(),
            [np.concatenate(([0], np.cumsum(words))).astype(np.int32), data],
        )
    elif tag >= DECIMAL:
        kind, buffers = pa.decimal128(38, tag - DECIMAL), [np.column_stack((words, words >> 63))]
    elif tag == BOOLEAN:
        kind, buffers = pa.bool_(), [np.packbits(words != 0, bitorder="little")]
    elif tag in (INTEGER, TIME, DOUBLE, FLOAT):
        kind, buffers = pa.int64() if tag == INTEGER else pa.time64("us") if tag == TIME else pa.float64(), [words]
    elif tag == DATE:
        kind, buffers = pa.date32(), [(words + DAYS_TO_2000).astype(np.int32)]
    else:
        kind, buffers = pa.timestamp("us", "UTC" if tag == TIMESTAMP_TZ else None), [words + MICROSECONDS_TO_2000]
    validity = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    array = pa.Array.from_buffers(kind, len(words), [validity, *map(pa.py_buffer, buffers)])
    if tag == TEXT:
        array.validate(full=True)
    return array


def _time_text(tag: int, word: int) -> str:
    """As in JSON lines."""
    if abs(word) >= INFINITY:
        return "infinity" if word > 0 else "-infinity"
    days, rest = (word, 0) if tag == DATE else (0, word) if tag == TIME else divmod(word, DAY)
    time = f"{rest // 3_600_000_000:02}:{rest // 60_000_000 % 60:02}:{rest // 10**6 % 60:02}.{rest % 10**6:06}"
    year, month, day = map(int, str(np.datetime64(DAYS_TO_2000 + days, "D")).rsplit("-", 2))
    date = f"{year:04}" if 0 <= year <= 9999 else f"{year:+05}"
    date += f"-{month:02}-{day:02}"
    return date if tag == DATE else time if tag == TIME else f"{date}T{time}{'Z' if tag == TIMESTAMP_TZ else ''}"


def _text(tag: int, word: int, data: bytes) -> str | None:
    if tag <= NOT_SENT:
        return None
    if tag in (TEXT, BYTES, LONG_DECIMAL):
        return data.decode(errors="backslashreplace") if tag != BYTES else "\\x" + data.hex()
    if tag >= DECIMAL:
        return f"{Decimal(f'{word}e-{tag - DECIMAL}'):f}"
    if tag in (DOUBLE, FLOAT):
        return repr(struct.unpack("<d", struct.pack("<q", word))[0])
    return _time_text(tag, word) if tag >= DATE else str(word) if tag == INTEGER else "true" if word else "false"


def _cell_by_cell(tags: Any, words: Any, data: bytes) -> Any:
    # SQLite keeps the whole numbers of a NUMERIC column as integers.
    whole = (tags == INTEGER) & (words >= -(2**53)) & (words <= 2**53)
    if (whole | (tags == DOUBLE) | (tags <= NOT_SENT)).all():
        return pa.array(np.where(whole, words, words.view(np.float64)), mask=tags <= NOT_SENT)
    ends = np.cumsum(np.where((tags >= TEXT) & (tags <= LONG_DECIMAL), words, 0)).tolist()
    texts = [
        _text(tag, word, data[begin:end])
        for tag, word, begin, end in zip(tags.tolist(), words.tolist(), [0, *ends], ends, strict=False)
    ]
    if (tags[tags > NOT_SENT] >= LONG_DECIMAL).all():
        numbers = [None if text is None else Decimal(text) for text in texts]
        if all(
            number is None or (number.is_finite() and len(str(text)) <= 38)
            for number, text in zip(numbers, texts, strict=True)
        ):
            return pa.array(numbers)
    return pa.array(texts, pa.string())


def decode_column(stored: Any, rows: int, type_name: str) -> tuple[Any, Any]:
    """Its stored cells, and for each row the number of its cell, or None if that is the row's own."""
    cell_of_row, count = None, rows
    if stored.repeats:
        cell_of_row = (
            np.cumsum(
                np.unpackbits(~np.frombuffer(stored.repeats, np.uint8), count=rows, bitorder="little"), dtype=np.int32
            )
            - 1
        )
        count = int(cell_of_row[-1]) + 1
    tags = np.frombuffer(stored.tags, np.uint8)
    words = decode_words(stored.words, count)
    valid: np.ndarray | None = None
    tag = int(tags.max(initial=0))
    if tags.min(initial=INTEGER) <= NOT_SENT:
        valid = np.broadcast_to(tags > NOT_SENT, count)
        words *= valid
    try:
        if ((tags != tag) & (tags > NOT_SENT)).any():
            raise ValueError
        return _typed(
            tag if tag > NOT_SENT else _USUAL_TAGS.get(type_name, TEXT), words, valid, stored.data
        ), cell_of_row
    except ValueError:
        return _cell_by_cell(np.broadcast_to(tags, count), words, stored.data), cell_of_row
