"""What streamkm says to operators, and what they say to it."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def encode(self) -> bytes:
        return self.model_dump_json(exclude_none=True).encode()


class Cause(_Record):
    metric: str
    value: float
    expected: float
    share: float  # of the score, from 0 to 1


class ModeLabel(_Record):
    id: int
    name: str


def unnamed(mode: int) -> str:
    """What a mode is called until an operator names it."""
    return f"mode-{mode}"


class Alert(_Record):
    version: int = 1
    id: str
    incident: str
    kind: Literal["anomaly", "silence", "new_normal"]
    state: Literal["opened", "updated", "resolved"]
    entity: str  # "*" where a whole stream is silent
    time: datetime
    since: datetime  # when the incident opened
    severity: Literal["info", "warning", "critical"]
    summary: str
    score: float | None = None
    threshold: float | None = None
    distance: float | None = None
    causes: tuple[Cause, ...] = ()
    mode: ModeLabel | None = None
    repeats: str | None = None  # the rejected incident that this one resembles
    backfill: bool = False

    @property
    def ratio(self) -> float:
        """The score as a multiple of its threshold; 1 where there is none."""
        return self.score / self.threshold if self.score and self.threshold else 1.0

    @property
    def whole_stream(self) -> bool:
        return self.kind == "silence" and self.entity == "*"


class Command(_Record):
    id: str = Field(max_length=64)
    action: Literal["list", "name", "accept", "reject", "reset", "mute"]
    target: str = Field(min_length=1, max_length=1024)  # an entity, an incident, or a pattern for mute
    time: float = Field(ge=0, le=1e10)  # when it was given, in epoch seconds
    mode: int | None = Field(None, ge=0, lt=2**31)
    name: str | None = Field(None, min_length=1, max_length=100)
    duration: float | None = Field(None, ge=0, le=366 * 86400)  # of a mute; 0 lifts it


class Mode(_Record):
    """A centroid, as a person reads it."""

    id: int
    name: str
    share: float  # of the model's recent rows
    standing: Literal["learned", "accepted", "rejected"]
    centre: dict[str, float]  # in the user's units
    incident: str | None = None  # the one that it was accepted or rejected from


class Reply(_Record):
    """One shard's answer to a command."""

    command: str
    shard: int
    applied: bool
    known: bool  # whether this shard holds the target
    message: str
    modes: tuple[Mode, ...] = ()
