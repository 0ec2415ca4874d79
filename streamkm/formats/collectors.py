"""The JSON that Telegraf and prometheus-kafka-adapter write."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from streamkm.formats.points import Point, RefusalError


class TelegrafMetric(msgspec.Struct):
    """One metric or, in the batch form, a list of them."""

    name: str = ""
    tags: dict[str, Any] = {}
    fields: dict[str, Any] | None = None
    timestamp: Any = None
    metrics: list["TelegrafMetric"] | None = None


class PrometheusSample(msgspec.Struct):
    value: Any
    labels: dict[str, Any]
    name: str = ""
    timestamp: Any = None


def telegraf_points(documents: Iterable[TelegrafMetric]) -> Iterator[Point]:
    for document in documents:
        for metric in document.metrics or [document]:
            if not metric.name or metric.fields is None:
                raise RefusalError("malformed", "a Telegraf metric needs `name` and `fields`")
            yield Point(metric.name, metric.tags, metric.timestamp, metric.fields)


def prometheus_points(documents: Iterable[PrometheusSample | list[PrometheusSample]]) -> Iterator[Point]:
    for document in documents:
        for sample in document if isinstance(document, list) else [document]:
            label = sample.labels.pop("__name__", None)
            name = sample.name or label
            if not name or not isinstance(name, str):
                raise RefusalError("malformed", "a Prometheus sample needs `name`")
            yield Point(name, sample.labels, sample.timestamp, {"value": sample.value})
