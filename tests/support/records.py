"""Record files, written without any of the product's code."""

import json
import struct


def packed(value, digits, signed=True):
    sign = "d" if value < 0 else "c" if signed else "f"
    return bytes.fromhex(f"{abs(value):0{digits | 1}}{sign}")


def text(value, size, encoding="cp037"):
    return str(value).ljust(size).encode(encoding)


def rdw(records, counts_itself=True):
    return b"".join(struct.pack(">HH", len(record) + 4 * counts_itself, 0) + record for record in records)


def _words(site, layout, data, words):
    (site.folder / "layout").write_bytes(layout.encode() if isinstance(layout, str) else layout)
    (site.folder / "records.dat").write_bytes(data)
    return "dbserver", "decode", "records.dat", "--layout", "layout", *words


def decode(site, layout, data, *words):
    return [json.loads(line) for line in site.run(*_words(site, layout, data, words)).split("\n")[:-1]]


def refusal(site, status, layout, data, *words):
    return site.fail(status, *_words(site, layout, data, words))
