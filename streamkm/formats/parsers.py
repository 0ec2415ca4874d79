"""What each format is made of."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from streamkm.formats import collectors, documents, influx, mapped, otlp
from streamkm.formats.avro import Avro, Schemas
from streamkm.formats.holes import Hole, Piece, Syntax
from streamkm.formats.points import Filing, Point, Row
from streamkm.formats.settings import InputSettings


class Parser(NamedTuple):
    """`rows` is the general path. The rest serves the compiled one, and sees only messages that decode."""

    rows: Callable[[bytes], list[Row]]
    pieces: Callable[[bytes], Iterable[Piece]]
    holes: Callable[[bytes], Iterable[Hole]]
    syntax: Syntax = Syntax.BINARY


def parser(settings: InputSettings, schemas: Schemas | None) -> Parser:
    def rows(points: Callable[[bytes], Iterable[Point]]) -> Callable[[bytes], list[Row]]:
        return Filing(settings, points).rows

    def json(schema: object, points: Any, batch_key: str = "", steering: Iterable[str] = ()) -> Parser:
        read = documents.Documents(schema, settings.limits.nesting)
        pieces = partial(documents.pieces, batch_key=batch_key)
        return Parser(
            rows(lambda payload: points(read(payload))),
            pieces,
            partial(documents.holes, steering=set(steering)),
            Syntax.JSON,
        )

    by_path = partial(mapped.points, settings=settings)
    steering = {path.rpartition(".")[2] for path in settings.mapping.delta_when}
    match settings.format:
        case "json":
            return json(Any, by_path, steering=steering)
        case "telegraf-json":
            return json(collectors.TelegrafMetric, collectors.telegraf_points, "metrics")
        case "prometheus-json":
            sample = collectors.PrometheusSample
            return json(sample | list[collectors.PrometheusSample], collectors.prometheus_points)
        case "otlp-json":
            return json(otlp.Export, otlp.points, "resourceMetrics", otlp.STEERING)
        case "influx":
            return Parser(rows(influx.points), influx.pieces, influx.holes, Syntax.LINES)
        case "otlp":
            return Parser(rows(otlp.protobuf_points), otlp.pieces, otlp.holes)
        case "avro":
            avro = Avro(schemas, settings.limits)
            holes = partial(avro.holes, steering=steering)
            return Parser(
                rows(lambda payload: by_path(avro.records(payload))), lambda payload: [Piece(payload)], holes
            )
