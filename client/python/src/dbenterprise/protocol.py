"""The messages of proto/, in a pool of their own so that they cannot clash with a program's generated ones."""

import functools
from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

UPDATE_TYPES = ("", "extract", "create", "modify", "delete", "purge", "layout", "drop")

_pool = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString(
    (resources.files(__package__) / "protocol.pb").read_bytes()
).file:
    _pool.Add(_file)


@functools.cache
def message(name: str) -> Any:
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"dbenterprise.v1.{name}"))


def type_name(column: Any) -> str:
    return (
        str(_pool.FindEnumTypeByName("dbenterprise.v1.ColumnType").values_by_number[column.type].name)
        .removeprefix("COLUMN_TYPE_")
        .lower()
    )
