"""What a client is given."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from dbenterprise import protocol

if TYPE_CHECKING:
    import pyarrow


class Location(NamedTuple):
    afn: int
    absn: int
    update: int
    part: int = 0

    @classmethod
    def from_message(cls, message: Any) -> Location:
        return cls(message.afn, message.absn, message.index, message.part)

    def __str__(self) -> str:
        return ":".join(map(str, self if self.part else self[:3]))


@dataclass(frozen=True)
class Position:
    """Where to go on from. Store `str(position)`."""

    lineage: str
    filter: str
    location: Location

    @classmethod
    def parse(cls, text: str) -> Position:
        lineage, fingerprint, location = text.split("/")
        return cls(lineage, fingerprint, Location(*map(int, location.split(":"))))

    def to_message(self) -> Any:
        location = dict(zip(("afn", "absn", "index", "part"), self.location, strict=True))
        return protocol.message("Position")(lineage=self.lineage, filter=self.filter, location=location)

    def __str__(self) -> str:
        return f"{self.lineage}/{self.filter}/{self.location}"


@dataclass(frozen=True)
class Layout:
    dataset: str
    columns: dict[str, str]  # Their types, by name.
    key: tuple[str, ...]
    awaits_reload: bool

    @classmethod
    def from_message(cls, message: Any) -> Layout:
        columns = {column.name: protocol.type_name(column) for column in message.columns}
        return cls(message.dataset, columns, tuple(message.columns[i].name for i in message.key), message.awaits_reload)


@dataclass(slots=True)
class Update:
    type: str  # extract, create, modify, delete, purge, layout or drop.
    layout: Layout
    location: Location
    commit_time: int  # Microseconds since 1970.
    before: dict[str, Any] | None
    after: dict[str, Any] | None

    @property
    def dataset(self) -> str:
        return self.layout.dataset


@dataclass(frozen=True)
class Table:
    """One data set's updates from one frame, a row for each: `sequence`, `type`, `before` and `after`."""

    layout: Layout
    updates: pyarrow.Table


@dataclass(frozen=True)
class Checkpoint:
    """Commit all that came before, together with this position."""

    position: Position
