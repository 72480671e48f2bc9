"""The connection, and following a source across lost ones."""

import logging
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import grpc

from dbenterprise import protocol
from dbenterprise.events import Checkpoint, Layout, Location, Position, Table, Update
from dbenterprise.rows import RowDecoder

type Start = Position | Literal["clone", "earliest", "latest"]

ACKNOWLEDGE_SECONDS = 2
CALL_SECONDS = 600
CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.keepalive_time_ms", 15_000),  # Notices a frozen server.
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]
_log = logging.getLogger("dbenterprise")


class Error(Exception):
    """`code` is the name of a gRPC status. After OUT_OF_RANGE, clone again."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code


@dataclass
class _Reading:
    request: dict[str, Any]  # What Extract and Follow share.
    make_decoder: Callable[[dict[int, Layout]], Any]
    delivered: Position | None = None  # All before it has been yielded.
    committed: Position | None = None  # The caller has come back from this checkpoint, and the server has not heard.
    has_yielded: bool = False
    lost_at: float | None = None
    acknowledged_at: float = 0


class Client:
    def __init__(
        self,
        server: str = "127.0.0.1:8099",
        *,
        key: str,
        ca: Path | str | None = None,
        certificate: tuple[Path | str, Path | str] | None = None,
        patience: float | None = None,
    ) -> None:
        """`ca` turns TLS on, and `certificate` is a certificate's file and its key's.

        A server that is away is waited for `patience` seconds: by default 10 with `once`, and otherwise for ever.
        """
        if ca is None:
            self._channel = grpc.insecure_channel(server, CHANNEL_OPTIONS)
        else:
            files = [Path(file).read_bytes() for file in (ca, *reversed(certificate or ()))]
            self._channel = grpc.secure_channel(server, grpc.ssl_channel_credentials(*files), CHANNEL_OPTIONS)
        key = key.strip().partition("\n")[0].strip()  # A key's file has two lines while it is rotated.
        if not (key.isascii() and key.isprintable()):
            raise Error("INVALID_ARGUMENT", "a key is printable ASCII")
        self._metadata = [("authorization", f"Bearer {key}")]
        self._patience = patience

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def updates(
        self,
        source: str,
        start: Start = "clone",
        *,
        once: bool = False,
        reader: str = "",
        checkpoint: dict[str, int] | None = None,
    ) -> Iterator[Update | Checkpoint]:
        """Each update once and in order. With `once`, it ends when all that the database had committed is delivered."""
        return self._read(_Reading({"source": source, "reader": reader}, RowDecoder), start, once, checkpoint)

    def tables(
        self,
        source: str,
        start: Start = "clone",
        *,
        once: bool = False,
        reader: str = "",
        checkpoint: dict[str, int] | None = None,
    ) -> Iterator[Table | Checkpoint]:
        """The same as Arrow tables. It needs the `arrow` extra."""
        from dbenterprise.frames import FrameDecoder

        sequence = [0]
        request = {"source": source, "reader": reader, "format": "FORMAT_FRAMES"}
        return self._read(_Reading(request, lambda layouts: FrameDecoder(layouts, sequence)), start, once, checkpoint)

    def _call(self, method: str, request: str, response: str, **fields: Any) -> Any:
        streams = response == "Delivery"
        kind = self._channel.unary_stream if streams else self._channel.unary_unary
        call = kind(
            f"/dbenterprise.v1.Replication/{method}", response_deserializer=protocol.message(response).FromString
        )
        return call(
            protocol.message(request)(**fields).SerializeToString(),
            metadata=self._metadata,
            timeout=None if streams else CALL_SECONDS,
        )

    def _read(self, reading: _Reading, start: Start, once: bool, checkpoint: dict[str, int] | None) -> Iterator[Any]:
        follow: dict[str, Any] = {"checkpoint": checkpoint}
        patience = (10 if once else float("inf")) if self._patience is None else self._patience
        if not isinstance(start, Position) and start not in ("clone", "earliest", "latest"):
            raise Error("INVALID_ARGUMENT", "start is clone, earliest, latest, or Position.parse() of a stored one")
        reading.delivered = start if isinstance(start, Position) else None
        while True:
            try:
                if once and "until" not in follow:
                    follow["until"] = self._call(
                        "Barrier", "SourceRequest", "Position", source=reading.request["source"]
                    ).location
                if start == "clone" and reading.delivered is None:
                    yield from self._stream(reading, "Extract")
                where = (
                    {"position": reading.delivered.to_message()}
                    if reading.delivered
                    else {"origin": f"ORIGIN_{str(start).upper()}"}
                )
                yield from self._stream(reading, "Follow", **follow, **where)
                return self._acknowledge(reading)
            except grpc.RpcError as error:
                # An extract cannot be taken up where it broke off.
                resumable = reading.delivered is not None or not reading.has_yielded
                reading.lost_at = reading.lost_at or time.monotonic()
                if (
                    error.code() != grpc.StatusCode.UNAVAILABLE
                    or not resumable
                    or time.monotonic() - reading.lost_at >= patience
                ):
                    raise Error(error.code().name, error.details()) from None
                _log.warning("%s; trying again", error.details())
                time.sleep(0.5)

    def _stream(self, reading: _Reading, method: str, **fields: Any) -> Generator[Any]:
        layouts: dict[int, Layout] = {}
        decoder = reading.make_decoder(layouts)
        stream = self._call(method, f"{method}Request", "Delivery", **reading.request, **fields)
        try:
            for delivery in stream:
                if delivery.HasField("start"):
                    begun = delivery.start.position
                    position = Position(begun.lineage, begun.filter, Location.from_message(begun.location))
                    reading.delivered = position if method == "Follow" else None
                layouts.update((layout.id, Layout.from_message(layout)) for layout in delivery.layouts)
                *committed, rest = decoder.decode(
                    delivery, [checkpoint.after_updates for checkpoint in delivery.checkpoints]
                )
                reading.has_yielded |= any(committed) or bool(rest)
                for part, checkpoint in zip(committed, delivery.checkpoints, strict=True):
                    yield from part
                    reading.delivered = replace(position, location=Location.from_message(checkpoint.location))
                    yield Checkpoint(reading.delivered)
                    reading.committed = reading.delivered
                yield from rest
                if method == "Follow" and delivery.HasField("location"):
                    reading.delivered = replace(position, location=Location.from_message(delivery.location))
                reading.lost_at = None
                if time.monotonic() - reading.acknowledged_at > ACKNOWLEDGE_SECONDS:
                    self._acknowledge(reading)
        finally:
            stream.cancel()

    def _acknowledge(self, reading: _Reading) -> None:
        if reading.request["reader"] and reading.committed:
            names = {name: reading.request[name] for name in ("source", "reader")}
            self._call(
                "Acknowledge",
                "AcknowledgeRequest",
                "AcknowledgeResponse",
                **names,
                position=reading.committed.to_message(),
            )
            reading.committed, reading.acknowledged_at = None, time.monotonic()
