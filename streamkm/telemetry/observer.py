"""Serves /metrics, /healthz and /readyz."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Self
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, ProcessCollector, make_wsgi_app
from prometheus_client.metrics_core import Metric as Family

from streamkm.listener import listening
from streamkm.pipeline import Pipeline
from streamkm.records import Outcome, Vitals
from streamkm.telemetry import fleet
from streamkm.telemetry.catalogue import FAULTS, Metric
from streamkm.telemetry.settings import TelemetrySettings
from streamkm.telemetry.shard import Shard
from streamkm.telemetry.spotlight import Spotlight
from streamkm.telemetry.tally import Tally

_PATIENCE = 1.0  # seconds that a scrape waits for the step in progress


class Telemetry:
    """An observer that only counts on the loop's thread. Everything else is worked out for each scrape."""

    def __init__(self, settings: TelemetrySettings, vitals: Vitals) -> None:
        self.address = settings.listen
        self._settings = settings
        self._vitals = vitals
        self._started = time.monotonic()
        self._shards: dict[int, Shard] = {}
        self._tally = Tally()
        self._spotlight = Spotlight(settings)
        self._counting = threading.Lock()
        self._listener = ExitStack()
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        self._metrics = make_wsgi_app(registry)

    def __enter__(self) -> Self:
        self.address = self._listener.enter_context(listening(self._settings.listen, self._answer))
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.close()

    def attach(self, shard: int, pipeline: Pipeline) -> None:
        self._shards[shard] = Shard(pipeline)

    def detach(self, shard: int) -> None:
        del self._shards[shard]

    def observe(self, outcome: Outcome) -> None:
        refits, seconds = self._shards[outcome.step.shard].record(outcome)
        self._spotlight.hear(outcome.alerts)
        with self._counting:
            self._tally.add(outcome, refits, seconds)

    def collect(self) -> Iterator[Family]:
        deadline = time.monotonic() + _PATIENCE
        readings = [shard.read(deadline) for shard in self._shards.copy().values()]
        with self._counting:
            totals = list(self._tally.families())
        yield from totals
        yield from fleet.families(readings)
        yield from self._spotlight.families(readings)
        yield from self._daemon()

    def _daemon(self) -> Iterator[Family]:
        vitals = self._vitals
        yield Metric.READY.of(not self._unready())
        yield Metric.STALL_SECONDS.of(self._stall())
        yield Metric.SHARDS.of(len(self._shards))
        yield Metric.CONSUMER_LAG_MESSAGES.by((source.split("/"), lag) for source, lag in vitals.lag.items())
        yield Metric.REBALANCES_TOTAL.of(vitals.rebalances)
        yield Metric.FAULTS_TOTAL.each(dict.fromkeys(FAULTS, 0) | dict(vitals.faults))
        yield Metric.COMMIT_SECONDS.of(vitals.commit_seconds)
        yield Metric.RESTORE_SECONDS.of(vitals.restore_seconds)
        if self._shards and vitals.checkpoint_time:
            yield Metric.CHECKPOINT_TIMESTAMP_SECONDS.of(vitals.checkpoint_time)
            yield Metric.CHECKPOINT_BYTES.of(vitals.checkpoint_bytes)
            yield Metric.CHECKPOINT_SECONDS.of(vitals.checkpoint_seconds)

    def _stall(self) -> float:
        return time.monotonic() - max(self._vitals.beat, self._started)

    def _unhealthy(self) -> str:
        stall = self._stall()
        return (
            f"the loop has made no progress for {stall:.0f} s" if stall > self._settings.stuck_after else ""
        )

    def _unready(self) -> str:
        return self._unhealthy() or self._vitals.unready

    def _answer(self, request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        match request["PATH_INFO"]:
            case "/metrics":
                body: Iterable[bytes] = self._metrics(request, start_response)
                return body
            case "/healthz" | "/readyz" as path:
                trouble = self._unhealthy() if path == "/healthz" else self._unready()
                status, text = ("503 Service Unavailable", trouble) if trouble else ("200 OK", "ok")
            case _:
                status, text = "404 Not Found", "this listener serves /metrics, /healthz and /readyz"
        start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode()]
