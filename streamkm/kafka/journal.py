"""What a shard has done since its checkpoint: enough to do it again from the input."""

from collections.abc import Mapping
from typing import Self, TypeVar

import msgspec
import numpy as np
from msgspec import Raw, Struct

from streamkm.records import Feed, Messages, Outcome
from streamkm.snapshot import StateError, pack, unpack

T = TypeVar("T")


class Read(Struct, frozen=True, omit_defaults=True):
    """A feed: the `count` messages of a source from offset `first` up to `next`."""

    source: str
    drained: bool = False
    backfill: bool = False
    first: int = 0
    next: int = 0
    count: int = 0

    @classmethod
    def of(cls, feed: Feed) -> Self:
        if not isinstance(feed.data, Messages) or not len(feed.data):
            return cls(feed.source, feed.drained, feed.backfill)
        first, last = feed.data.position[[0, -1]].tolist()
        return cls(feed.source, feed.drained, feed.backfill, first, last + 1, len(feed.data))


class Entry(Struct, frozen=True):
    """A step, and the alerts that came of it."""

    now: float | None
    reads: list[Read]
    commands: list[Raw]
    alerts: list[Raw]

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        commands = [Raw(command.encode()) for command in outcome.step.commands]
        alerts = [Raw(alert.encode()) for alert in outcome.alerts]
        return cls(outcome.step.now, [Read.of(feed) for feed in outcome.step.feeds], commands, alerts)


class Progress(Struct, frozen=True):
    keyed: bool  # the shard mode
    offsets: dict[str, int] = {}  # the next to read, by source; the control topic is one
    backfill: dict[str, int] = {}  # where each source ended at the first start
    proof: str = ""  # a digest of input settings that have been seen to decode


class Page(Struct, frozen=True):
    """The steps of one transaction, and where they led."""

    entries: list[Entry]
    progress: Progress


class Manifest(Struct, frozen=True):
    """A complete checkpoint: the state after the page of the same number."""

    parts: list[str]


def page_name(number: int) -> str:
    return f"journal/{number}"


def manifest_name(number: int) -> str:
    return f"manifest/{number}"


def encode(value: Page | Manifest) -> bytes:
    return pack({"json": np.frombuffer(msgspec.json.encode(value), np.uint8)})


def decode(stored: Mapping[str, bytes]) -> tuple[Manifest | None, list[Page], int]:
    """Return the checkpoint, the pages from its own on, and the number of the next page."""
    documents = {name: unpack(value) for name, value in stored.items()}

    def numbered(prefix: str, kind: type[T]) -> dict[int, T]:
        return {
            int(name.removeprefix(prefix)): msgspec.json.decode(arrays["json"].tobytes(), type=kind)
            for name, arrays in documents.items()
            if name.startswith(prefix)
        }

    try:
        manifests, pages = numbered("manifest/", Manifest), numbered("journal/", Page)
    except (KeyError, ValueError) as error:
        raise StateError(f"the stored state is damaged: {error}") from error
    numbers = range(max(manifests, default=0), max([*manifests, *pages], default=-1) + 1)
    if missing := [number for number in numbers if number not in pages]:
        raise StateError(f"the stored state is damaged: {page_name(missing[0])} is missing")
    return manifests.get(numbers.start), [pages[number] for number in numbers], numbers.stop
