"""`streamkm replay`: run the detector over a file, or over a time range of Kafka topics."""

import math
import signal
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from streamkm.cli.backtest import Backtest, Plan, run_backtest
from streamkm.config import Config, load
from streamkm.errors import UserError
from streamkm.files.columns import Hints
from streamkm.files.dates import Dates
from streamkm.files.findings import CellError
from streamkm.files.outages import read_outages
from streamkm.files.outputs import STDOUT, refuse_clashes, replacing
from streamkm.files.reading import Recording, of_messages, recording
from streamkm.files.source import opened
from streamkm.files.summary import figure_lines
from streamkm.incidents.wording import printable
from streamkm.records import Messages
from streamkm.settings import seconds


def main(options: Namespace) -> None:
    if options.format in ("csv", "parquet"):
        options.format = None  # a table is known by its content
    config = load(options)
    _check(options, config)
    hints = _hints(options)
    since = _moment("--since", options.since, hints) if options.since else None
    until = _moment("--until", options.until, hints) if options.until else None
    outages = read_outages(options.outages, hints) if options.outages else None
    outputs = {name: str(path) for name in ("scores", "alerts", "report") if (path := getattr(options, name))}
    inputs = [str(path) for path in (options.file, options.config, options.outages) if path]
    refuse_clashes(inputs, {f"--{name}": path for name, path in outputs.items()})

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are removed
    with ExitStack() as stack:
        drafts = {name: stack.enter_context(replacing(path)) for name, path in outputs.items()}
        if options.file:
            source = recording(stack.enter_context(opened(options.file)), config.input, hints)
        else:
            source = _topics(config, hints, since, until)
        plan = Plan(stack.enter_context(source), config, since, until)
        if options.budget is not None:
            plan = _within_budget(plan, options.budget)
        plan = plan._replace(labelled=bool(options.label_column), outages=outages, outputs=drafts)
        backtest = run_backtest(plan)
    for line in _lines(backtest, options):
        print(printable(line), file=sys.stderr if set(STDOUT) & set(outputs.values()) else sys.stdout)


def _check(options: Namespace, config: Config) -> None:
    if options.file and options.topic:
        raise UserError("Give a file or --topic, not both.")
    if not (options.file or options.topic or options.since or options.until):
        raise UserError("Name a file to replay, - for standard input, or a Kafka topic with --topic.")
    if options.label_column and options.outages:
        raise UserError("Give --label-column or --outages, not both.")
    if options.budget is not None and not 0 <= options.budget < math.inf:
        raise UserError("--budget is the most incidents a week, such as 5.")
    if options.budget is not None and config.detector.threshold:
        raise UserError("--budget picks a sensitivity, which has no effect while detector.threshold is set.")


def _hints(options: Namespace) -> Hints:
    try:
        zone = ZoneInfo(options.timezone) if options.timezone else UTC
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise UserError(
            f"--timezone {options.timezone!r} is unknown: write one such as Europe/Paris."
        ) from error
    return Hints(zone, *(getattr(options, name) for name in Hints._fields[1:]))


def _moment(flag: str, text: str, hints: Hints) -> float:
    """A time, or a duration before now."""
    try:
        moment = Dates(hints.zone, hints.date_order).time(text)
        return time.time() - seconds(text) if math.isnan(moment) else moment
    except (CellError, ValueError) as error:
        raise UserError(
            f"{flag} {text!r} is unclear: write a time such as 2026-01-31T12:00Z, or 7d."
        ) from error


@contextmanager
def _topics(config: Config, hints: Hints, since: float | None, until: float | None) -> Iterator[Recording]:
    from streamkm.kafka import history  # the client is slow to import

    ranges = history.ranges(config.kafka, config.input.topics, since, until)
    if until is not None and not any(ranges.values()):  # the past may have been loaded into the topic later
        ranges = history.ranges(config.kafka, config.input.topics, since)
    read = dict.fromkeys(ranges, 0)

    def batches() -> Iterator[tuple[str, Messages]]:
        with history.History(config.kafka, ranges) as reader:
            while not reader.done:
                for source, messages, *_ in reader.feeds():
                    if isinstance(messages, Messages) and len(messages):
                        read[source] = int(messages.position[-1]) + 1 - ranges[source].start
                        yield f"{source} offset", messages

    total = max(sum(map(len, ranges.values())), 1)
    name = ", ".join(config.input.topics) + (" for that time" if since or until else "")
    yield of_messages(name, batches, lambda: sum(read.values()) / total, config.input, hints)


def _within_budget(plan: Plan, budget: float) -> Plan:
    trial = run_backtest(plan._replace(swept=True))
    assert trial.sweep
    if not trial.summary.scored:
        raise UserError("--budget needs more data: no entity has enough rows to finish warming up.")
    sensitivity = trial.sweep.within(budget / trial.summary.per_week(1))
    if sensitivity is None:
        lowest, count = next(iter(trial.sweep.incidents.items()))
        raise UserError(
            f"No sensitivity keeps to {budget:g} incidents a week: the lowest, {lowest:g}, "
            f"opens {trial.summary.per_week(count):.1f}. Raise the budget, or add detector.rules."
        )
    detector = plan.settings.detector.model_copy(update={"sensitivity": sensitivity})
    return plan._replace(settings=plan.settings.model_copy(update={"detector": detector}))


def _lines(backtest: Backtest, options: Namespace) -> Iterator[str]:
    if not options.alerts:
        yield from backtest.summary.incidents()
    yield from backtest.summary.lines(backtest.findings)
    if backtest.figures:
        yield from figure_lines(backtest.figures)
    if options.budget is not None:
        sensitivity = backtest.plan.settings.detector.sensitivity
        yield ""
        yield f"For at most {options.budget:g} incidents a week, set detector.sensitivity: {sensitivity:g}"
        yield "The results above are at that sensitivity."
