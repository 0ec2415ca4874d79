"""Which series count, what they mean, and how they are joined."""

from typing import Annotated, Literal

from pydantic import Field

from streamkm.settings import Duration, Section, Texts

MOST_SERIES = 100_000


class Aggregation(Section):
    over: Texts = Field(min_length=1, description="The tags to drop, such as `cpu` or `interface`.")
    using: Literal["sum", "mean", "min", "max"] = Field(
        default="sum", description="How series that differ only in those tags are combined."
    )
    metrics: Texts = Field(default=("*",), description="Patterns of the metrics that this applies to.")


class AssembleSettings(Section):
    include: Texts = Field(
        default=(),
        description="Patterns of the metrics to watch. Without any: all but a collector's clocks, "
        "identifiers and histogram buckets.",
    )
    exclude: Texts = Field(default=(), description="Patterns of metrics to leave out, even if included.")
    counters: Texts = Field(
        default=(), description="Patterns of further running totals, which are watched as rates a second."
    )
    gauges: Texts = Field(
        default=(), description="Patterns of metrics to take as they are, whatever their name or type says."
    )
    aggregate: tuple[Aggregation, ...] = Field(
        default=(), description="Rules that combine series over a tag. The first that fits a series applies."
    )
    interval: Annotated[Duration, Field(gt=0)] | None = Field(
        default=None, description="The width of a bucket. If unset, it is learned for each entity."
    )
    wait: Duration | None = Field(
        default=None,
        description="How long a bucket waits for stragglers. If unset, 30s; a backlog with a slow "
        "interval gets one and a half buckets.",
    )
    carry: Duration = Field(
        default=300.0, description="The longest that a slower metric's value stands in for a new one."
    )
    max_series: int = Field(
        default=4000, ge=1, le=MOST_SERIES, description="The most series of one entity, before aggregation."
    )
