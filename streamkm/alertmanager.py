"""Keeps Alertmanager in step with the open incidents."""

import base64
import json
import logging
import ssl
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Self
from urllib.parse import quote, unquote, urlsplit

import numpy as np

from streamkm.alerts import Alert
from streamkm.incidents.wording import deviation, number
from streamkm.pipeline import Pipeline
from streamkm.records import Outcome, Vitals
from streamkm.telemetry.settings import AlertmanagerSettings

_log = logging.getLogger(__name__)

_SEVERITIES = ("info", "warning", "critical")
_CURRENT = 300.0  # rows within this many seconds of the wall clock show that a shard has no backlog
_SETTLE = 10.0  # on other rows, how long an incident must stay open: its end may be on its way to the topic
_GAIN = 60.0  # rows that gain this much on the wall clock are a producer's backlog, and restart that wait
_TIMEOUT = 5.0
_BATCH = 500


@dataclass(slots=True)
class _Firing:
    """One alert of Alertmanager's. Its times are on the wall clock, which is what Alertmanager goes by."""

    shard: int
    labels: dict[str, str]  # its identity, so they never change
    event: Alert
    seen: float  # when it was noted, or when the rows last gained on the clock
    inherited: bool  # the shard's previous owner may have posted it
    delay: float = np.inf  # how old the rows were at `seen`
    ended: float | None = None
    version: int = 0


