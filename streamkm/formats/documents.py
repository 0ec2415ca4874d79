"""JSON text to documents, for all the formats that are written in it."""

import codecs
import re
from collections.abc import Collection, Iterator
from typing import Any

import msgspec
import numpy as np

from streamkm.formats.holes import Hole, Piece, Place, Token
from streamkm.formats.points import RefusalError, too_deep

_STRING = rb'"(?:[^"\\]++|\\.)*+"?'  # the closing quote is optional so that no search starts over
_STRINGS = re.compile(_STRING, re.DOTALL)
_NOT_FINITE = re.compile(b"(%s)|NaN|-?Infinity" % _STRING, re.DOTALL)
_SCALAR = re.compile(
    rb"(?:(%s)\s*+:\s*+)?+(%s|-?[0-9][-+.0-9eE]*+|null|NaN|-?Infinity|)" % (_STRING, _STRING)
)
_DEPTH_CHANGES = bytes.maketrans(b"{[]}", b"\x01\x01\xff\xff")
_ALL_BUT_BRACKETS = bytes(set(range(256)) - set(b"{}[]"))


class Documents:
    """Reads the one or more documents of a message. Fractions stay text, since they may be names."""

    def __init__(self, schema: object, nesting: int) -> None:
        self._decoder = msgspec.json.Decoder(schema, float_hook=str)
        self._nesting = nesting

    def __call__(self, payload: bytes) -> list[Any]:
        if payload.count(b"{") + payload.count(b"[") > self._nesting:
            steps = _STRINGS.sub(b"", payload).translate(_DEPTH_CHANGES, _ALL_BUT_BRACKETS)
            if np.frombuffer(steps, np.int8).cumsum().max(initial=0) > self._nesting:
                raise too_deep(self._nesting)
        if b"NaN" in payload or b"Infinity" in payload:  # not JSON, but Python writes them
            payload = _NOT_FINITE.sub(lambda match: match[1] or b"null", payload)
        try:
            return self._decoder.decode_lines(payload.removeprefix(codecs.BOM_UTF8))
        except UnicodeDecodeError:
            raise RefusalError("malformed", "the text is not UTF-8") from None
        except msgspec.DecodeError as error:
            raise RefusalError("malformed", str(error)) from None


def pieces(payload: bytes, batch_key: str = "") -> Iterator[Piece]:
    """Split a batch: an array, alone or as the one member of an object. Anything else is one piece."""
    opening = rb'\{\s*"%s"\s*:\s*' % batch_key.encode() if batch_key else b""
    frame = re.fullmatch(
        rb"(\s*%s\[\s*+)(.*\S)(\s*+\]\s*+%s\s*+)" % (opening, b"}" if opening else b""), payload, re.S
    )
    try:
        items = msgspec.json.decode(b"[%s]" % frame[2], type=list[msgspec.Raw]) if frame else []
    except msgspec.DecodeError:
        items = []
    if not (frame and items):
        yield Piece(payload)
        return
    head, body, tail = frame.groups()
    yield Piece(head, Place.START, Place.ITEM, punctuation=True)
    yield Piece(tail, Place.GAP, Place.END, punctuation=True)
    at = 0
    for item in map(bytes, items):
        if (start := body.index(item, at)) > at:
            yield Piece(body[at:start], Place.GAP, Place.ITEM, punctuation=True)
        yield Piece(item, Place.ITEM, Place.GAP, head, tail)
        at = start + len(item)


def holes(payload: bytes, steering: Collection[str] = ()) -> Iterator[Hole]:
    """The numbers and plain strings, but for those under keys that steer the parser."""
    for scalar in _SCALAR.finditer(payload):
        key, value, (start, end) = scalar[1] or b"", scalar[2], scalar.span(2)
        if (
            not value
            or b"\\" in key + value
            or key[1:-1].decode(errors="replace").rpartition(".")[2] in steering
        ):
            continue
        if not value.startswith(b'"'):
            yield Hole(start, end, Token.SCALAR)
        elif len(value) > 2:
            yield Hole(start + 1, end - 1, Token.QUOTED)
