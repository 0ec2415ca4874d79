"""`streamkm check`: try all that `run` would need, and change nothing."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http.client import HTTPException

from streamkm import registry
from streamkm.alertmanager import Replica
from streamkm.config import Config, load
from streamkm.errors import UserError
from streamkm.formats.decoder import Decoder
from streamkm.formats.points import RefusalError
from streamkm.formats.suggest import suggest
from streamkm.incidents.wording import printable
from streamkm.kafka import clients, history, topics
from streamkm.kafka.layout import Layout

_SAMPLE = 200


def main(options: Namespace) -> None:
    config = load(options)
    layout = Layout(config.kafka, config.input, config.output, config.delivery)
    failed: list[str] = []

    def passes(subject: str, check: Callable[[], str]) -> bool:
        try:
            verdict, finding = "ok", check()
        except UserError as error:
            verdict, finding = "FAILED", str(error)
            failed.append(subject)
        print(f"{verdict:8}{subject}: " + "\n        ".join(map(printable, finding.split("\n"))), flush=True)
        return verdict == "ok"

    if passes("settings", partial(_settings, config, layout.names)) and not options.offline:
        decodable = config.input.format != "avro" or passes("Schema Registry", partial(_registry, config))
        if passes("Kafka", partial(_brokers, config)):
            allowed = passes("ACLs", partial(_acls, config, layout))
            if allowed and passes("topics", partial(_topics, config, layout)) and decodable:
                passes("messages", partial(_messages, config))
        for url in config.alertmanager.urls:
            replica = Replica(str(url.get_secret_value()), config.alertmanager)
            passes("Alertmanager", partial(_alertmanager, replica))
    if failed:
        raise UserError(f"the check failed: {', '.join(failed)}")


def _settings(config: Config, names: topics.Names) -> str:
    clients.connection(config.kafka)
    registry.schemas(config.input)
    return f"valid; the deployment is named {names.group}"


def _registry(config: Config) -> str:
    with suppress(RefusalError):  # it answered, and has no such schema
        registry.Registry(config.input.registry).schema(1)
    return f"{config.input.registry.url} answers"


def _brokers(config: Config) -> str:
    with clients.reported(), clients.admin(config.kafka) as admin:
        brokers = [f"{broker['host']}:{broker['port']}" for broker in admin.describe_cluster()["brokers"]]
    return f"connected over {config.kafka.protocol}; the brokers are {', '.join(brokers)}"


def _acls(config: Config, layout: Layout) -> str:
    shards = 1
    with suppress(UserError):  # the next check reports it
        shards = len(layout.plan())
    topics.authorize(config.kafka, layout.names, shards)
    return "none is missing"


def _topics(config: Config, layout: Layout) -> str:
    shards = layout.plan()
    absent = topics.ensure(config.kafka, layout.names, len(shards), config.output.replication, dry_run=True)
    found = f"input partitions: {sum(map(len, shards))}; shards: {len(shards)}"
    return f"{found}; `run` will create {', '.join(absent)}" if absent else found


def _messages(config: Config) -> str:
    samples = list(history.sample(config.kafka, config.input.topics, _SAMPLE).values())
    if not (total := sum(map(len, samples))):
        return "none yet, so the format was not tried"
    decoder = Decoder(config.input, registry.schemas(config.input))
    decoded = [decoder.decode(messages) for messages in samples]
    rejects = Counter(reject.detail for part in decoded for reject in part.rejects)
    finding = f"{total - rejects.total()} of the newest {total} decode as {config.input.format}"
    finding += "".join(f"\n{count} refused: {detail}" for detail, count in rejects.most_common(3))
    if 2 * rejects.total() > total:
        other = suggest(max(samples, key=len))
        raise UserError(
            finding + (f"\ntry --format {other}" if other not in (None, config.input.format) else "")
        )
    if config.input.keyed_by_entity and not all(messages.keyed.all() for messages in samples):
        raise UserError("input.keyed_by_entity is set, but some messages have no key: unset it")
    entities = {part.samples.entity[row] for part in decoded for row in range(len(part.samples))}
    return f"{finding}\nentities among them: {len(entities)}, such as {min(entities, default='-')}"


def _alertmanager(replica: Replica) -> str:
    try:
        replica.post([])
    except (OSError, HTTPException) as error:
        raise UserError(f"cannot post to {replica.name} ({error}): check alertmanager.urls") from None
    return f"{replica.name} takes alerts"
