"""What is done with each series, and the metric that it becomes."""

import fnmatch
import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from streamkm.arrays import Codes, grown, to_json
from streamkm.assemble import known
from streamkm.assemble.settings import AssembleSettings
from streamkm.rows import Kind, Series

# Treatments; those up to PRESUMED give levels. Values may prove a name misleading: a GUESSED counter that
# often falls becomes a LEVEL, and a PRESUMED level that rises until a reset is REVEALED as a counter.
SKIPPED, LEVEL, PRESUMED, TOTAL, GUESSED, REVEALED, DELTA = range(7)
# Findings about a series, each reported once.
RISING, FALLING, RESET = 1, 2, 4
OPERATIONS = ("mean", "sum", "min", "max")

ENTRY = np.dtype(
    [
        ("key", "i8"),  # orders an entity's series in the same way, whichever came first
        ("rank", "i4"),  # where in that order it was last found, which is the first place to look
        ("metric", "i4"),
        ("rate", "i4"),  # the metric that it becomes once REVEALED, or -1 until that is needed
        ("treatment", "u1"),
        ("found", "u1"),
        ("reported", "u1"),
    ],
    align=True,
)
METRIC = np.dtype(
    [("divisor", "i4"), ("operation", "u1"), ("shown", "?"), ("count", "i4"), ("value", "f8")], align=True
)


class Patterns:
    """Names in which `*` stands for any text."""

    def __init__(self, patterns: Iterable[str]) -> None:
        choices = [fnmatch.translate(pattern.replace("[", "[[]")) for pattern in patterns]
        self._expression = re.compile("|".join(choices) or "(?!)")

    def match(self, *names: str) -> bool:
        return any(map(self._expression.match, names))


def title(name: str, tags: Iterable[tuple[str, str]]) -> str:
    """A metric's name.

    >>> title("net.err_in", [("interface", "eth0")])
    'net.err_in{interface=eth0}'
    """
    pairs = ",".join(f"{tag}={value}" for tag, value in tags)
    return f"{name}{{{pairs}}}" if pairs else name


def revived(stored: Sequence[Any]) -> Series:
    """A series from its JSON form."""
    name, tags, kind, per = stored
    return Series(name, tuple(map(tuple, tags)), Kind(kind), per)


