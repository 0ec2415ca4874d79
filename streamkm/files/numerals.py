"""Numbers as spreadsheets and dashboards write them: with separators, signs and units."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamkm.arrays import Floats, Ints
from streamkm.files.findings import CellError

BLANKS = ["", "-", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "NaN", "nan", "undefined", "No data"]

_NUMERAL = re.compile(
    r"(?P<before>[-+(]?)(?P<currency>[$€£¥]?) ?(?P<sign>-?)"
    r"(?P<digits>[1-9]\d{0,2}(?P<group>[,. '])\d{3}(?:(?P=group)\d{3})*(?:(?!(?P=group))[.,]\d+)?"
    r"|\d+[.,]?\d*|[.,]\d+)"
    r"(?P<exponent>[eE][-+]?\d+)? ?(?P<unit>(?:[%°]|[^\W\d_])(?:[/ ]?[^\W\d_]){0,15})?(?P<after>[-)]?)"
)
_DOUBTFUL = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_WORDS = {"true": "1", "false": "0"}

_SECONDS = {
    "ns": 1e-9,
    "μs": 1e-6,
    "us": 1e-6,
    "ms": 1e-3,
    "s": 1,
    "sec": 1,
    "min": 60,
    "h": 3600,
    "hour": 3600,
}
_SECONDS |= {"d": 86400, "day": 86400, "week": 604800, "year": 31557600}
_SCALES = {"K": 1e3, "k": 1e3, "M": 1e6, "Mil": 1e6, "G": 1e9, "Bil": 1e9, "T": 1e12, "Tri": 1e12, "P": 1e15}
_SCALES |= {f"{prefix}i": 1024.0**power for power, prefix in enumerate("KMGTP", 1)}
_PREFIXED = re.compile(
    rf"({'|'.join(_SCALES)})(?: (.+)|((?:B|b|bit|Bs|bps|Hz|W|Wh|V|A|p|ops|req|rps|rd|wr|io|c)(?:/s)?)?)"
)


class Numerals(NamedTuple):
    """How to read a column of numbers."""

    decimal: str | None  # the decimal mark, if the file shows it
    unit: str = ""  # what all values are converted to

    def read(self, cells: pa.Array) -> tuple[Floats, Ints]:
        """Give each cell's value, or NaN, and the rows that hold something other than a number or a blank."""
        fraction = rf"([{self.decimal}]\d+)?" if self.decimal else ""
        plain = pc.match_substring_regex(cells, rf"^-?\d+{fraction}([eE][-+]?\d+)?$")
        easy = pc.replace_substring(pc.if_else(plain, cells, None), ",", ".").cast(pa.float64())
        others = pc.if_else(plain, "", cells).fill_null("").dictionary_encode()
        texts, codes = others.dictionary.to_pylist(), others.indices.to_numpy()
        values = np.array([self.value(text) for text in texts], float)
        junk = np.isnan(values) & np.array([text.strip() not in BLANKS for text in texts], bool)
        return pc.coalesce(easy, values[codes]).to_numpy(), np.flatnonzero(junk[codes])

    def value(self, cell: str) -> float:
        """
        >>> Numerals(",").value("1.234,5"), Numerals(".", "ms").value("1.5 s"), Numerals(".").value("(2 K)")
        (1234.5, 1500.0, -2000.0)
        """
        match = _match(cell)
        if not match:
            return np.nan
        digits = match["digits"]
        mark = self.decimal if _DOUBTFUL.fullmatch(digits) else _mark(digits)
        if mark is None:
            raise CellError(
                cell, "could have a decimal mark or a thousands separator. Pass --decimal . or --decimal ,"
            )
        digits = "".join("." if sign == mark else sign for sign in digits if sign.isdigit() or sign == mark)
        value = float(digits + (match["exponent"] or ""))
        if {"-", "("} & {match["before"], match["sign"], match["after"]}:
            value = -value
        (base, scale), (own_base, own_scale) = _unit(match["unit"] or ""), _unit(self.unit)
        if base == own_base:
            return value * scale / own_scale if scale != own_scale else value
        if not own_base:
            return np.nan
        if not match["unit"]:
            return value
        raise CellError(cell, f"is not in {self.unit}, as the rest are. Export the column without units.")


def is_number(cell: str) -> bool:
    return _match(cell) is not None


def usual_unit(cells: Sequence[str]) -> str:
    units = Counter(match["unit"] or "" for match in map(_match, cells) if match)
    unit = max(units, key=units.__getitem__, default="")
    return unit if _unit(unit)[0] else ""


def decimal_mark(columns: Sequence[Sequence[str]], delimiter: str) -> str | None:
    """Find the decimal mark from cells that can be read in only one way, such as 12,5 or 1.234.567."""
    for rows in 20, None:
        digits = [[match["digits"] for match in map(_match, column[:rows]) if match] for column in columns]
        votes = Counter(_mark(cell) for column in digits for cell in column if not _DOUBTFUL.fullmatch(cell))
        if votes["."] or votes[","]:
            return "." if votes["."] >= votes[","] else ","
    doubts = [(cell, column) for column in digits for cell in filter(_DOUBTFUL.fullmatch, column)]
    if delimiter == ",":
        return None if doubts and doubts[0][0][-4] == "," else "."
    if not doubts:
        return None
    cell, column = doubts[0]
    # Grouping would leave small numbers bare, so a mark in every cell is a fixed count of decimals.
    return cell[-4] if all(map(_DOUBTFUL.fullmatch, column)) else None


def _match(cell: str) -> re.Match[str] | None:
    text = unicodedata.normalize("NFKC", cell).strip().replace("\u2212", "-").replace("\u2019", "'")
    return _NUMERAL.fullmatch(_WORDS.get(text.lower(), text))


def _mark(digits: str) -> str:
    """The decimal mark that these digits imply, if any."""
    marks = re.findall("[.,]", digits)
    if len(marks) > 1 and len(set(marks)) == 1:
        return "." if marks[0] == "," else ","
    return marks[-1] if marks else ""


def _unit(unit: str) -> tuple[str, float]:
    """A unit's base, and its size in that base."""
    if scale := _SECONDS.get(unit) or _SECONDS.get(unit.removesuffix("s")):
        return "s", scale
    if prefixed := _PREFIXED.fullmatch(unit):
        return prefixed[2] or prefixed[3] or "", _SCALES[prefixed[1]]
    return unit, 1
