"""All models of one shard."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamkm.alerts import Mode
from streamkm.arrays import Bools, Codes, Floats, Ints, grown
from streamkm.detector.intake import Cells
from streamkm.detector.layout import ACCEPTED, ENTITY, REJECTED, ROW, TRAIL
from streamkm.detector.membership import dismiss, join, start
from streamkm.detector.modes import Modes, View
from streamkm.detector.refit import refit
from streamkm.detector.settings import DetectorSettings, rescaled
from streamkm.detector.shelves import Label, ModelShelf, Shelf
from streamkm.detector.stream import ADMIT, REFIT, Batch, Policy, State, by_slot, run
from streamkm.detector.vocabulary import Vocabulary
from streamkm.records import Scores
from streamkm.rows import Vectors
from streamkm.simd import LANES

_MOST_BLOCKS = 10_000 // LANES  # under any `max_metrics`, today's or that of saved state
_SPARE_NAMES = 10_000


class Health(NamedTuple):
    """How well models fit; docs/metrics.md defines the figures. They are NaN until a model is warm."""

    warm: Floats  # from 0 to 1
    inertia: Floats
    movement: Floats
    shift: Floats
    sizes: Floats  # (models, clusters): shares of recent rows, 0 where unused


class Models:
    """Scores each row, then learns from it. Scores depend on a model's own rows and the settings alone."""

    def __init__(self, settings: DetectorSettings, timer: Callable[[], float] | None = None) -> None:
        self._vocabulary = Vocabulary(settings.rules)
        self.by_model = ModelShelf(self._vocabulary)
        self.by_entity = Shelf(self._vocabulary, ENTITY, TRAIL)
        self.refits, self.refit_seconds = 0, 0.0
        self.left_out = 0  # values of metrics past `max_metrics`
        self._timer = timer or float
        self._policy = Policy(
            float(rescaled(np.ones(1), 1, settings.sensitivity)[0]),
            float(settings.threshold or 0),
            float(settings.new_normal_after),
            settings.max_metrics,
            any(not rule.ignore for rule in settings.rules),
            self._vocabulary.rules,
        )
        self._scratch = np.zeros((2, _MOST_BLOCKS), ROW)
        self._cell = np.full(1, -1)
        self._most_names = _SPARE_NAMES

    def process(self, vectors: Vectors, learn: Bools | None = None) -> Scores:
        """Rows with `learn` false are scored, but teach nothing."""
        scores = _blank(len(vectors), len(vectors.value))
        if not len(vectors):
            return scores
        self.by_model.cover(int(vectors.model.codes.max()) + 1)
        self.by_entity.cover(int(vectors.entity.codes.max()) + 1)
        self._forget_names(len(vectors.metric.values))
        codes = self._vocabulary.translate(vectors.metric.values)
        self._cell = grown(self._cell, len(self._vocabulary.names), -1)
        learn = np.ones(len(vectors), bool) if learn is None else learn
        # Models are independent, unless an entity can move from one to another.
        slots, shared = vectors.model.codes, vectors.model is not vectors.entity
        order = np.arange(len(vectors)) if shared else by_slot(slots, len(self.by_model.heads))
        batch = Batch(slots, vectors.entity.codes, vectors.time, learn, order)
        cells = Cells(vectors.start, vectors.metric.codes, vectors.value, codes, self._cell)
        turn, policy = 0, self._policy._replace(rules=self._vocabulary.rules)
        while turn < len(vectors):
            need, turn, left_out = run(self._state(), policy, batch, cells, self._scratch, scores, turn)
            self.left_out += left_out
            if need == ADMIT:
                self._admit(vectors, codes, order[turn])
            elif need == REFIT:
                self._refit(slots[order[turn - 1]])
        return scores

    def health(self, slots: Ints) -> Health:
        self.by_model.cover(slots.max(initial=-1) + 1)
        heads = self.by_model.heads
        warm = heads["warm"][slots]
        known = np.where(warm >= 1, 1, np.nan)
        recent, usual = (_shares(heads[name][slots]) for name in ("recent", "usual"))
        astray = heads["astray"][slots]
        shift = astray + (1 - astray) * abs(recent - usual).sum(axis=1) / 2
        inertia, movement = heads["inertia"][slots], heads["movement"][slots]
        return Health(warm, known * inertia, known * movement, known * shift, recent)

    def modes(self, model: int) -> list[Mode]:
        """The largest first; none during warm-up."""
        modes = Modes(self.by_model, model)
        return sorted(map(modes.describe, modes.ids()), key=lambda mode: (-mode.share, mode.id))

    def mode(self, model: int, mode: int) -> Mode | None:
        modes = Modes(self.by_model, model)
        return modes.describe(mode) if mode in modes.ids() else None

    def view(self, model: int) -> View:
        return Modes(self.by_model, model).view()

    def name(self, model: int, mode: int, name: str) -> bool:
        return Modes(self.by_model, model).name(mode, name)

    def accept(
        self, model: int, entity: int, time: float, row: dict[str, float], incident: str
    ) -> int | None:
        """Stop flagging rows like this one. None if the model is not warm, or can be taught no more."""
        return self._teach(model, entity, ACCEPTED, time, row, Label(None, incident))

    def reject(
        self, model: int, entity: int, time: float, row: dict[str, float], incident: str, name: str | None
    ) -> int | None:
        """Never learn rows like this one, and give them this mode."""
        return self._teach(model, entity, REJECTED, time, row, Label(name, incident))

    def _teach(
        self, model: int, entity: int, standing: int, time: float, row: dict[str, float], label: Label
    ) -> int | None:
        mode = Modes(self.by_model, model).teach(standing, time, row, label)
        if mode is not None:  # what the entity took for its level, or for an excursion, no longer holds
            self.by_entity.clear(np.array([entity]))
        return mode

    def _forget_names(self, listed: int) -> None:
        """Metric names come and go, so drop those that no model holds whenever their number has doubled."""
        if len(self._vocabulary) > self._most_names:
            lanes = self.by_model.pool.records["metric"]
            renumbered = self._vocabulary.keep(np.unique(lanes))
            for held in (lanes, self.by_entity.pool.records["metric"]):
                held[:] = renumbered[held]
            self._most_names = _SPARE_NAMES + 2 * (len(self._vocabulary) + listed)

    def _state(self) -> State:
        models, entities = self.by_model, self.by_entity
        return State(
            models.heads,
            models.pool.records,
            models.pool.runs,
            entities.heads,
            entities.pool.records,
            entities.pool.runs,
        )

    def _admit(self, vectors: Vectors, codes: Codes, row: int) -> None:
        """Make room for a row's new metrics, in order of name, and for its entity."""
        slot, cells, pool = int(vectors.model.codes[row]), vectors.cells(row), self.by_model.pool
        sent = codes[vectors.metric.codes[cells][~np.isnan(vectors.value[cells])]]
        had, width = len(pool[slot]), int(self.by_model.heads["width"][slot])
        new = set(sent.tolist()) - {0, *pool[slot]["metric"].ravel().tolist()}
        metrics = sorted(new, key=self._vocabulary.names.__getitem__)[
            : max(self._policy.max_metrics - width, 0)
        ]
        blocks = max(had, -(-(width + len(metrics)) // LANES))
        pool.resize(slot, blocks)
        if not had:
            start(self.by_model.heads[slot], vectors.model.values[slot])
        join(self.by_model.heads[slot], pool[slot], had, metrics)
        self.by_entity.pool.resize(int(vectors.entity.codes[row]), blocks)

    def _refit(self, slot: int) -> None:
        began, model, blocks = self._timer(), self.by_model.heads[slot], self.by_model.pool[slot]
        dismiss(model, blocks)
        refit(model, blocks)
        self.refits += 1
        self.refit_seconds += self._timer() - began


def _blank(rows: int, cells: int) -> Scores:
    score, threshold, distance = np.full((3, rows), np.nan)
    anomalous, new_normal = np.zeros((2, rows), bool)
    mode = np.full(rows, -1, np.int32)
    return Scores(
        score, threshold, anomalous, distance, mode, new_normal, np.full(cells, np.nan), np.zeros(cells)
    )


def _shares(weights: Floats) -> Floats:
    totals: Floats = weights.sum(axis=1, keepdims=True, dtype=float)
    shares: Floats = weights / totals.clip(1e-9)
    return shares
