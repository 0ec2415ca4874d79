"""The general path of each format."""

from collections.abc import Callable, Iterator
from typing import Any

from streamkm.formats import collectors, influx, mapped, otlp
from streamkm.formats.avro import Avro, Schemas
from streamkm.formats.documents import Documents
from streamkm.formats.points import Point
from streamkm.formats.settings import InputSettings


def parser(settings: InputSettings, schemas: Schemas | None) -> Callable[[bytes], Iterator[Point]]:
    nesting = settings.limits.nesting
    match settings.format:
        case "json":
            documents = Documents[object](Any, nesting)
            return lambda payload: mapped.points(documents(payload), settings)
        case "influx":
            return influx.points
        case "telegraf-json":
            metrics = Documents[collectors.TelegrafMetric](collectors.TelegrafMetric, nesting)
            return lambda payload: collectors.telegraf_points(metrics(payload))
        case "prometheus-json":
            sample = collectors.PrometheusSample
            samples = Documents[collectors.PrometheusSample](sample | list[sample], nesting)
            return lambda payload: collectors.prometheus_points(samples(payload))
        case "otlp":
            return lambda payload: otlp.points(otlp.exports(payload))
        case "otlp-json":
            exports = Documents[otlp.Export](otlp.Export, nesting)
            return lambda payload: otlp.points(exports(payload))
        case "avro":
            avro = Avro(schemas, settings.limits)
            return lambda payload: mapped.points(avro.records(payload), settings)
