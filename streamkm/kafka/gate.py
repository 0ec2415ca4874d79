"""Keeps a wrong format from turning a whole topic into dead letters."""

import hashlib
import logging
from collections.abc import Iterable

from streamkm.formats.decoder import Decoder
from streamkm.formats.settings import InputSettings
from streamkm.formats.suggest import suggest
from streamkm.records import Messages

log = logging.getLogger(__name__)


class Gate:
    """Shut until one message decodes. Until then messages are only tried, and will be read again."""

    def __init__(self, settings: InputSettings, decoder: Decoder) -> None:
        self.proof = ""  # once open, what a later start can open it with
        self.refusal = ""  # while messages have come and none decodes
        self.decoder = decoder  # once open, it is free for others
        self._format = settings.format
        reading = settings.model_dump_json(include={"format", "entity_tags", "mapping"})
        self._digest = hashlib.sha256(reading.encode()).hexdigest()[:16]

    def present(self, proof: str) -> None:
        if proof == self._digest:
            self.proof, self.refusal = proof, ""

    def inspect(self, batches: Iterable[Messages]) -> None:
        refusal = ""
        for messages in batches:
            if self.proof or not len(messages):
                continue
            decoded = self.decoder.decode(messages)
            if len(decoded.samples):
                self.present(self._digest)
            elif decoded.rejects:
                refusal = refusal or self._explain(messages, decoded.rejects[0].detail)
        if refusal and not self.proof:
            self.refusal = refusal
            log.error("nothing decodes, so nothing is committed", extra={"reason": refusal})

    def _explain(self, messages: Messages, detail: str) -> str:
        refusal = f"no message decodes as {self._format} ({detail.rstrip('.')})"
        better = suggest(messages)
        return f"{refusal}: try --format {better}" if better and better != self._format else refusal
