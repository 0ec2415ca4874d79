"""The open incidents, and the identity of their events."""

from collections.abc import Iterable
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Any

import numpy as np

from streamkm.alerts import Alert
from streamkm.arrays import Arrays, Bools, Ints, from_json, grown, to_json
from streamkm.incidents.wording import printable
from streamkm.roster import Roster

STREAM = -1  # in place of a slot


class Incidents:
    """Holds the latest event of each open incident: at most an anomaly and a silence for an entity.

    Ids are digests of what happened and when, so that a rerun gives the same ones.
    """

    def __init__(self, entities: Roster) -> None:
        self._entities = entities
        self.open: dict[tuple[int, str], Alert] = {}  # by slot and kind
        self._silent = np.empty(0, bool)

    @property
    def silent(self) -> Bools:
        """By slot, whether a silence is open."""
        return grown(self._silent, len(self._entities.names))

    def begin(self, slot: int, kind: str, time: float, summary: str, shard: int = 0, **fields: Any) -> Alert:
        entity = "*" if slot == STREAM else self._entities.names[slot]
        incident, moment = _digest(entity, kind, time, shard), datetime.fromtimestamp(time, UTC)
        fields |= {"id": _digest(incident), "incident": incident, "time": moment, "since": moment}
        fields |= {"entity": entity, "kind": kind, "summary": printable(summary)}
        return self._keep(slot, kind, Alert.model_validate({"state": "opened", **fields}))

    def follow(self, slot: int, of: str, state: str, time: float, summary: str, **fields: Any) -> Alert:
        """The next event of an open incident of the kind `of`. It keeps the fields that are not given."""
        latest = self.open[slot, of]
        fields |= {"id": _digest(latest.id, state, time), "state": state, "summary": printable(summary)}
        return self._keep(
            slot, of, latest.model_copy(update=fields | {"time": datetime.fromtimestamp(time, UTC)})
        )

    def close(self, slots: Ints, times: Iterable[float], reason: str, backfill: bool) -> list[Alert]:
        """Resolve whatever these entities have open."""
        return [
            self.follow(
                slot, kind, "resolved", time, f"{self._entities.names[slot]} {reason}", backfill=backfill
            )
            for slot, time in zip(slots.tolist(), times, strict=True)
            for kind in ("anomaly", "silence")
            if (slot, kind) in self.open
        ]

    def replace(self, alerts: Iterable[Alert]) -> None:
        """Make these the open incidents. Their entities must be on the roster."""
        self.open, self._silent = {}, self._silent[:0]
        for alert in alerts:
            self._keep(
                STREAM if alert.whole_stream else self._entities.slots[alert.entity], alert.kind, alert
            )

    def state(self) -> Arrays:
        return {"open": to_json([alert.model_dump(mode="json") for alert in self.open.values()])}

    def restore(self, arrays: Arrays) -> None:
        self.replace(map(Alert.model_validate, from_json(arrays["open"])))

    def _keep(self, slot: int, kind: str, alert: Alert) -> Alert:
        if alert.state == "resolved":
            self.open.pop((slot, kind), None)
        else:
            self.open[slot, kind] = alert
        if kind == "silence" and slot != STREAM:
            self._silent = self.silent
            self._silent[slot] = alert.state != "resolved"
        return alert


def _digest(*facts: object) -> str:
    return blake2b(ascii(facts).encode(), digest_size=8).hexdigest()
