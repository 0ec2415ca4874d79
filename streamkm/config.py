"""Settings from flags, which beat the environment, which beats the YAML file."""

import os
from argparse import Namespace
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import Field, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from streamkm import logs
from streamkm.errors import UserError
from streamkm.kafka.settings import DeliverySettings, KafkaSettings, OutputSettings
from streamkm.logs import LogSettings
from streamkm.pipeline import PipelineSettings
from streamkm.settings import Section
from streamkm.telemetry.settings import AlertmanagerSettings, TelemetrySettings
from streamkm.web.settings import StatusSettings

_PREFIX = "STREAMKM_"
_FLAGS = {
    "bootstrap_servers": "kafka.bootstrap_servers",
    "topic": "input.topics",
    "format": "input.format",
    "alerts_topic": "output.alerts_topic",
    "listen": "telemetry.listen",
    "sensitivity": "detector.sensitivity",
}


class Config(PipelineSettings):
    kafka: KafkaSettings = Field(default_factory=KafkaSettings)
    output: OutputSettings = Field(default_factory=OutputSettings)
    delivery: DeliverySettings = Field(default_factory=DeliverySettings)
    telemetry: TelemetrySettings = Field(default_factory=TelemetrySettings)
    status: StatusSettings = Field(default_factory=StatusSettings)
    alertmanager: AlertmanagerSettings = Field(default_factory=AlertmanagerSettings)
    log: LogSettings = Field(default_factory=LogSettings)


def load(options: Namespace) -> Config:
    """Read a command's settings, and start logging by them."""
    config = resolve(getattr(options, "config", None), os.environ, vars(options))
    logs.configure(config.log)
    return config


def resolve(file: Path | None, environment: Mapping[str, str], flags: Mapping[str, object]) -> Config:
    values = _parse(file.read_bytes(), str(file)) if file else {}
    if not isinstance(values, dict):
        raise UserError(f"{file} must hold sections such as `input:`, with their keys indented below them")
    origins: dict[str, str] = {}
    given = [(f"--{flag.replace('_', '-')}", key, flags.get(flag)) for flag, key in _FLAGS.items()]
    for origin, key, value in [*_variables(environment), *given]:
        if value is not None:
            values, origins[key] = _with(values, key.split("."), value), origin
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        problems = dict.fromkeys(_explain(problem, origins, file) for problem in error.errors())
        raise UserError("\n  ".join(["the settings are not valid:", *problems])) from None


def keys(section: type[Section] = Config, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every setting by its dotted key. A list of sections is followed by the keys of its items."""
    for name, field in section.model_fields.items():
        yield prefix + name, field
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Section):
                yield from keys(kind, f"{prefix}{name}.")


class _Loader(yaml.BaseLoader):
    """Leaves scalars as text, for each setting to read by its type: YAML would make 22:30 a number."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for place, (key, _) in enumerate(node.value):
            if key.value in names[:place]:
                raise yaml.MarkedYAMLError(
                    problem=f"the key `{key.value}` is given twice", problem_mark=key.start_mark
                )
        values = super().construct_mapping(node, deep)
        scalars = {key.value: value.value for key, value in node.value if getattr(value, "style", "") is None}
        nulls = {key: None for key, text in scalars.items() if text in ("null", "~")}
        return {key: value for key, value in (values | nulls).items() if scalars.get(key) != ""}


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader) or {}
    except yaml.MarkedYAMLError as error:  # its own message quotes the line, which may hold a secret
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        alias = "alias" in f"{error.context} {error.problem}"  # as that would be quoted too
        problem = "put a value that starts with * in quotes" if alias else error.problem
        raise UserError(f"{origin} is not valid YAML, at line {line}: {problem}") from None
    except yaml.YAMLError as error:
        raise UserError(f"{origin} is not text: save it as UTF-8") from error


def _variables(environment: Mapping[str, str]) -> Iterator[tuple[str, str, object]]:
    """Other names with the prefix are not ours: Kubernetes sets STREAMKM_PORT for our service."""
    lists = {key for key, field in keys() if isinstance(field.default, tuple | dict)}
    for name, text in sorted(environment.items()):
        key = name.removeprefix(_PREFIX).lower().replace("__", ".")
        if name.startswith(_PREFIX) and text and ("." in key or key in lists):
            structured = key in lists and text.startswith(("[", "{")) and text.endswith(("]", "}"))
            yield name, key, _parse(text, name) if structured else text


def _with(values: object, path: list[str], value: object) -> Any:
    if not path:
        return value
    section = values if isinstance(values, dict) else {}
    return section | {path[0]: _with(section.get(path[0]), path[1:], value)}


def _explain(problem: ErrorDetails, origins: Mapping[str, str], file: Path | None) -> str:
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    place = "".join(f".{part}" if isinstance(part, str) else f"[{part}]" for part in problem["loc"])[1:]
    origin = next((origin for given, origin in origins.items() if f"{given}.".startswith(f"{key}.")), file)
    if problem["type"] == "extra_forbidden":
        fix = f"there is no such setting; {_nearest(key)}"
    elif problem["type"] == "model_type":
        fix = "this is a section: write its keys indented below it"
    elif problem["type"] == "tuple_type":
        fix = "this is a list: start each of its items with `- `"
    else:
        fix = problem["msg"].removeprefix("Value error, ")
    return f"{place or 'settings'}{f' (from {origin})' if origin else ''}: {fix}"


def _nearest(key: str) -> str:
    section, _, name = key.rpartition(".")
    known = [other.rpartition(".") for other, _ in keys()]
    siblings = [leaf for parent, _, leaf in known if parent == section]
    elsewhere = ["".join(other) for other in known if other[2] == name]
    near = [
        f"{section}.{leaf}".lstrip(".") for leaf in get_close_matches(name.lower(), siblings, n=1, cutoff=0.7)
    ]
    if guesses := elsewhere or near:
        return f"did you mean {' or '.join(guesses)}?"
    return f"{section or 'the top level'} takes {', '.join(siblings)}"