class Alertmanager:
    """An observer with a thread for each replica, so that a slow one holds up nothing else."""

    def __init__(self, settings: AlertmanagerSettings, vitals: Vitals) -> None:
        self._settings = settings
        self._vitals = vitals
        self._lifetime = 4 * settings.resend_interval
        self._lock = threading.Lock()
        self._held: dict[tuple[str, str], _Firing] = {}  # by incident and severity; perhaps long over
        self._posted: dict[tuple[str, str], _Firing] = {}
        self._version = 0  # counts the changes to those that are posted
        self._closing = threading.Event()
        replicas = [Replica(str(url.get_secret_value()), settings) for url in settings.urls]
        self._threads = [
            threading.Thread(target=self._serve, args=(replica,), name="alertmanager", daemon=True)
            for replica in replicas
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        deadline = time.monotonic() + 2
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def attach(self, shard: int, pipeline: Pipeline) -> None:
        if self._threads:
            with self._lock:
                self._note(shard, pipeline.open_alerts(), inherited=True)

    def detach(self, shard: int) -> None:
        """Leave the shard's open incidents firing, for its next owner to renew."""
        with self._lock:
            self._held = {key: firing for key, firing in self._held.items() if firing.shard != shard}
            self._posted = {
                key: firing for key, firing in self._posted.items() if firing.shard != shard or firing.ended
            }

    def observe(self, outcome: Outcome) -> None:
        if self._threads:
            with self._lock:
                self._note(outcome.step.shard, outcome.alerts, inherited=False)
                if self._held:
                    self._release(outcome)

    def _note(self, shard: int, events: Iterable[Alert], inherited: bool) -> None:
        now = time.time()
        for event in events:
            for severity in self._settings.severities:
                key = event.incident, severity
                firing = self._posted.get(key) or self._held.get(key)
                if firing:
                    firing.event = event
                    if event.state == "resolved":
                        firing.ended = now
                    if key in self._posted or (firing.ended and firing.inherited):
                        self._publish(key, firing)
                    elif firing.ended:
                        del self._held[key]
                elif (
                    event.state != "resolved" and event.severity in _SEVERITIES[_SEVERITIES.index(severity) :]
                ):
                    self._held[key] = _Firing(shard, self._labels(event, severity), event, now, inherited)

    def _release(self, outcome: Outcome) -> None:
        """Publish the shard's held incidents, if it has read far enough to know that they are still open."""
        now, times = time.time(), outcome.vectors.time
        delay = now - float(np.median(times)) if len(times) else np.inf
        drained = outcome.step.drained
        for key, firing in list(self._held.items()):
            if firing.shard != outcome.step.shard:
                continue
            if delay < firing.delay - _GAIN:
                firing.seen, firing.delay = now, delay
            recent = abs(firing.event.time.timestamp() - now) < _CURRENT
            if abs(delay) < _CURRENT or (drained and (recent or now - firing.seen >= _SETTLE)):
                self._publish(key, firing)

    def _publish(self, key: tuple[str, str], firing: _Firing) -> None:
        self._held.pop(key, None)
        self._posted[key] = firing
        self._version += 1
        firing.version = self._version

    def _serve(self, replica: "Replica") -> None:
        """Post what has changed as it changes, and everything at each interval and after a failure."""
        sent, resend, closing = 0, 0.0, False
        while not closing:
            closing = self._closing.wait(0.25)
            if closing or time.monotonic() >= resend:
                sent, resend = 0, time.monotonic() + self._settings.resend_interval
            version, due = self._changed(sent)
            try:
                for first in range(0, len(due), _BATCH):
                    replica.post([self._body(firing) for firing in due[first : first + _BATCH]])
                sent = version
            except (OSError, HTTPException, UnicodeError) as error:
                self._vitals.faults["alertmanager"] += 1
                _log.warning(
                    "cannot post to Alertmanager", extra={"replica": replica.name, "error": str(error)}
                )
                sent = 0
                self._closing.wait(min(_TIMEOUT, self._settings.resend_interval))

    def _changed(self, version: int) -> tuple[int, list[_Firing]]:
        """Give the present version, and the alerts that have changed since an earlier one."""
        with self._lock:
            if version == self._version:
                return version, []
            expired = time.time() - self._lifetime  # Alertmanager has let these go by itself
            self._posted = {
                key: firing
                for key, firing in self._posted.items()
                if not firing.ended or firing.ended > expired
            }
            return self._version, [firing for firing in self._posted.values() if firing.version > version]

    def _labels(self, event: Alert, severity: str) -> dict[str, str]:
        name = "StreamkmSilence" if event.kind == "silence" else "StreamkmAnomaly"
        own = {"alertname": name, "entity": event.entity, "incident": event.incident, "severity": severity}
        return self._settings.labels | own

    def _body(self, firing: _Firing) -> dict[str, object]:
        event, page = firing.event, self._settings.status_url
        end = firing.ended or time.time() + self._lifetime
        return {
            "labels": firing.labels,
            "annotations": _annotations(event),
            "startsAt": _rfc3339(min(event.since.timestamp(), firing.seen, end)),
            "endsAt": _rfc3339(end),
            "generatorURL": f"{page}#entity={quote(event.entity, safe='')}" if page else "",
        }


class Replica:
    """One Alertmanager. Redirects are not followed: they could drop the body, or pass on a secret."""

    def __init__(self, url: str, settings: AlertmanagerSettings) -> None:
        self._url = urlsplit(url)
        self._settings = settings
        self.name = self._url.netloc.rpartition("@")[2]

    def post(self, alerts: Sequence[object]) -> None:
        path = self._url.path.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts"
        headers = {"Content-Type": b"application/json", **self._credentials()}
        with closing(self._connect()) as connection:
            connection.request("POST", f"{path}?{self._url.query}".rstrip("?"), json.dumps(alerts), headers)
            status = connection.getresponse().status
        if status // 100 != 2:
            raise HTTPException(f"it answered with status {status}")

    def _connect(self) -> HTTPConnection:
        if self._url.scheme == "http":
            return HTTPConnection(self.name, timeout=_TIMEOUT)
        context = ssl.create_default_context(cafile=self._settings.ca_file)
        return HTTPSConnection(self.name, timeout=_TIMEOUT, context=context)

    def _credentials(self) -> dict[str, bytes]:
        if self._url.username:
            pair = unquote(f"{self._url.username}:{self._url.password or ''}")
            return {"Authorization": b"Basic " + base64.b64encode(pair.encode())}
        if self._settings.token_file:
            return {"Authorization": b"Bearer " + b"".join(self._settings.token_file.read_bytes().split())}
        return {}


def _annotations(event: Alert) -> dict[str, str]:
    annotations = {
        "summary": event.summary,
        "description": "\n".join(map(deviation, event.causes)),
        "current_severity": event.severity,
        "score": number(event.score) if event.score else "",
        "threshold": number(event.threshold) if event.threshold else "",
        "mode": event.mode.name if event.mode else "",
        "repeats": event.repeats,
    }
    return {name: text for name, text in annotations.items() if text}


def _rfc3339(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()
