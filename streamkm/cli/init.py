"""`streamkm init`: sample a topic or a file, and write a commented config for it."""

import math
import sys
import textwrap
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import yaml

from streamkm import registry
from streamkm.config import Config, load
from streamkm.errors import UserError
from streamkm.files import reading
from streamkm.files.messages import is_container
from streamkm.files.source import opened
from streamkm.formats.decoder import Decoder
from streamkm.formats.points import usual_entity_tags
from streamkm.formats.settings import InputSettings
from streamkm.formats.suggest import suggest
from streamkm.incidents.wording import printable
from streamkm.kafka import history
from streamkm.recognise import recognised
from streamkm.records import Messages
from streamkm.rows import Samples
from streamkm.survey import Survey, footprint, strays, survey

MESSAGES, VALUES = 100_000, 4_000_000  # the most that a sample holds
PROBED = 400  # messages that the settings are recognised from
LISTED = 40  # names in a comment
BASE_BYTES = 500e6  # the process, its kernels and its buffers


class Sample(NamedTuple):
    settings: InputSettings
    samples: Samples
    origin: str
    keying: str = "A file does not show this: run init on the topic."


def main(options: Namespace) -> None:
    config = load(options)
    if options.output and options.output.exists() and not options.force:
        raise UserError(f"{options.output} exists: name another file, or pass --force to replace it")
    sample = _from_file(options.file, config.input) if options.file else _from_topics(config)
    text = "".join(f"{line}\n" for line in _lines(sample, config))
    if not options.output:
        sys.stdout.write(text)
        return
    with options.output.open("w" if options.force else "x", encoding="utf-8") as file:
        file.write(text)
    print(f"Wrote {options.output}. Read it, then pass it to run or replay with --config.", file=sys.stderr)


def _from_file(name: str, settings: InputSettings) -> Sample:
    with opened(name) as source:
        found = reading.sample(source, settings)
        as_json = is_container(source.head())  # its records are handed over as JSON
    if isinstance(found, Messages):
        settings = settings.model_copy(update={"format": "json"}) if as_json else settings
        return _decoded({name: found}, settings, source.name)[0]
    tags = settings.entity_tags or ((found.entity_column,) if found.entity_column else ())
    mapping = settings.mapping.model_copy(update={"partial": not found.whole})
    settings = settings.model_copy(update={"format": "json", "entity_tags": tags, "mapping": mapping})
    return Sample(settings, found.samples, f"the first {len(found.samples):,} rows of {source.name}")


def _from_topics(config: Config) -> Sample:
    topics = config.input.topics
    batches = history.sample(config.kafka, topics, 1000)
    size = sum(len(batch.data) for batch in batches.values()) / max(sum(map(len, batches.values())), 1)
    batches = history.sample(config.kafka, topics, min(MESSAGES, int(40 * VALUES / max(size, 1))))
    sample, parts = _decoded(batches, config.input, f"topic {', '.join(topics)}")
    keyed = False
    if not all(batch.keyed.all() for batch in batches.values()):
        keying = "Not so here: there are messages without a key."
    elif count := strays(parts):
        keying = f"Not so here: {count} of the entities are on several partitions."
    elif sum(map(bool, parts.values())) < 2 or len(topics) > 1 or config.input.model_by:
        keying = "Messages have keys. Set this if, in every topic, the key is the entity alone."
    elif len(sample.samples) < 10 * len(set(sample.samples.entity.codes.tolist())):
        keying = "Messages have keys, but each entity has too few in the sample to tell."
    else:
        keyed, keying = True, "In the sample, every message has a key and every entity one partition."
    return sample._replace(
        settings=sample.settings.model_copy(update={"keyed_by_entity": keyed}), keying=keying
    )


