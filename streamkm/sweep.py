"""How many incidents other sensitivities would have opened, from one pass."""

import numpy as np

from streamkm.arrays import grown
from streamkm.detector.settings import rescaled
from streamkm.incidents.runs import OPENED, RUN, mark
from streamkm.incidents.settings import IncidentSettings
from streamkm.mutes import Mutes
from streamkm.records import Outcome

_STEPS = 1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8
SENSITIVITIES = tuple(round(step * scale, 3) for scale in (0.01, 0.1, 1) for step in _STEPS)


class Sweep:
    """Learning does not depend on sensitivity, so each one judges the same scores by a scaled threshold."""

    def __init__(self, sensitivity: float, settings: IncidentSettings, mutes: Mutes) -> None:
        self._own, self._settings, self._mutes = sensitivity, settings, mutes
        self.incidents = dict.fromkeys(sorted({*SENSITIVITIES, sensitivity}), 0)
        self._runs = {each: np.empty(0, RUN) for each in self.incidents}

    def observe(self, outcome: Outcome) -> None:
        entity, time, scores = outcome.vectors.entity, outcome.vectors.time, outcome.scores
        heeded = ~self._mutes.covers(entity, time)
        quiet = self._settings.quiet_rows, self._settings.quiet_time
        for sensitivity, runs in self._runs.items():
            self._runs[sensitivity] = runs = grown(runs, len(entity.values))
            threshold = rescaled(scores.threshold, self._own, sensitivity)
            verdicts = scores._replace(threshold=threshold, anomalous=scores.score > threshold)
            marks = mark(runs, entity.codes, time, verdicts, heeded, *quiet)
            self.incidents[sensitivity] += int(np.count_nonzero(marks & OPENED))

    def within(self, incidents: float) -> float | None:
        """The sensitivity before the first that opens more. Far past that, incidents merge into few."""
        best = None
        for sensitivity, count in self.incidents.items():
            if count > incidents:
                break
            best = sensitivity
        return best
