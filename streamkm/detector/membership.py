"""How models start, and how metrics join and leave them."""

import zlib

import numpy as np

from streamkm.detector.layout import BLOCK, FREE, Record, Records
from streamkm.detector.tuning import ABSENCE, FIRST_FIT, WARM, YOUTH
from streamkm.simd import LANES

_BLANK: Record = np.zeros(1, BLOCK)[0]
_BLANK["whitening"] = np.eye(LANES)
_BLANK["quantum"] = np.inf
_BLANK["weight"] = _BLANK["spread"] = _BLANK["tail"] = 1
_BLANK["day"] = _BLANK["week"] = _BLANK["sample"] = np.nan
_BLANK["peak"] = _BLANK["low"] = _BLANK["high"] = np.nan
_BY_LANE = [name for name in BLOCK.names or () if name not in ("counts", "sampled_at", "opening")]


def start(model: Record, name: str) -> None:
    model["seed"] = zlib.crc32(name.encode(errors="replace"))
    model["due"], model["youth"], model["step"] = FIRST_FIT, YOUTH, 1


def join(model: Record, blocks: Records, fresh: int, metrics: list[int]) -> None:
    """Give these metrics the first free lanes. Blocks from `fresh` on are new."""
    blocks[fresh:].view(np.uint8).reshape(-1, BLOCK.itemsize)[:] = np.frombuffer(_BLANK, np.uint8)
    lanes = blocks["metric"]
    lanes.flat[np.flatnonzero(lanes == 0)[: len(metrics)]] = metrics
    model["width"] += len(metrics)


def dismiss(model: Record, blocks: Records) -> None:
    """Let go of the metrics that have long been absent."""
    if blocks["absent"].max(initial=0) <= ABSENCE:
        return
    patience = max(ABSENCE, WARM * model["step"])
    for block, lane in zip(*((blocks["absent"] > patience) & (blocks["metric"] > 0)).nonzero(), strict=True):
        vacate(model, blocks[block], lane)


def vacate(model: Record, block: Record, lane: int) -> None:
    """Forget one metric, and the patterns that it took part in."""
    model["standing"][~np.isnan(block["low"][:, lane])] = FREE
    model["width"] -= 1
    for name in _BY_LANE:
        block[name][..., lane] = _BLANK[name][..., lane]
    for name in ("covariance", "whitening"):
        block[name][lane] = _BLANK[name][lane]
