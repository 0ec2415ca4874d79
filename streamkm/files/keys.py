"""From the text columns of a table's rows to entities, models and series."""

import re
import unicodedata
from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamkm.arrays import Codes, grown
from streamkm.files.columns import ENTITY_NAMES, Columns, folded
from streamkm.formats.points import UNNAMED
from streamkm.formats.settings import InputSettings
from streamkm.rows import Labels, Series

T = TypeVar("T", bound=Hashable)

_GLUE = "\x1f\x1e"
_SELECTOR = re.compile(r'([\w:.]*)\{(.*=".*)\}')


class _Codes(Generic[T]):
    def __init__(self) -> None:
        self.values: list[T] = []
        self._index: dict[T, int] = {}

    def __getitem__(self, value: T) -> int:
        if value not in self._index:
            self._index[value] = len(self.values)
            self.values.append(value)
        return self._index[value]


class Keys:
    """A row's key is its text cells. Each distinct key is worked out once."""

    def __init__(self, names: Sequence[str], columns: Columns, settings: InputSettings) -> None:
        self._names, self._columns, self._settings = names, columns, settings
        self.columns = list(dict.fromkeys(columns.entity + columns.model + columns.name + columns.tags))
        self._known = pa.array([], pa.string())
        self._entities, self._models, self._series = _Codes[str](), _Codes[str](), _Codes[Series]()
        self._owners = np.empty((0, 2), np.int32)  # by key: entity and model, or -1 if the key is no use
        self._metrics = np.empty((0, len(columns.metrics)), np.int32)  # by key, or once for all keys

    def read(self, keys: Codes) -> tuple[Labels[str], Labels[str], Labels[Series]]:
        """Give the entity and model of each row, and the series of each of its values."""
        entity = Labels(self._owners[:, 0][keys], self._entities.values)
        model = Labels(self._owners[:, 1][keys], self._models.values) if self._columns.model else entity
        metrics = np.tile(self._metrics[:1], len(keys)) if self._columns.whole else self._metrics[keys]
        return entity, model, Labels(metrics.ravel(), self._series.values)

    def of(self, rows: pa.Table) -> Codes:
        """Number each row's key."""
        cells = [rows[str(column)].cast(pa.string()).fill_null("") for column in self.columns]
        cells = cells or [pa.repeat("", len(rows))]
        texts = pc.binary_join_element_wise(*cells, _GLUE) if len(cells) > 1 else cells[0]
        keys = pc.index_in(texts, self._known)
        if keys.null_count:
            new = texts.filter(keys.is_null()).unique()
            for key, text in enumerate(new.to_pylist(), len(self._known)):
                self._add(key, dict(zip(self.columns, map(_tidy, text.split(_GLUE)), strict=False)))
            self._known = pa.concat_arrays([self._known, new])
            keys = pc.index_in(texts, self._known)
        return np.asarray(keys)

    def _add(self, key: int, cells: dict[int, str]) -> None:
        columns, limits = self._columns, self._settings.limits
        entity, model, name = (
            "/".join(cells[c] for c in part) for part in (columns.entity, columns.model, columns.name)
        )
        tags = {self._names[column]: cells[column] for column in columns.tags if cells[column]}
        if selector := _SELECTOR.fullmatch(name):
            tags |= dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', selector[2]))
            name = tags.pop("__name__", selector[1]) or "value"
            owner = [tag for known in ENTITY_NAMES for tag in tags if folded(tag) == known]
            entity = entity or (tags.pop(owner[0]) if owner else "")
        entity = entity or self._settings.default_entity or ("" if columns.entity else UNNAMED)
        usable = entity and max(len(entity), len(model)) <= limits.name_length and (name or not columns.name)
        self._owners = grown(self._owners, key + 1)
        self._owners[key] = (self._entities[entity], self._models[model or entity]) if usable else -1
        if not key or not columns.whole:
            self._metrics = grown(self._metrics, key + 1)
            series = [Series(name or self._names[c], tuple(sorted(tags.items()))) for c in columns.metrics]
            self._metrics[key] = [self._series[each] for each in series]


def _tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip()
