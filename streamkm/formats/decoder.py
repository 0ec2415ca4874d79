"""Messages to samples."""

from math import isnan

import numpy as np

from streamkm.formats.avro import Schemas
from streamkm.formats.parsers import parser
from streamkm.formats.points import Filing, RefusalError
from streamkm.formats.settings import InputSettings
from streamkm.formats.values import number, timestamp
from streamkm.records import Decoded, Messages, Reject
from streamkm.rows import Labels, Rows

__all__ = ["Decoder", "Schemas"]


class Decoder:
    def __init__(self, settings: InputSettings, schemas: Schemas | None = None) -> None:
        self._settings = settings
        self._parse = parser(settings, schemas)
        self._filing = Filing(settings)

    def decode(self, messages: Messages) -> Decoded:
        entities, models, times, start, series, values, rejects, missing = [], [], [], [0], [], [], [], 0
        for index in range(len(messages)):
            try:
                rows = self._filing.rows(self._parse(messages[index]))
                stamps = [timestamp(messages.time[index] if row.time is None else row.time) for row in rows]
                if any(map(isnan, stamps)):
                    raise RefusalError("bad_timestamp", "no readable time from 1970 to 2200")
            except RefusalError as refusal:
                rejects.append(Reject(index, refusal.reason, str(refusal)))
                continue
            for row, stamp in zip(rows, stamps, strict=True):
                cells = [c for c in zip(row.series, map(number, row.values), strict=True) if not isnan(c[1])]
                missing += len(row.values) - len(cells)
                if row.entity:
                    entities.append(row.entity)
                    models.append(row.model or row.entity)
                    times.append(stamp)
                    series += [cell[0] for cell in cells]
                    values += [cell[1] for cell in cells]
                    start.append(len(values))
        entity = Labels.of(entities)
        model = Labels.of(models) if self._settings.model_by else entity
        backfill = np.zeros(len(times), bool)
        samples = Rows(
            entity, model, np.array(times), backfill, np.array(start), Labels.of(series), np.array(values)
        )
        return Decoded(samples, rejects, missing)
