"""Messages to samples."""

from math import isnan

import numpy as np

from streamkm.formats.avro import Schemas
from streamkm.formats.columns import MISSING, Columns
from streamkm.formats.fast.path import FastPath
from streamkm.formats.parsers import parser
from streamkm.formats.points import RefusalError
from streamkm.formats.settings import InputSettings
from streamkm.formats.values import number, timestamp
from streamkm.formats.vocabulary import Vocabulary
from streamkm.records import Decoded, Messages, Reject
from streamkm.rows import Labels, Rows, Samples

__all__ = ["Decoder", "Schemas"]

MOST_BYTES = 192 << 20
"""Once names and templates take this much, they are dropped and learned afresh."""


class Decoder:
    """Reads messages on the compiled path where it can, and on the general path where it must.

    Both give the same rows, so only the codes of names depend on what was read before.
    """

    def __init__(self, settings: InputSettings, schemas: Schemas | None = None, learn: bool = True) -> None:
        """Without `learn`, the compiled path knows no shapes and every message takes the general one."""
        self.general = 0  # messages that have taken the general path
        self._settings, self._learn = settings, learn
        self._parser = parser(settings, schemas)
        self._out = Columns.empty().with_room(1 << 10, 1 << 14)
        self._forget()

    def decode(self, messages: Messages) -> Decoded:
        """Raises only `UnavailableError`, when a schema cannot be fetched."""
        self._out.used[:] = 0
        rejects, index = [], 0
        while index < len(messages):
            index, is_new = self._fast.read(messages, index, self._out)
            if index == len(messages):
                break
            self.general += 1
            try:
                self._read(payload := messages[index], float(messages.time[index]))
                if is_new and self._learn:
                    self._fast.learn(payload)
            except RefusalError as refusal:
                rejects.append(Reject(index, refusal.reason, str(refusal)))
            index += 1
        decoded = Decoded(self._samples(), rejects, int(self._out.used[MISSING]))
        if self._vocabulary.bytes + self._fast.templates.bytes > MOST_BYTES:
            self._forget()
        return decoded

    def _forget(self) -> None:
        self._vocabulary = Vocabulary()
        self._fast = FastPath(self._settings, self._parser, self._vocabulary)

    def _read(self, payload: bytes, record_time: float) -> None:
        rows = self._parser.rows(payload)
        times = [timestamp(record_time if row.time is None else row.time) for row in rows]
        if any(map(isnan, times)):
            detail = "the time is absent, or is not epoch s, ms, us or ns or RFC 3339 from 1970 to 2200"
            raise RefusalError("bad_timestamp", detail)
        out = self._out = self._out.with_room(len(rows), sum(len(row.values) for row in rows))
        codes, join = self._vocabulary, False
        for row, time in zip(rows, times, strict=True):
            values = list(map(number, row.values))
            kept = [cell for cell, value in enumerate(values) if row.entity and not isnan(value)]
            out.used[MISSING] += len(values) - len(kept)
            if row.entity:
                owner = codes.of_name(row.entity), codes.of_name(row.model or row.entity), time
                out.add(
                    owner, [codes.of_series(row.series[i]) for i in kept], [values[i] for i in kept], join
                )
                join = not self._settings.whole

    def _samples(self) -> Samples:
        out, names = self._out, self._vocabulary.names
        rows, cells, _ = out.used.tolist()
        entity = Labels(out.entity[:rows].copy(), names)
        return Rows(
            entity,
            Labels(out.model[:rows].copy(), names) if self._settings.model_by else entity,
            out.time[:rows].copy(),
            np.zeros(rows, bool),
            out.start[: rows + 1].copy(),
            Labels(out.series[:cells].copy(), self._vocabulary.series),
            out.value[:cells].copy(),
        )
