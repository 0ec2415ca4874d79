"""What an expert would build from other libraries, to do streamkm's job or a part of it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from krcf import RandomCutForest
from river.anomaly import HalfSpaceTrees
from river.preprocessing import MinMaxScaler
from sklearn import config_context
from sklearn.cluster import MiniBatchKMeans
from sklearn.preprocessing import StandardScaler


class River:
    """Scaling and HalfSpaceTrees for each entity, at their defaults, without a River pipeline's overhead."""

    def __init__(self) -> None:
        self._models: dict[str, Any] = defaultdict(lambda: (MinMaxScaler(), HalfSpaceTrees(seed=0)))

    def score(self, entity: str, row: dict[str, float]) -> float:
        scaler, trees = self._models[entity]
        scaler.learn_one(row)
        scaled = scaler.transform_one(row)
        score: float = trees.score_one(scaled)
        trees.learn_one(scaled)
        return score

    def consume(self, payloads: Sequence[bytes]) -> list[float]:
        messages = map(msgspec.json.decode, payloads)
        return [self.score(message["entity"], message["metrics"]) for message in messages]


class Forest:
    """One Random Cut Forest at its defaults, with no shingling and no scaling."""

    def __init__(self, metrics: int) -> None:
        options = {"dimensions": metrics, "shingle_size": 1, "parallel_execution_enabled": False}
        self._forest = RandomCutForest(options)

    def score(self, row: list[float]) -> float:
        score = self._forest.score(row)
        self._forest.update(row)
        return score


class FleetKMeans:
    """One scaler and one MiniBatchKMeans for all entities: no refits, incidents or checkpoints."""

    def __init__(self, metrics: Sequence[str]) -> None:
        row = msgspec.defstruct("Row", [(name, float) for name in metrics], gc=False)
        fields = [("entity", str), ("timestamp", float), ("metrics", row)]
        self._decoder = msgspec.json.Decoder(msgspec.defstruct("Message", fields, gc=False))
        self._scaler = StandardScaler(copy=False)
        self._model = MiniBatchKMeans(16, compute_labels=False, random_state=0)

    def consume(self, payloads: Sequence[bytes]) -> Any:
        messages = self._decoder.decode_lines(b"\n".join(payloads))
        values = chain.from_iterable(msgspec.structs.astuple(message.metrics) for message in messages)
        rows = np.fromiter(values, float).reshape(len(messages), -1)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            rows = self._scaler.partial_fit(rows).transform(rows)
            scores = self._model.transform(rows).min(axis=1) if hasattr(self._model, "n_steps_") else None
            self._model.partial_fit(rows)
        return scores
