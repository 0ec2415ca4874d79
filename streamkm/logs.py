"""Structured, rate-limited logs on standard error."""

import json
import logging
from collections import Counter
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from streamkm.settings import Section

_STANDARD = {*vars(logging.makeLogRecord({})), "message"}


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="The least that is logged."
    )
    format: Literal["json", "text"] = Field("json", description="A JSON object a line, or `key=value` text.")


class RateLimit(logging.Filter):
    """Passes `burst` records with the same text in each period. The next one counts those held back."""

    def __init__(self, burst: int = 10, period: float = 60.0) -> None:
        super().__init__()
        self._burst, self._period = burst, period
        self._since = 0.0
        self._passed: Counter[str] = Counter()
        self._held: Counter[str] = Counter()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.created - self._since >= self._period:
            self._since, self._passed = record.created, Counter()
        text = str(record.msg)
        self._passed[text] += 1
        if self._passed[text] > self._burst:
            self._held[text] += 1
            return False
        if held := self._held.pop(text, 0):
            record.suppressed = held
        return True


class Lines(logging.Formatter):
    """One line a record. Values are quoted, so that a user's text cannot forge another."""

    def __init__(self, style: str) -> None:
        super().__init__()
        self._json = style == "json"

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{key: value for key, value in vars(record).items() if key not in _STANDARD},
        }
        if record.exc_info:
            fields["error"] = self.formatException(record.exc_info)
        if self._json:
            return json.dumps(fields, default=str)
        return " ".join(f"{key}={json.dumps(value, default=str)}" for key, value in fields.items())


def configure(settings: LogSettings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Lines(settings.format))
    handler.addFilter(RateLimit())
    # Libraries stay quiet: at lower levels the Kafka client logs its credentials and every retry.
    logging.basicConfig(level=logging.CRITICAL, handlers=[handler], force=True)
    logging.getLogger("streamkm").setLevel(settings.level.upper())
