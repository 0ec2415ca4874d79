"""The input settings that read some messages: their format, their shape and the tag of their entity."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from streamkm.formats.decoder import Schemas
from streamkm.formats.mapped import SAMPLE_NAMES
from streamkm.formats.parsers import parser
from streamkm.formats.points import UNNAMED, RefusalError, text, usual_entity_tags
from streamkm.formats.settings import InputSettings, MappingSettings
from streamkm.formats.values import timestamp

Fields = Mapping[str, object]

_NO_TAG = ("\0",)
_YEAR_2000 = 946684800
_ENTITY_WORDS = re.compile("host|node|server|machine|pod|container|device|sensor|instance|url|source", re.I)
_TIME_WORDS = re.compile(r"time|date|(^|[._])(at|ts)$", re.I)

# The shapes of documents that are not flat vectors, by the paths that give them away.
_SHAPES: list[tuple[tuple[str, ...], dict[str, Any]]] = [
    (("schema.type",), {"metrics": ["payload.*"]}),  # Kafka Connect
    (
        ("metricset.name",),  # Metricbeat
        {
            "partial": True,
            "metrics": [
                f"system.{part}" for part in ("cpu", "load", "memory", "network", "diskio", "filesystem")
            ],
            "tags": ["system.network.name", "system.diskio.name", "system.filesystem.mount_point"],
        },
    ),
    (
        ("gauge.value", "counter.value"),  # Vector
        {
            "name": ["namespace", "name"],
            "tags": ["tags.*"],
            "metrics": ["gauge.*", "counter.*"],
            "counters": ["counter.*"],
            "delta_when": {"kind": "incremental"},
        },
    ),
]


def recognised(settings: InputSettings, payloads: Sequence[bytes], schemas: Schemas | None) -> InputSettings:
    """Fill in the mapping and the entity's tag, where `settings` leaves them open."""
    rows = _fields(settings, payloads, schemas)
    if settings.mapped and settings.mapping == MappingSettings():
        settings = settings.model_copy(update={"mapping": _mapping(rows)})
    if settings.entity_tags:
        return settings
    usual = usual_entity_tags(settings)
    tag = _entity_tag(rows, usual)
    # A collector's samples need name no entity, nor need documents if none of them does.
    nameless = not tag and not any(path in row for row in rows for path in usual)
    fallback = UNNAMED if (nameless if settings.mapped else tag) else None
    update = {"entity_tags": (tag,) if tag else (), "default_entity": settings.default_entity or fallback}
    return settings.model_copy(update=update)


def _fields(settings: InputSettings, payloads: Sequence[bytes], schemas: Schemas | None) -> list[Fields]:
    """Each document's fields by path, or each of a collector's points' tags."""
    everything = InputSettings(
        format=settings.format,
        limits=settings.limits,
        entity_tags=_NO_TAG,
        default_entity="any",
        ignore_tags=(),
        mapping=MappingSettings(timestamp=_NO_TAG, metrics=("*",)),
    )
    read, rows = parser(everything, schemas).rows, []
    for payload in payloads:
        with suppress(RefusalError):
            rows += [row for row in read(payload) if row.series]
    if settings.mapped:
        return [{one.name: value for one, value in zip(row.series, row.values, strict=True)} for row in rows]
    return [dict(row.series[0].tags) for row in rows]


def _common(rows: Sequence[Fields]) -> list[str]:
    """The paths that nearly all rows have: a topic may hold a few strays."""
    paths = dict.fromkeys(path for row in rows for path in row)
    return [path for path in paths if sum(bool(text(row.get(path))) for row in rows) >= 0.95 * len(rows)]


def _mapping(rows: Sequence[Fields]) -> MappingSettings:
    common = _common(rows)
    shapes = (
        shape for marks, shape in _SHAPES if 2 * sum(bool(row.keys() & marks) for row in rows) > len(rows)
    )
    mapping = dict(next(shapes, {}))
    if not mapping and "value" in common and (names := [name for name in SAMPLE_NAMES if name in common]):
        mapping = {"name": names[:1], "metrics": ["value"], "tags": ["tags.*", "labels.*"]}
    if not set(common) & set(MappingSettings().timestamp):
        times = [
            path for path in common if _TIME_WORDS.search(path) and timestamp(rows[0].get(path)) > _YEAR_2000
        ]
        mapping |= {"timestamp": times[:1]} if times else {}
    return MappingSettings.model_validate(mapping)


def _entity_tag(rows: Sequence[Fields], usual: Sequence[str]) -> str | None:
    """The one tag that names every row's entity, if there is one."""
    firsts = {next((tag for tag in usual if text(row.get(tag))), None) for row in rows}
    if firsts - {None}:
        return firsts.pop() if len(firsts) == 1 else None

    def rank(tag: str) -> tuple[bool, int]:
        return bool(_ENTITY_WORDS.search(tag)), len({text(row.get(tag)) for row in rows})

    def names_something(tag: str) -> bool:
        hinted, distinct = rank(tag)
        words = isinstance(rows[0].get(tag), str) and not timestamp(rows[0][tag]) > 0
        reserved = tag in SAMPLE_NAMES or tag.startswith(("schema.", "metrics."))
        return (
            not reserved
            and (words or tag.lower().endswith("id"))
            and (hinted or 1 < distinct <= len(rows) / 2)
        )

    return max(filter(names_something, _common(rows)), key=rank, default=None)
