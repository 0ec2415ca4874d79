"""Every command and flag. This module imports nothing heavy, so that `--help` is quick."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from streamkm import __version__

_SHARED: dict[str, dict[str, Any]] = {
    "--config": {"type": Path, "metavar": "FILE", "help": "YAML settings; variables and flags override them"},
    "--bootstrap-servers": {"metavar": "HOST:PORT,...", "help": "Kafka brokers (default: 127.0.0.1:9092)"},
    "--topic": {"action": "append", "help": "input topic; may be repeated (default: metrics)"},
    "--alerts-topic": {"metavar": "TOPIC", "help": "where alerts go (default: streamkm-alerts)"},
    "--format": {
        "help": "json (the default), influx, telegraf-json, otlp, otlp-json, prometheus-json or avro"
    },
    "--listen": {"metavar": "HOST:PORT", "help": "/metrics, /healthz and /readyz (default: 127.0.0.1:9464)"},
    "--sensitivity": {"metavar": "NUMBER", "help": "higher alerts more (default: 1)"},
}
_INPUT = "--config", "--bootstrap-servers", "--topic", "--format"
_DEPLOYMENT = "--config", "--bootstrap-servers", "--topic", "--alerts-topic"
_DAEMON = *_DEPLOYMENT, "--format", "--listen", "--sensitivity"

Add = Callable[..., ArgumentParser]


def parser() -> ArgumentParser:
    root = ArgumentParser(
        prog="streamkm", description="Anomaly detection for metric streams, with online k-means."
    )
    root.add_argument("--version", action="version", version=f"streamkm {__version__}")
    add = _commands(root, "command")
    add("run", "Watch Kafka topics and send alerts.", *_DAEMON)
    for define in _replay, _demo, _init, _check, _simulate, _mode, _mute:
        define(add)
    add("compile", "Compile the kernels now, so that later starts are quick.")
    return root


def _commands(parent: ArgumentParser, dest: str) -> Add:
    commands = parent.add_subparsers(dest=dest, required=True, metavar=dest.upper())

    def add(name: str, summary: str, *flags: str, module: str | None = None) -> ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(module=module or name)
        for flag in flags:
            command.add_argument(flag, **_SHARED[flag])
        return command

    return add


def _duration(text: str) -> float:
    from streamkm.settings import seconds

    try:
        return seconds(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from error


def _count(text: str, least: int = 1) -> int:
    if not text.isdecimal() or int(text) < least:
        raise ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
    return int(text)


def _replay(add: Add) -> None:
    flag = add(
        "replay", "Run the detector over a file, or a time range of a topic.", *_INPUT, "--sensitivity"
    ).add_argument
    flag(
        "file",
        nargs="?",
        metavar="FILE",
        help="CSV, Parquet or a message a line, perhaps gzipped; - for stdin",
    )
    flag("--scores", type=Path, metavar="OUT.csv", help="write every vector's score")
    flag("--alerts", type=Path, metavar="OUT.jsonl", help="write the alerts")
    flag("--report", type=Path, metavar="OUT.html", help="write a self-contained backtest report")
    flag("--label-column", metavar="NAME", help="the column that marks outages; prints detection figures")
    flag("--outages", type=Path, metavar="FILE", help="known outages (entity, start, end); prints the same")
    flag("--budget", type=float, metavar="PAGES", help="find the sensitivity for this many incidents a week")
    flag("--since", metavar="TIME", help="start here: a time, or a duration before now such as 7d")
    flag("--until", metavar="TIME", help="stop before this")
    flag("--timezone", metavar="ZONE", help="of a table's times that name none (default: UTC)")
    flag("--date-order", choices=["dmy", "mdy"], help="for dates such as 01/02/2026")
    flag("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, for numbers such as 1,234")
    flag("--time-column", metavar="NAME", help="if it is not called timestamp, time or the like")
    flag("--entity-column", metavar="NAME", help="if it is not called entity, host, instance or the like")


def _demo(add: Add) -> None:
    flag = add("demo", "Watch a simulated fleet; needs no broker.", "--config", "--listen").add_argument
    flag("--duration", type=_duration, metavar="SECONDS", help="stop after this long (default: at Ctrl-C)")


def _init(add: Add) -> None:
    flag = add("init", "Sample a topic or a file, and write a config for it.", *_INPUT).add_argument
    flag("file", nargs="?", metavar="FILE", help="sample this file, not a topic")
    flag("--output", type=Path, metavar="FILE", help="write the config here (default: standard output)")
    flag("--force", action="store_true", help="replace that file if it exists")


def _check(add: Add) -> None:
    flag = add("check", "Check settings and connectivity; changes nothing.", *_DAEMON).add_argument
    flag("--offline", action="store_true", help="check the settings only")


def _simulate(add: Add) -> None:
    flag = add("simulate", "Send the demo's fleet to Kafka or to a file.", *_INPUT).add_argument
    flag("file", nargs="?", metavar="FILE", help="write a message a line here, not to Kafka; - for stdout")
    flag("--entities", type=_count, default=20, help="how many servers (default: 20)")
    flag("--metrics", type=_count, default=8, help="how many metrics each (default: 8)")
    flag("--step", type=_duration, default="60s", help="time between a server's rows (default: 60s)")
    flag(
        "--history", type=_duration, default="24h", help="how much of the past to send at once (default: 24h)"
    )
    flag("--live", action="store_true", help="then go on in real time")
    flag(
        "--seed",
        type=partial(_count, least=0),
        default=1,
        help="another seed gives another fleet (default: 1)",
    )


def _teaching(add: Add, name: str, summary: str) -> ArgumentParser:
    command = add(name, summary, *_DEPLOYMENT, module="teach")
    command.set_defaults(action=name, mode=None, name=None, duration=None)
    command.add_argument(
        "--timeout", type=_duration, default="30s", help="wait this long for the daemon (default: 30s)"
    )
    return command


def _mode(add: Add) -> None:
    add = _commands(add("mode", "See and teach a running daemon's operating modes."), "action")
    _teaching(add, "list", "Show an entity's modes.").add_argument("target", metavar="ENTITY")
    flag = _teaching(add, "name", "Name a mode; later alerts use the name.").add_argument
    flag("target", metavar="ENTITY")
    flag("mode", type=int, metavar="ID", help="as `mode list` shows it")
    flag("name", metavar="NAME")
    for action, summary in [
        ("accept", "This incident is normal: stop alerting on its like."),
        ("reject", "Never learn this incident, and name it when it returns."),
    ]:
        flag = _teaching(add, action, summary).add_argument
        flag("target", metavar="INCIDENT")
        flag("--name", help="what to call the mode")
    _teaching(add, "reset", "Forget an entity's model.").add_argument("target", metavar="ENTITY")


def _mute(add: Add) -> None:
    flag = _teaching(add, "mute", "Stop alerts and learning for a while.").add_argument
    flag("target", metavar="PATTERN", help="entity names, such as 'db-*'")
    flag("--for", dest="duration", type=_duration, required=True, help="such as 2h; 0 lifts the mute")
