"""The status page and its JSON API."""

import logging
from collections.abc import Iterable
from contextlib import ExitStack
from http import HTTPStatus
from typing import Self
from urllib.parse import parse_qsl, urlsplit
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec
import numpy as np

from streamkm.errors import UserError
from streamkm.listener import listening
from streamkm.pipeline import Pipeline
from streamkm.records import Outcome
from streamkm.roster import Roster
from streamkm.web import views
from streamkm.web.fleet import Fleet
from streamkm.web.history import Batch, Ring, Trace
from streamkm.web.page import page
from streamkm.web.settings import StatusSettings
from streamkm.web.views import Json

log = logging.getLogger(__name__)

_POINTS = 1500  # of an entity's history
_PAGE = 50  # entities or incidents in one answer
_HISTORY = 2_000_000  # rows, and values, of all entities
_METRIC_NAMES = 200_000
_LOOPBACK = {"localhost", "127.0.0.1", "::1"}


class Status:
    """An observer that only copies rows on the loop's thread. The rest is worked out for each request."""

    def __init__(self, settings: StatusSettings) -> None:
        self.address = settings.listen
        self._chosen = "listen" in settings.model_fields_set
        self._fleet = Fleet(remembered=500)
        self._metrics, self._pruned = Roster(_METRIC_NAMES), 0
        self._latest = Ring(points=_HISTORY, cells=_HISTORY)
        self._troubled = Ring(points=100_000, cells=1_000_000)  # rows of incidents, which outlast the others
        self._page = page()
        self._listener = ExitStack()

    def __enter__(self) -> Self:
        try:
            self.address = self._listener.enter_context(listening(self.address, self._answer))
        except UserError:
            if self._chosen:
                raise
            # A second replica on this host has no reason to fail.
            self.address = self._listener.enter_context(
                listening(self.address._replace(port=0), self._answer)
            )
        log.info("serving the status page", extra={"url": f"http://{self.address}/"})
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.close()

    def attach(self, shard: int, pipeline: Pipeline) -> None:
        self._fleet.attach(shard, pipeline)

    def detach(self, shard: int) -> None:
        self._fleet.detach(shard)

    def observe(self, outcome: Outcome) -> None:
        self._fleet.hear(outcome)
        vectors, scores = outcome.vectors, outcome.scores
        entity = _key(outcome.step.shard, 0) + vectors.entity.codes.astype(np.int64)
        batch = Batch.of(vectors, scores, entity, self._metrics.admit(vectors.metric))
        self._latest.add(batch, np.arange(len(vectors)))
        self._troubled.add(batch, np.flatnonzero(scores.anomalous))
        if self._latest.laps > self._pruned and 2 * len(self._metrics) > _METRIC_NAMES:
            self._prune()

    def _prune(self) -> None:
        """Names come and go with tags such as a container's id: forget those that history has outlived."""
        live, held = self._metrics.live(), np.append(self._latest.metrics(), self._troubled.metrics())
        self._metrics.release(live[~np.isin(live, held)])
        self._pruned = self._latest.laps

    def _answer(self, request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        status, body = self._route(request)
        kind = "text/html; charset=utf-8" if isinstance(body, bytes) else "application/json"
        headers = {"Content-Type": kind, "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
        respond(f"{status.value} {status.phrase}", list(headers.items()))
        return [body if isinstance(body, bytes) else msgspec.json.encode(body)]

    def _route(self, request: WSGIEnvironment) -> tuple[HTTPStatus, Json | bytes]:
        query = dict(parse_qsl(request.get("QUERY_STRING", "")))
        host = urlsplit(f"//{request.get('HTTP_HOST', 'localhost')}").hostname
        if self.address.host in _LOOPBACK and host not in _LOOPBACK:
            # Otherwise any web site could read the API, by pointing its own name at this address.
            return HTTPStatus.FORBIDDEN, {"error": "this page listens on loopback: ask for it as localhost"}
        if request["REQUEST_METHOD"] != "GET":
            return HTTPStatus.METHOD_NOT_ALLOWED, {"error": "this API is read-only"}
        match request["PATH_INFO"]:
            case "/":
                return HTTPStatus.OK, self._page
            case "/api/overview":
                return HTTPStatus.OK, self._overview()
            case "/api/entities" if (offset := query.get("offset", "0")).isdecimal() and len(offset) < 10:
                return HTTPStatus.OK, self._fleet.search(query.get("q", ""), int(offset), _PAGE)
            case "/api/entities":
                return HTTPStatus.BAD_REQUEST, {"error": "offset must be a whole number"}
            case "/api/entity" if entity := self._entity(query.get("name", "")):
                return HTTPStatus.OK, entity
            case "/api/entity":
                return HTTPStatus.NOT_FOUND, {
                    "error": "the shards on this replica hold no entity of that name"
                }
        return HTTPStatus.NOT_FOUND, {"error": "try /, /api/overview, /api/entities?q= or /api/entity?name="}

    def _overview(self) -> Json:
        pipelines = self._fleet.pipelines.copy()
        return {
            "shards": sorted(pipelines),
            "entities": sum(len(pipeline.entities) for pipeline in pipelines.values()),
            "time": max((pipeline.clock.latest for pipeline in pipelines.values()), default=0),
            "incidents": views.incidents(self._fleet.stories(), _PAGE),
        }

    def _entity(self, name: str) -> Json | None:
        if not (place := self._fleet.locate(name)):
            return None
        shard, pipeline, slot = place
        latest, troubled = self._latest.read(_key(shard, slot)), self._troubled.read(_key(shard, slot))
        times = np.unique(latest.points["time"][-_POINTS:])
        if len(latest.points) < _POINTS:  # in a large fleet, only incidents reach further back
            times = np.union1d(times, troubled.points["time"][-_POINTS:])
        times = times[-max(pipeline.clock.rows(slot), 1) :]  # earlier ones are the slot's last holder's
        joined = map(np.concatenate, zip(latest, troubled, strict=True))
        trace = Trace(*(records[np.isin(records["time"], times)] for records in joined))
        return self._fleet.entity(name, trace, self._metrics.names, _PAGE)


def _key(shard: int, slot: int) -> int:
    return shard << 32 | slot
