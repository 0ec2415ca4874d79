"""`streamkm mode` and `streamkm mute`: send a command to the daemon, and say what came of it."""

import sys
import time
import uuid
from argparse import Namespace
from collections.abc import Iterator, Sequence

from pydantic import ValidationError

from streamkm.alerts import Command, Mode
from streamkm.config import load
from streamkm.errors import UserError
from streamkm.incidents.wording import number, printable
from streamkm.kafka import control
from streamkm.kafka.topics import Names

_WIDE = 64  # characters of metric columns
_UNCONFIRMED = 3  # the exit status of a command that is still queued; one with no effect gives 1


def main(options: Namespace) -> None:
    config = load(options)
    names = Names.of(config.input.topics, config.output, config.delivery)
    replies, silent = control.send(config.kafka, names, _command(options), options.timeout)
    applied = [reply for reply in replies if reply.applied]
    for reply in applied:
        shard = (
            f"shard {reply.shard}: " if options.action == "mute" and len(replies) + len(silent) > 1 else ""
        )
        print(shard + printable(reply.message), *_table(reply.modes), sep="\n")
    if silent:
        who = f"shard {', '.join(map(str, silent))}" if replies else "no daemon"
        verb = "did not answer" if replies else "answered"
        fate = "" if options.action == "list" else "; the command stays queued, and applies once one runs"
        print(f"streamkm: {who} of {names.group} {verb} in {options.timeout:g} s{fate}", file=sys.stderr)
        raise SystemExit(_UNCONFIRMED)
    if not applied:
        raise UserError(printable(max(replies, key=lambda reply: reply.known).message))


def _command(options: Namespace) -> Command:
    given = {key: getattr(options, key) for key in ("action", "target", "mode", "name", "duration")}
    try:
        return Command(id=uuid.uuid4().hex, time=time.time(), **given)
    except ValidationError as error:
        problem = error.errors()[0]
        field, unit = problem["loc"][0], " seconds" if problem["loc"] == ("duration",) else ""
        raise UserError(f"the {field} is not valid: {problem['msg']}{unit}") from None


def _table(modes: Sequence[Mode]) -> Iterator[str]:
    """A line for each mode, the commonest first; with many metrics, a column."""
    if not modes:
        return
    metrics = sorted({metric for mode in modes for metric in mode.centre})
    rows: list[Sequence[str]] = [["id", "name", "share", "standing", *map(printable, metrics)]]
    for mode in sorted(modes, key=lambda mode: -mode.share):
        centre = [number(mode.centre[metric]) if metric in mode.centre else "-" for metric in metrics]
        rows.append([str(mode.id), printable(mode.name), f"{mode.share:.1%}", mode.standing, *centre])
    if sum(max(len(metric), 6) for metric in metrics) > _WIDE:
        rows = list(zip(*rows, strict=True))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *cells in rows:
        yield "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