class Catalog:
    """Numbers the series and metrics met so far. The numbers are never stored, and decide no result."""

    def __init__(self, settings: AssembleSettings, whole: bool) -> None:
        self.series: list[Series] = []
        self.entries = np.zeros(0, ENTRY)  # by series
        self.names: list[str] = []
        self.metrics = np.zeros(0, METRIC)  # by name
        self.verbatim = True  # series n is metric n, with nothing left out or combined
        self.aligned = True  # the last batch numbered its series as the catalog does
        self.levels_only = True
        self._codes: dict[Series, int] = {}
        self._metric_codes: dict[str, int] = {}
        self._batch: Sequence[Series] = ()
        self._lookup: Codes = np.zeros(0, np.int32)

        self._whole = whole
        self._include, self._exclude = Patterns(settings.include or "*"), Patterns(settings.exclude)
        self._chosen = Patterns(pattern for pattern in settings.include if not pattern.endswith("*"))
        self._counters, self._gauges = Patterns(settings.counters), Patterns(settings.gauges)
        self._rules = [(Patterns(rule.metrics), rule) for rule in settings.aggregate]
        self._known_counters, self._known_gauges = Patterns(known.COUNTERS), Patterns(known.GAUGES)
        self._histograms, self._noise = Patterns(known.HISTOGRAMS), Patterns(known.NOISE)

    def lookup(self, batch: Sequence[Series]) -> Codes:
        """The codes of a batch's series. A list that has only grown costs only its new items."""
        if batch is not self._batch:
            self._batch, self._lookup = batch, self._lookup[:0]
        if len(batch) > len(self._lookup):
            self._lookup = np.append(self._lookup, self.codes(batch[len(self._lookup) :]))
            self.aligned = np.array_equal(self._lookup, np.arange(len(batch)))
        return self._lookup

    def codes(self, series: Iterable[Series]) -> Codes:
        return np.array(
            [self._codes[one] if one in self._codes else self._add(one) for one in series], np.int32
        )

    def title(self, code: int) -> str:
        return title(*self.series[code][:2])

    def reveal(self, codes: Codes) -> None:
        """Give these series a metric for their rates, which must not be compared with their levels."""
        for code in set(codes[self.entries["rate"][codes] < 0].tolist()):
            level = self.entries["metric"][code]
            rate = self.entries["rate"][code] = self._metric(f"rate({self.names[level]})")
            self.metrics[rate] = self.metrics[level]
            self.verbatim = False

    def _add(self, series: Series) -> int:
        code = self._codes[series] = len(self.series)
        self.series.append(series)
        series = self._typed(series)
        name, tags = series.name, series.tags
        if series.per:
            name = name.removesuffix("sum") + "mean"
        spellings = (series.name, title(series.name, tags), name, title(name, tags))
        shown = self._wanted(series, spellings)
        treatment, metric = SKIPPED, -1
        # A count is needed for its histogram's mean, even where it is itself left out.
        if shown or (name.endswith("count") and series.kind in (Kind.COUNTER, Kind.DELTA)):
            treatment, operation = self._treatment(series, spellings), "mean"
            for patterns, rule in self._rules:
                others = tuple(tag for tag in tags if tag[0] not in rule.over)
                if others != tags and patterns.match(*spellings):
                    tags, operation = others, rule.using
                    break
            metric = self._metric(title(name, tags))
            divisor = self._metric(title(series.per, tags)) if series.per else -1
            shown |= self.metrics[metric]["shown"]
            self.metrics[metric] = (divisor, OPERATIONS.index(operation), shown, 0, 0.0)

        digest = hashlib.blake2b(to_json(self.series[code]).tobytes(), digest_size=7).digest()
        self.entries = grown(self.entries, code + 1)
        self.entries[code] = (int.from_bytes(digest), 0, metric, -1, treatment, 0, 0)
        self.verbatim &= bool(shown) and metric == code and not series.per
        self.levels_only &= treatment <= PRESUMED
        return code

    def _metric(self, name: str) -> int:
        if name not in self._metric_codes:
            self._metric_codes[name] = len(self.names)
            self.names.append(name)
            self.metrics = grown(self.metrics, len(self.names))
        return self._metric_codes[name]

    def _typed(self, series: Series) -> Series:
        """Recognise the sum and count of an untyped histogram."""
        stem, _, part = series.name.replace(".", "_").rpartition("_")
        untyped = series.kind == Kind.UNTYPED and not self._whole and not self._gauges.match(series.name)
        if untyped and part in ("sum", "count") and self._histograms.match(stem):
            count = series.name.removesuffix("sum") + "count"
            return series._replace(kind=Kind.COUNTER, per=count if part == "sum" else "")
        return series

    def _wanted(self, series: Series, spellings: Sequence[str]) -> bool:
        if self._exclude.match(*spellings) or not self._include.match(*spellings):
            return False
        if self._whole or self._chosen.match(*spellings):
            return True
        bucket = series.name.endswith("bucket") and "le" in dict(series.tags)
        stem, _, bound = series.name.partition(".")  # Telegraf names a bucket's field by its bound
        bucket |= self._histograms.match(stem) and bool(re.fullmatch(r"[0-9][-+.e0-9]*|\+Inf", bound))
        return not bucket and not self._noise.match(series.name.replace(".", "_"))

    def _treatment(self, series: Series, spellings: Sequence[str]) -> int:
        if self._gauges.match(*spellings):
            return LEVEL
        if series.kind == Kind.DELTA:
            return DELTA
        if series.kind == Kind.COUNTER or self._counters.match(*spellings):
            return TOTAL
        name = series.name.replace(".", "_")
        if series.kind == Kind.GAUGE or self._known_gauges.match(name):
            return LEVEL
        return GUESSED if self._known_counters.match(name) else PRESUMED
