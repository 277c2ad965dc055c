"""A table's columns and checksums, derived from the struct of its rows."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

import msgspec

from spamd.store.lesson import Lesson
from spamd.store.listing import Listing

_MODULUS = 1 << 62
# Text is stored as UTF-8 bytes, so that the database's own encoding does not matter.
_SQL_TYPES = {int: "BIGINT", float: "DOUBLE PRECISION", bytes: "BYTEA"}
_encode = msgspec.msgpack.Encoder().encode
Row = TypeVar("Row", bound=msgspec.Struct)


def checksum(row: object) -> int:
    return int.from_bytes(hashlib.blake2s(_encode(row), digest_size=8).digest()) % _MODULUS


def stamp(checksums: Iterable[int]) -> int:
    """A table's stamp is the sum of its rows' checksums, so equal stamps mean equal tables."""
    return sum(checksums) % _MODULUS


class Table(Generic[Row]):
    """The struct's first field is the id. The others are int, float, bytes or text."""

    def __init__(self, contents: str, row_type: type[Row]) -> None:
        self.contents, self.name, self._row_type = contents, f"spamd_{contents}", row_type
        self._fields = msgspec.structs.fields(row_type)
        self._texts = [i for i, field in enumerate(self._fields) if field.type not in _SQL_TYPES]
        self.columns = ", ".join([*row_type.__struct_fields__, "checksum"])
        self.insert = f"INSERT INTO {self.name} ({self.columns}) VALUES ({'?, ' * len(self._fields)}?)"

    def definition(self, id_type: str) -> str:
        columns = "".join(f"{x.name} {_SQL_TYPES.get(x.type, 'BYTEA')} NOT NULL, " for x in self._fields[1:])
        return f"CREATE TABLE {self.name} (id {id_type} PRIMARY KEY, {columns}checksum BIGINT NOT NULL)"

    def pack(self, row: Row) -> list[Any]:
        values: list[Any] = [*msgspec.structs.astuple(row), checksum(row)]
        for i in self._texts:
            values[i] = values[i].encode()
        return values

    def unpack(self, stored: Sequence[Any]) -> Row | None:
        """None if the row is damaged."""
        *values, expected = stored
        try:
            for i in self._texts:
                values[i] = values[i].decode()
        except (AttributeError, UnicodeDecodeError):
            return None
        row = self._row_type(*values)
        return row if checksum(row) == expected else None


LESSONS = Table("lessons", Lesson)
LISTINGS = Table("listings", Listing)
TABLES: tuple[Table[Any], ...] = (LESSONS, LISTINGS)
