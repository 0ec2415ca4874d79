"""What every parser makes of a message, and how that is filed under an entity."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from streamkm.formats.settings import InputSettings
from streamkm.rows import Kind, Series

MOST_TAGS = 128
UNNAMED = "default"
"""The entity of a collector's samples that name no host. Their tags still tell their series apart."""

# Pods that share a model must name their metrics alike, wherever each runs and whichever rollout made it.
_POD_TAGS = {"pod", "pod_name", "kubernetes_pod_name", "k8s.pod.name", "service.instance.id"}
_PLACEMENT_TAGS = (
    *("host", "host.name", "instance", "node", "node_name", "k8s.node.name", "k8s.pod.ip"),
    *("host_ip", "pod_ip", "uid", "container_id", "container.id", *_POD_TAGS),
    *("k8s.container.restart_count", "k8s.replicaset.name", "container.image.tag"),
    *("pod_template_hash", "pod-template-hash", "controller_revision_hash", "controller-revision-hash"),
)


class RefusalError(Exception):
    """A message cannot be used. The detail never quotes it."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Point(NamedTuple):
    """Values that share their tags and time. Nothing in it has been read as a number yet."""

    name: str
    tags: Mapping[str, object]
    time: object  # None where the message gives none
    fields: Mapping[str, object]
    kinds: Mapping[str, Kind] = {}  # by field
    per: Mapping[str, str] = {}  # by field: the field that divides it


class Row(NamedTuple):
    """A point with its owner and series named, in an order that does not depend on the message's."""

    entity: str  # empty if the point names none
    model: str  # empty if the entity has its own
    time: object
    series: list[Series]
    values: list[object]


def text(value: object) -> str:
    """Read a tag or a name. Null, arrays and objects count as absent, which is empty."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value) if isinstance(value, (int, float)) else ""


def usual_entity_tags(settings: InputSettings) -> tuple[str, ...]:
    """The tags of which the first present names the entity, if the settings list none."""
    if settings.mapped:
        return ("entity", "host", "host.name", "hostname", "instance")
    if settings.format.startswith("otlp"):
        replicas, others = ("k8s.pod.name", "service.instance.id"), ("host", "instance", "service.name")
        return (*replicas, "host.name", *others) if settings.model_by else ("host.name", *replicas, *others)
    return ("instance", "host") if settings.format == "prometheus-json" else ("host", "host.name", "instance")


class Filing:
    """Turns the points of a message into rows, within the limits."""

    def __init__(self, settings: InputSettings, parse: Callable[[bytes], Iterable[Point]]) -> None:
        self._settings, self._parse = settings, parse
        self._usual = usual_entity_tags(settings)
        self._ignored = re.compile("|".join(map(fnmatch.translate, settings.ignore_tags)) or "(?!)").match
        lenient = not (settings.mapped or settings.entity_tags)
        self._fallback = settings.default_entity or (UNNAMED if lenient else "")

    def rows(self, payload: bytes) -> list[Row]:
        if len(payload) > (largest := self._settings.limits.message_bytes):
            raise RefusalError("too_large", f"more than {largest} bytes (input.limits.message_bytes)")
        rows, most = [], self._settings.limits.values
        room = most
        for point in self._parse(payload):
            room -= len(point.fields) or 1
            if room < 0:
                raise too_many(most)
            rows.append(self._row(point))
        if not rows:
            raise RefusalError("no_metrics", "the message holds no samples")
        if not any(row.entity for row in rows):
            wanted = ", ".join(self._settings.entity_tags or self._usual)
            raise RefusalError("no_entity", f"none of {wanted} is present: set input.entity_tags")
        return rows

    def _row(self, point: Point) -> Row:
        settings, limits = self._settings, self._settings.limits
        if len(point.tags) > MOST_TAGS:
            raise RefusalError("too_large", f"a sample has more than {MOST_TAGS} tags")
        tags = {key: word for key, value in point.tags.items() if (word := text(value))}
        naming = settings.entity_tags or [key for key in self._usual if key in tags][:1]
        entity = "/".join(tags[key] for key in naming if key in tags)
        model = ",".join(f"{key}={tags[key]}" for key in settings.model_by if key in tags)
        if max(len(entity), len(model)) > limits.name_length:
            detail = f"a name has more than {limits.name_length} characters (input.limits.name_length)"
            raise RefusalError("long_name", detail)

        placement = _PLACEMENT_TAGS if model and _POD_TAGS.intersection(naming) else ()
        for key in (*naming, *settings.model_by, *placement):
            tags.pop(key, None)
        rest = tuple(sorted(tag for tag in tags.items() if not self._ignored(tag[0])))
        length = len(point.name) + max(map(len, point.fields), default=0) + sum(len(k + v) for k, v in rest)
        if length > limits.series_length:
            raise long_series(limits.series_length)

        fields = sorted(point.fields)
        series = [_series(point, field, rest) for field in fields]
        return Row(entity or self._fallback, model, point.time, series, [point.fields[f] for f in fields])


def long_series(limit: int) -> RefusalError:
    detail = f"a metric's name and tags have more than {limit} characters (input.limits.series_length)"
    return RefusalError("long_name", detail)


def too_many(limit: int) -> RefusalError:
    return RefusalError("too_large", f"more than {limit} values (input.limits.values)")


def too_deep(limit: int) -> RefusalError:
    return RefusalError("too_deep", f"nested more than {limit} deep (input.limits.nesting)")


def _series(point: Point, field: str, tags: tuple[tuple[str, str], ...]) -> Series:
    name = field if not point.name else point.name if field == "value" else f"{point.name}.{field}"
    per = f"{point.name}.{point.per[field]}" if field in point.per else ""
    return Series(name, tags, point.kinds.get(field, Kind.UNTYPED), per)
