"""When entities come and go, when incidents open and end, and when nobody wants to hear of them."""

from datetime import time
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field

from streamkm.settings import Duration, Section, Texts, texts

Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DAYS: tuple[Day, ...] = get_args(Day)


class EntitySettings(Section):
    limit: int = Field(
        100_000,
        ge=1,
        description="The most entities in one shard. At the limit, a newcomer replaces one that was seen "
        "only once and over two hours ago; if there is none, its samples are dropped and counted.",
    )
    retire_after: Duration | None = Field(
        86400.0,
        gt=0,
        description="An entity that is silent for this long, while others report, is forgotten and its "
        "incidents are resolved. `null` keeps entities for ever.",
    )


class IncidentSettings(Section):
    quiet_rows: int = Field(
        10, ge=1, le=1_000_000, description="Normal rows in a row that resolve an anomaly."
    )
    quiet_time: Duration = Field(120.0, description="The least time that those rows must span.")
    critical_ratio: float = Field(
        2.0,
        ge=1,
        description="An anomaly is `critical`, not a `warning`, from this multiple of its threshold.",
    )
    silence: bool = Field(True, description="Alert when an entity, or the whole stream, stops reporting.")
    silence_after: Duration = Field(
        60.0, gt=0, description="The shortest silence. It is also at least five of the entity's usual steps."
    )


def _local(start: time) -> time:
    if start.tzinfo:
        raise ValueError("write a local time such as 02:30, and name its zone in `timezone`")
    return start


class MuteWindow(Section):
    entities: Texts = Field(("*",), description="Patterns of entity names, such as `db-*`.")
    days: Annotated[tuple[Day, ...], BeforeValidator(texts)] = Field(
        DAYS, description="The days on which it starts."
    )
    start: Annotated[time, AfterValidator(_local)] = Field(
        description="The local time at which it starts, as 02:30."
    )
    duration: Duration = Field(gt=0, le=7 * 86400, description="How long it lasts.")
    timezone: ZoneInfo = Field(
        ZoneInfo("UTC"), description="The zone of `days` and `start`, as Europe/Paris."
    )
