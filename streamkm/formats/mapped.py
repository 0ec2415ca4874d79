"""Documents of any shape, read by dotted path: the `json` format, and the records of `avro`."""

from collections.abc import Iterable, Iterator
from math import isnan

from streamkm.formats.points import Point, RefusalError, long_series, text, usual_entity_tags
from streamkm.formats.settings import InputSettings
from streamkm.formats.values import number
from streamkm.rows import Kind

Leaves = dict[str, object]

SAMPLE_NAMES = ("name", "metric", "metric_name")
"""Beside `value`, one of these shows that a document is a single sample."""


def points(documents: Iterable[object], settings: InputSettings) -> Iterator[Point]:
    for document in documents:
        for record in document if isinstance(document, list) else [document]:
            if not isinstance(record, dict):
                raise RefusalError("malformed", "expected an object, or an array of objects")
            yield _point(record, settings)


def _point(record: dict[str, object], settings: InputSettings) -> Point:
    mapping, leaves = settings.mapping, dict(_leaves(record, "", settings.limits.series_length))
    is_delta = mapping.delta_when and all(text(leaves.get(k)) == v for k, v in mapping.delta_when.items())
    names = _take(leaves, mapping.name)
    times = _take(leaves, mapping.timestamp)
    owners = _take(leaves, settings.entity_tags or usual_entity_tags(settings))
    if not settings.entity_tags:
        first = [path for path, value in owners.items() if text(value)][:1]
        owners = {path: owners[path] for path in (*first, *settings.model_by) if path in owners}
    owners |= _take(leaves, settings.model_by)
    tags = _select(leaves, mapping.tags)
    _take(leaves, tags)
    name = ".".join(filter(None, map(text, names.values())))
    if mapping.name and not name:
        raise RefusalError("no_metrics", f"none of {', '.join(mapping.name)} is present (input.mapping.name)")

    fields = _select(leaves, mapping.metrics or ["metrics.*"])
    if not (fields or mapping.metrics or "metrics" in record):
        fields = _flat(leaves, settings)
    if settings.whole and not fields:
        raise RefusalError("no_metrics", "no field holds a number: `streamkm init` can write input.mapping")
    counters = [field for field in _select(leaves, mapping.counters) if field in fields]
    kinds = dict.fromkeys(counters, Kind.DELTA if is_delta else Kind.COUNTER)
    return Point(name, tags | owners, next(iter(times.values()), None), fields, kinds)


def _flat(leaves: Leaves, settings: InputSettings) -> Leaves:
    """The metrics of a document that has no `metrics` object."""
    if not settings.mapping.name and "value" in leaves and leaves.keys() & SAMPLE_NAMES:
        raise RefusalError("no_metrics", "this is one sample, not a vector: set input.mapping.name")
    fields = {path: value for path, value in leaves.items() if "." not in path}
    return {} if settings.whole and all(isnan(number(value)) for value in fields.values()) else fields


def _leaves(node: dict[str, object], prefix: str, longest: int) -> Iterator[tuple[str, object]]:
    # Sorted, so that where `a.b` is both a key and a path, the same one wins in any order of keys.
    for key in sorted(node):
        if len(prefix) + len(key) > longest:
            raise long_series(longest)
        if isinstance(value := node[key], dict):
            yield from _leaves(value, f"{prefix}{key}.", longest)
        else:
            yield prefix + key, value


def _take(leaves: Leaves, paths: Iterable[str]) -> Leaves:
    """Remove these fields, and return those that were not null."""
    return {path: value for path in paths if (value := leaves.pop(path, None)) is not None}


def _select(leaves: Leaves, patterns: Iterable[str]) -> Leaves:
    """The fields at or below these paths.

    >>> _select({"a.x": 1, "b.y": 2, "c": 3, "cc": 4}, ["a.*", "b", "c"])
    {'x': 1, 'b.y': 2, 'c': 3}
    """
    found: Leaves = {}
    for pattern in patterns:
        if pattern.endswith("*"):
            stem = pattern[:-1]
            found |= {path[len(stem) :]: value for path, value in leaves.items() if path.startswith(stem)}
        else:
            found |= {path: value for path, value in leaves.items() if f"{path}.".startswith(f"{pattern}.")}
    return found
