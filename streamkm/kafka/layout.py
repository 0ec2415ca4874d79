"""Which input partitions there are, and which shard reads each."""

import logging
from collections import Counter
from itertools import chain
from threading import Event

from kafka import TopicPartition

from streamkm.errors import UnavailableError, UserError
from streamkm.formats.settings import InputSettings
from streamkm.kafka import clients, topics
from streamkm.kafka.settings import DeliverySettings, KafkaSettings, OutputSettings
from streamkm.records import Vitals

log = logging.getLogger(__name__)

REFRESH_SECONDS = 10


class Layout:
    """A deployment on its cluster. Any thread may read it while `watch` keeps it up to date."""

    def __init__(
        self, kafka: KafkaSettings, input: InputSettings, output: OutputSettings, delivery: DeliverySettings
    ) -> None:
        if input.keyed_by_entity and input.model_by:
            raise UserError(
                "input.model_by would split a shared model over the shards of input.keyed_by_entity: "
                "unset one of the two"
            )
        self.kafka, self.output, self.delivery, self.keyed = kafka, output, delivery, input.keyed_by_entity
        self.names = topics.Names.of(input.topics, output, delivery)
        self.control = clients.source(TopicPartition(self.names.control, 0))
        self.shards: list[list[str]] = []  # each one's sources; empty until all topics exist
        self.unready = "connecting to Kafka"

    def watch(self, closing: Event, vitals: Vitals) -> None:
        """Wait for the broker and the input, then follow added partitions and remake deleted topics."""
        while not closing.is_set():
            try:
                self._survey(vitals)
            except UnavailableError as error:
                self.unready = str(error)
                log.warning("waiting for Kafka", extra={"reason": self.unready})
            except UserError as error:
                if not self.shards:
                    raise
                log.error("the topics need attention", extra={"reason": str(error)})
            closing.wait(1 if self.unready else REFRESH_SECONDS)

    def sources(self, shard: int) -> list[str]:
        """None for a shard that has gone, with an input topic that was made anew with fewer partitions."""
        return [*chain(*self.shards[shard : shard + 1])]

    def plan(self) -> list[list[str]]:
        """Each shard's sources, as the cluster stands now."""
        partitions = topics.partitions(self.kafka, self.names.inputs)
        sizes = Counter(partition.topic for partition in partitions)
        if self.keyed and len(set(sizes.values())) > 1:
            raise UserError(
                "input.keyed_by_entity needs the same number of partitions in every input topic, or an "
                f"entity would be split over shards; they have {dict(sizes)}: even them out, or unset it"
            )
        shards: list[list[str]] = [[] for _ in range(max(sizes.values()) if self.keyed else 1)]
        for partition in partitions:
            shards[partition.partition % len(shards)].append(clients.source(partition))
        return shards

    def _survey(self, vitals: Vitals) -> None:
        shards = self.plan()
        if not self.shards:
            topics.authorize(self.kafka, self.names, len(shards))
        topics.ensure(self.kafka, self.names, len(shards), self.output.replication)
        if self.shards and (added := sorted({*chain(*shards)} - {*chain(*self.shards)})):
            vitals.faults["partitions_added"] += len(added)
            moves = ", and entities that move to them will warm up again" if self.keyed else ""
            log.warning(f"partitions were added to the input{moves}", extra={"sources": added})
        self.shards, self.unready = shards, ""