def _decoded(
    batches: dict[str, Messages], settings: InputSettings, origin: str
) -> tuple[Sample, dict[str, Samples]]:
    total = sum(map(len, batches.values()))
    if not total:
        raise UserError(f"there are no messages in {origin} to sample")
    payloads = [batch[i] for batch in batches.values() for i in range(0, len(batch), total // PROBED + 1)]
    likely = suggest(Messages.of(payloads))
    if "format" not in settings.model_fields_set:
        settings = settings.model_copy(update={"format": likely or "json"})
    schemas = registry.schemas(settings)
    settings = recognised(settings, payloads, schemas)
    decoder = Decoder(settings, schemas)
    decoded = {source: decoder.decode(batch) for source, batch in batches.items()}
    parts = {source: each.samples for source, each in decoded.items()}
    samples = Samples.join(list(parts.values()))
    rejects = [reject.detail for each in decoded.values() for reject in each.rejects]
    if not len(samples.value):
        advice = f"try --format {likely}" if likely not in (None, settings.format) else "see docs/formats.md"
        reason = rejects[0] if rejects else "no field holds a number"
        raise UserError(f"nothing in {origin} could be read as {settings.format} ({reason}): {advice}")
    origin = f"{total:,} messages of {origin}"
    if rejects:
        origin += f", of which {len(rejects):,} could not be read (the first: {rejects[0]})"
    return Sample(settings, samples, origin), parts


def _lines(sample: Sample, config: Config) -> Iterator[str]:
    found = survey(sample.samples, sample.settings.whole)
    yield from _comment(0, f"Written by streamkm init from {sample.origin}.")
    yield from _comment(
        0, f"Entities in the sample: {found.entities:,}. Series in each: about {found.width:,}."
    )
    each = footprint(found, config.detector.max_metrics, sample.settings.whole)
    yield from _comment(
        0,
        f"Memory estimate: {math.ceil((BASE_BYTES + each * found.entities) / 1e6):,} MB, "
        f"and {math.ceil(each / 1e3):,} MB for each further 1,000 entities.",
    )
    if "bootstrap_servers" in config.kafka.model_fields_set:
        yield from ("", "kafka:  # security settings are not copied here")
        yield f"  bootstrap_servers: {_yaml(config.kafka.bootstrap_servers)}"
    yield from ("", "input:", *_input(sample), "", "assemble:", *_assemble(found, sample.settings.whole))
    if found.widest > min(config.detector.max_metrics, config.assemble.max_series):
        yield from _comment(
            2,
            f"One entity has {found.widest:,} series, which is past detector.max_metrics or "
            "assemble.max_series. Exclude or aggregate some, or those that come last are dropped.",
        )


def _input(sample: Sample) -> Iterator[str]:
    settings = sample.settings
    yield f"  topics: {_yaml(settings.topics)}"
    yield f"  format: {settings.format}"
    if settings.entity_tags:
        yield from _comment(2, "Each value of this is an entity, with its own model and incidents.")
        yield f"  entity_tags: {_yaml(settings.entity_tags)}"
    else:
        usual = ", ".join(usual_entity_tags(settings))
        yield from _comment(2, f"No one tag names every entity, so the first present of these does: {usual}.")
        yield "  entity_tags: []"
    yield from _comment(2, f"Replicas can share the partitions if each entity stays on one. {sample.keying}")
    yield f"  keyed_by_entity: {_yaml(settings.keyed_by_entity)}"
    written = dict.fromkeys(["topics", "format", "entity_tags", "keyed_by_entity"], True)
    rest = settings.model_dump(
        mode="json", exclude_defaults=True, exclude={**written, "registry": {"password"}}
    )
    for key, value in rest.items():
        if not isinstance(value, dict):
            yield f"  {key}: {_yaml(value)}"
        elif value:
            yield from (f"  {key}:", *(f"    {inner}: {_yaml(item)}" for inner, item in value.items()))


def _assemble(found: Survey, whole: bool) -> Iterator[str]:
    interval = f"{found.interval:f}".rstrip("0").rstrip(".") + "s" if found.interval else "unknown"
    if whole:
        yield from _comment(
            2, f"Messages are whole vectors and keep their times. Their interval: {interval}."
        )
    elif found.regular:
        yield from _comment(2, "Samples are joined into buckets this wide. Without it, the width is learned.")
        yield f"  interval: {interval}"
    else:
        yield from _comment(2, f"Each entity's interval is learned. The sample's usual one: {interval}.")
    if found.counters:
        yield from _comment(2, f"Known as counters, and watched as rates: {_listed(found.counters)}")
    if found.rising:
        yield from _comment(2, "These only rise. Uncomment the running totals, but no leak or filling disk.")
        yield from ("  counters:", *(f"  # - {_yaml(name)}" for name in found.rising))
    else:
        yield "  counters: []  # no other metric in the sample only rises"
    if found.falling:
        yield f"  gauges: {_yaml(found.falling)}  # named like counters, but they often fall"
    if found.skipped:
        yield from _comment(2, f"Left out, unless `include` names them: {_listed(found.skipped)}")
    if found.repeated:
        yield from _comment(2, "Uncomment a rule to watch one metric in place of a series for each value.")
        yield "  aggregate:"
    for tags, patterns in found.repeated.items():
        yield f"  # - {{over: {_yaml(tags)}, using: mean, metrics: {_yaml(patterns)}}}"


def _yaml(value: object) -> str:
    """One line of YAML, in which all text is quoted."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, str):
        return yaml.safe_dump(
            value, default_style='"', width=math.inf, allow_unicode=value.isprintable()
        ).strip()
    return str(value).lower()


def _comment(indent: int, text: str) -> list[str]:
    prefix = " " * indent + "# "
    return textwrap.wrap(
        printable(text), 110, initial_indent=prefix, subsequent_indent=prefix, break_on_hyphens=False
    )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:LISTED]) + (f" and {len(names) - LISTED} more" if len(names) > LISTED else "")
