"""Metric names as small numbers, and the rule for each."""

from collections.abc import Iterable, Sequence

import numpy as np

from streamkm.arrays import Codes, grown
from streamkm.detector.settings import Rule

RULE = np.dtype([("rise", "f8"), ("fall", "f8"), ("relative", "f8")])
"""The least rise and the least fall that count, and the least of either as a share of what was expected."""


class Vocabulary:
    """Code 0 stands for no metric, and for every ignored one."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.names = [""]
        self.rules = np.zeros(1, RULE)
        self._rules = rules
        self._codes: dict[str, int] = {}
        self._batch: Sequence[str] = ()
        self._batch_codes: Codes = np.zeros(0, np.int32)

    def codes(self, names: Iterable[str]) -> Codes:
        codes = self._codes
        return np.array([codes[name] if name in codes else self._add(name) for name in names], np.int32)

    def translate(self, names: Sequence[str]) -> Codes:
        """As `codes`, but at no cost for names that the same list held last time."""
        if names is not self._batch:
            self._batch, self._batch_codes = names, self.codes(names)
        elif len(names) > len(self._batch_codes):
            self._batch_codes = np.append(self._batch_codes, self.codes(names[len(self._batch_codes) :]))
        return self._batch_codes

    def keep(self, used: Codes) -> Codes:
        """Forget all other names, and return the new code for each old one."""
        used, renumbered = used[used > 0], np.zeros(len(self.names), np.int32)
        names = [self.names[code] for code in used.tolist()]
        self.names, self._codes, self._batch = [""], {}, ()
        self.rules = np.zeros(1, RULE)
        renumbered[used] = self.codes(names)
        return renumbered

    def __len__(self) -> int:
        return len(self._codes)

    def _add(self, name: str) -> int:
        rule = next((rule for rule in self._rules if rule.matches(name)), None)
        code = self._codes[name] = 0 if rule and rule.ignore else len(self.names)
        if code:
            self.names.append(name)
            self.rules = grown(self.rules, len(self.names))
        if code and rule:
            rise, fall = (np.inf if rule.direction == way else rule.min_absolute for way in ("down", "up"))
            self.rules[code] = rise, fall, rule.min_relative
        return code
