"""Users' text, as an error message shows it."""

from collections.abc import Sequence


def quoted(value: object) -> str:
    """A value for a message: short, printable and in quotes."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
    return ", ".join(map(quoted, names[:12])) + more
