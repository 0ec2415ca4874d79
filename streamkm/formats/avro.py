"""Avro records behind a Schema Registry's header."""

import io
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple
from uuid import UUID

import fastavro
import msgspec

from streamkm.formats.holes import Hole, Token, varint
from streamkm.formats.points import RefusalError, too_deep, too_many
from streamkm.formats.settings import LimitSettings

Schemas = Callable[[int | UUID], Sequence[str]]
"""Gives the text of a schema, after those that it refers to. Raises `RefusalError` or `UnavailableError`."""

_WIDTHS = {"null": 0, "boolean": 1, "float": 4, "double": 8}
_TOKENS = {"float": Token.FLOAT, "double": Token.DOUBLE, "int": Token.ZIGZAG, "long": Token.ZIGZAG}


class _Schema(NamedTuple):
    root: Any
    named: dict[str, Any]


class Avro:
    def __init__(self, schemas: Schemas | None, limits: LimitSettings) -> None:
        self._schemas = schemas
        self._limits = limits
        self._schema = lru_cache(maxsize=1024)(self._load)

    def records(self, payload: bytes) -> list[object]:
        # fastavro believes any count or depth that the bytes claim, so they are walked first.
        self._walk(payload)
        id, start = header(payload)
        try:
            return [fastavro.schemaless_reader(io.BytesIO(payload[start:]), self._schema(id).root)]
        except (ValueError, ArithmeticError, EOFError):
            raise _mismatch(id) from None

    def holes(self, payload: bytes, steering: Collection[str]) -> Iterator[Hole]:
        """The numbers and strings, but for those of fields that steer the parser."""
        return (hole for field, hole in self._walk(payload) if field.rpartition(".")[2] not in steering)

    def _walk(self, payload: bytes) -> list[tuple[str, Hole]]:
        id, start = header(payload)
        schema = self._schema(id)
        walk = _Walk(payload, start, schema.named, self._limits)
        try:
            walk.visit(schema.root, "", 0)
        except (ValueError, LookupError, TypeError):
            raise _mismatch(id) from None
        if walk.at != len(payload):
            raise _mismatch(id)
        return walk.holes

    def _load(self, id: int | UUID) -> _Schema:
        if self._schemas is None:
            raise RefusalError("unknown_schema", "avro needs a Schema Registry: set input.registry.url")
        named: dict[str, Any] = {}
        texts = self._schemas(id)
        try:
            parsed = [fastavro.parse_schema(_plain(msgspec.json.decode(text)), named) for text in texts]
        except Exception:  # fastavro meets a faulty schema with errors of many types
            raise RefusalError("unknown_schema", f"schema {id} is not valid Avro") from None
        return _Schema(parsed[-1], named)


def header(payload: bytes) -> tuple[int | UUID, int]:
    """The schema's id, and where the record starts."""
    if payload.startswith(b"\0") and len(payload) >= 5:
        return int.from_bytes(payload[1:5]), 5
    if payload.startswith(b"\1") and len(payload) >= 17:
        return UUID(bytes=payload[1:17]), 17
    raise RefusalError("malformed", "the message does not start with a Schema Registry header")


def _plain(schema: Any) -> Any:
    """Drop logical types but for decimals: a time's size tells its unit, and names stay text."""
    if isinstance(schema, list):
        return [_plain(item) for item in schema]
    if isinstance(schema, dict):
        return {k: _plain(v) for k, v in schema.items() if k != "logicalType" or v == "decimal"}
    return schema


def _mismatch(id: int | UUID) -> RefusalError:
    return RefusalError("malformed", f"the record does not fit schema {id}")


class _Walk:
    """One pass over a record's bytes."""

    def __init__(self, data: bytes, at: int, named: dict[str, Any], limits: LimitSettings) -> None:
        self.at = at
        self.holes: list[tuple[str, Hole]] = []
        self._data, self._named, self._limits = data, named, limits
        self._room = 4 * limits.values  # a value may come with a name, a time and a record around them

    def visit(self, schema: Any, field: str, depth: int) -> None:
        self._room -= 1
        if self._room < 0:
            raise too_many(self._limits.values)
        if depth > self._limits.nesting:
            raise too_deep(self._limits.nesting)
        if isinstance(schema, list):
            start, union, schema = self.at, schema, schema[self._count()]
            others = [member for member in union if member != "null"]
            if len(union) == 2 and len(others) == 1 and others[0] in tuple(_TOKENS):
                self._pass(schema)
                self.holes.append((field, Hole(start, self.at, _TOKENS[others[0]], 2 * union.index("null"))))
                return
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})

        match kind := schema["type"]:
            case "record" | "error":
                for member in schema["fields"]:
                    self.visit(member["type"], member["name"], depth + 1)
            case "array":
                for _ in self._items():
                    self.visit(schema["items"], field, depth + 1)
            case "map":
                for _ in self._items():
                    key = self._skip(self._count())
                    self.visit(schema["values"], self._data[key : self.at].decode(), depth + 1)
            case "string":
                self.holes.append((field, Hole(self._skip(self._count()), self.at, Token.SIZED)))
            case "bytes" | "fixed":
                size = schema["size"] if kind == "fixed" else self._count()
                if "logicalType" in schema and size > 64:
                    raise ValueError("a decimal is too long")
                self._skip(size)
            case "enum":
                schema["symbols"][self._count()]
            case _:
                start = self._pass(kind)
                if kind in _TOKENS:
                    self.holes.append((field, Hole(start, self.at, _TOKENS[kind])))

    def _pass(self, primitive: str) -> int:
        """Pass over a value; return where it starts."""
        start = self._skip(_WIDTHS.get(primitive, 0))
        if primitive not in _WIDTHS:
            self._long()
        return start

    def _items(self) -> Iterator[int]:
        while count := self._long():
            if count < 0:
                self._long()  # the block's size in bytes
            yield from range(abs(count))

    def _long(self) -> int:
        value, self.at = varint(self._data, self.at)
        return (value >> 1) ^ -(value & 1)

    def _count(self) -> int:
        if (count := self._long()) < 0:
            raise ValueError("a count is negative")
        return count

    def _skip(self, size: int) -> int:
        """Pass over `size` bytes; return where they start."""
        self.at += size
        return self.at - size
