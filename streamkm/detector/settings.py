"""The detector's settings."""

import re
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from streamkm.settings import Duration, Section

if TYPE_CHECKING:
    from streamkm.arrays import Floats


class Rule(Section):
    """What counts as a deviation in the metrics that match a pattern."""

    metric: str = Field(
        description="Metric names, with `*` for any text. The first rule that matches applies."
    )
    ignore: bool = Field(False, description="Leave these metrics out of the model.")
    direction: Literal["both", "up", "down"] = Field("both", description="Which deviations count.")
    min_absolute: float = Field(
        0, ge=0, allow_inf_nan=False, description="The least deviation that counts, in the metric's units."
    )
    min_relative: float = Field(
        0,
        ge=0,
        allow_inf_nan=False,
        description="The least deviation that counts, as a fraction of the expected value.",
    )

    def matches(self, name: str) -> bool:
        return re.fullmatch(re.escape(self.metric).replace(r"\*", ".*"), name, re.DOTALL) is not None


class DetectorSettings(Section):
    """How rows are scored and models learn."""

    sensitivity: float = Field(
        1, ge=0.01, le=100, description="Higher values alert more. It scales the automatic threshold."
    )
    threshold: float | None = Field(
        None,
        gt=0,
        allow_inf_nan=False,
        description="Flag exactly the rows whose plain distance to the nearest centroid, in standard "
        "deviations, is beyond this, in place of the automatic threshold.",
    )
    rules: tuple[Rule, ...] = Field((), description="Controls for each metric pattern.")
    new_normal_after: Duration = Field(
        6 * 3600, gt=0, description="How long a change must last to be accepted as normal."
    )
    max_metrics: int = Field(
        2000, ge=1, le=10_000, description="The most metrics in one model. Others are left out and counted."
    )


def rescaled(threshold: "Floats", old: float, new: float) -> "Floats":
    """Automatic thresholds that were set under the sensitivity `old`, as they would be under `new`."""
    return threshold * float((old / new) ** 0.5)
