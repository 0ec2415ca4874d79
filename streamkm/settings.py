"""The base class and value types of every stage's settings."""

import re
from typing import Annotated, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"(\d+(?:\.\d+)?)(ms|[smhdw])"


class Section(BaseModel):
    """One section of the config file: frozen, and strict about unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", hide_input_in_errors=True, coerce_numbers_to_str=True, defer_build=True
    )


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def seconds(duration: str) -> float:
    """Read a duration; a bare number is in seconds.

    >>> seconds("1h30m"), seconds("45")
    (5400.0, 45.0)
    """
    if re.fullmatch(r"\d+(\.\d+)?", duration):
        return float(duration)
    if not re.fullmatch(f"({_PART})+", duration):
        raise ValueError(f"{duration!r} is not a duration: write one such as 500ms, 30s, 5m, 1h30m or 7d")
    return sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, duration))


def _duration(value: object) -> object:
    return seconds(value) if isinstance(value, str) else value


def _address(value: object) -> object:
    if isinstance(value, tuple | list):
        return value
    host, _, port = str(value).rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{value!r} is not HOST:PORT: write one such as 127.0.0.1:9464")
    return Address(host.strip("[]"), int(port))


def texts(value: object) -> object:
    return [text.strip() for text in value.split(",")] if isinstance(value, str) else value


Duration = Annotated[float, BeforeValidator(_duration), Field(ge=0, allow_inf_nan=False)]
"""Seconds, written as a number or with units."""

Listen = Annotated[Address, BeforeValidator(_address)]

Texts = Annotated[tuple[str, ...], BeforeValidator(texts)]
"""A list, or one string with commas between its items."""
