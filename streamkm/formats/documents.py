"""JSON text to documents, for all the formats that are written in it."""

import codecs
import re
from itertools import accumulate
from typing import Generic, TypeVar

import msgspec

from streamkm.formats.points import RefusalError, too_deep

T = TypeVar("T")

STRING = rb'"(?:[^"\\]++|\\.)*+"?'  # the closing quote is optional so that no search starts over
_STRINGS = re.compile(STRING, re.DOTALL)
_NOT_FINITE = re.compile(b"(%s)|NaN|-?Infinity" % STRING, re.DOTALL)
_ALL_BUT_BRACKETS = bytes(set(range(256)) - set(b"{}[]"))


class Documents(Generic[T]):
    """Reads the one or more documents of a message. Fractions stay text, since they may be names."""

    def __init__(self, schema: object, nesting: int) -> None:
        self._decoder: msgspec.json.Decoder[T] = msgspec.json.Decoder(schema, float_hook=str)
        self._nesting = nesting

    def __call__(self, payload: bytes) -> list[T]:
        if payload.count(b"{") + payload.count(b"[") > self._nesting:
            brackets = _STRINGS.sub(b"", payload).translate(None, _ALL_BUT_BRACKETS)
            if any(depth > self._nesting for depth in accumulate(1 if b in b"{[" else -1 for b in brackets)):
                raise too_deep(self._nesting)
        if b"NaN" in payload or b"Infinity" in payload:  # not JSON, but Python writes them
            payload = _NOT_FINITE.sub(lambda match: match[1] or b"null", payload)
        try:
            return self._decoder.decode_lines(payload.removeprefix(codecs.BOM_UTF8))
        except UnicodeDecodeError:
            raise RefusalError("malformed", "the text is not UTF-8") from None
        except msgspec.DecodeError as error:
            raise RefusalError("malformed", str(error)) from None
