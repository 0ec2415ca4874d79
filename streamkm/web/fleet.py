"""The attached shards and their incidents, as the pages read them."""

from collections import deque
from collections.abc import Sequence
from itertools import islice

import numpy as np

from streamkm.pipeline import Pipeline
from streamkm.records import Outcome
from streamkm.web import views
from streamkm.web.history import Trace
from streamkm.web.views import Json, Story


class Fleet:
    """The loop's thread writes this. Others read it, and hold a pipeline's lock only to copy one entity."""

    def __init__(self, remembered: int) -> None:
        self.pipelines: dict[int, Pipeline] = {}
        self._open: dict[int, dict[str, Story]] = {}  # by shard and incident
        self._ended: deque[Story] = deque(maxlen=remembered)

    def attach(self, shard: int, pipeline: Pipeline) -> None:
        self._open[shard] = {alert.incident: Story(alert) for alert in pipeline.open_alerts()}
        self.pipelines[shard] = pipeline

    def detach(self, shard: int) -> None:
        del self.pipelines[shard], self._open[shard]

    def hear(self, outcome: Outcome) -> None:
        stories = self._open[outcome.step.shard]
        for alert in outcome.alerts:
            stories[alert.incident] = stories.get(alert.incident, Story(alert)).after(alert)
            if alert.state == "resolved":
                self._ended.append(stories.pop(alert.incident))

    def stories(self) -> list[Story]:
        """Those that have ended, then those that are open, each oldest first."""
        return [
            *self._ended.copy(),
            *(s for shard in self._open.copy().values() for s in shard.copy().values()),
        ]

    def locate(self, name: str) -> tuple[int, Pipeline, int] | None:
        """The entity's shard, pipeline and slot."""
        for shard, pipeline in self.pipelines.copy().items():
            if (slot := pipeline.entities.slots.get(name)) is not None:
                return shard, pipeline, slot
        return None

    def search(self, text: str, offset: int, limit: int) -> Json:
        """Entities whose name holds the text: an exact match, those in an incident, then the others."""
        wanted = text.casefold()
        names = [name for p in self.pipelines.copy().values() for name in p.entities.names.copy() if name]
        found = [name for name in names if wanted in name.casefold()] if wanted else names
        troubled = [story.told.entity for story in self.stories() if not story.ending]
        first = {name: None for name in [text, *troubled] if wanted in name.casefold() and self.locate(name)}
        ordered = (name for group in (first, (name for name in found if name not in first)) for name in group)
        return {"total": len(found), "items": [*map(self.describe, islice(ordered, offset, offset + limit))]}

    def describe(self, name: str) -> Json:
        if not (place := self.locate(name)):
            return {"name": name, "state": "retired"}
        shard, pipeline, slot = place
        with pipeline.lock:
            health = pipeline.models.health(pipeline.model_of[[slot]].astype(np.int64))
            kinds = [kind for kind in ("silence", "anomaly") if (slot, kind) in pipeline.incidents.open]
            heard = float(pipeline.clock.heard[slot])
        figures = {key: float(getattr(health, key)[0]) for key in ("warm", "inertia", "movement", "shift")}
        state = kinds[0] if kinds else "normal" if figures["warm"] >= 1 else "warming"
        return {"name": name, "shard": shard, "state": state, "heard": heard, **figures}

    def entity(self, name: str, trace: Trace, metrics: Sequence[str], limit: int) -> Json:
        """All that an entity's page shows, with up to `limit` incidents of each sort."""
        stories = [story for story in self.stories() if story.told.entity == name]
        return {
            **self.describe(name),
            **self._model(name),
            **views.charts(trace, metrics, stories),
            "incidents": views.incidents(stories, limit),
        }

    def _model(self, name: str) -> Json:
        if not (place := self.locate(name)):
            return {"modes": [], "map": None}
        _, pipeline, slot = place
        with pipeline.lock:
            model = int(pipeline.model_of[slot])
            modes, view = pipeline.models.modes(model), pipeline.models.view(model)
        return views.model(modes, view)
