"""Which shards this replica owns."""

import logging
import time
from collections.abc import Callable, Collection
from contextlib import closing
from threading import Event
from typing import Any

from kafka import TopicPartition
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.errors import InconsistentGroupProtocolError, KafkaError, RetriableError
from kafka.structs import ConsumerGroupMetadata

from streamkm.errors import UnavailableError
from streamkm.kafka import clients
from streamkm.kafka.layout import REFRESH_SECONDS, Layout
from streamkm.records import Vitals

log = logging.getLogger(__name__)


class FencedError(Exception):
    """The shard is no longer this replica's to write."""


class _Assignor(CooperativeStickyAssignor):  # type: ignore[misc]
    def __init__(self, keyed: bool, owned: Callable[[], Collection[object]]) -> None:
        super().__init__()
        # The broker admits only members that share a protocol name, so two shard modes never run at once.
        self.name = "cooperative-sticky-keyed" if keyed else "cooperative-sticky"
        self._owned = owned

    def metadata(self, topics: Collection[str]) -> Any:
        # Left alone, an evicted member would come back claiming shards that have a new owner.
        self.member_assignment = self._owned()
        return super().metadata(topics)


class Group:
    """Membership of the consumer group, which deals out the state topic's partitions, one for each shard.

    The member fetches nothing. `attend` runs on a thread of its own, so that no step, commit or restore
    delays a heartbeat or a rebalance. `working` tells whether the loop still has a shard open.
    """

    def __init__(self, layout: Layout, working: Callable[[int], bool], vitals: Vitals) -> None:
        self.assigned: frozenset[int] = frozenset()
        self.held: frozenset[int] = frozenset()  # those, and any that are being handed over
        self.unready = "joining the consumer group"
        self._membership = ConsumerGroupMetadata()
        self._layout, self._working, self._vitals = layout, working, vitals

    def lease(self, shard: int) -> ConsumerGroupMetadata:
        """What the broker checks a commit against.

        It is that of the last completed join. After an eviction the client's own has generation -1,
        which the broker takes for a writer outside the group, and accepts.
        """
        membership = self._membership
        if shard not in self.held:
            raise FencedError("the consumer group has given the shard to another replica")
        return membership

    def attend(self, leave: Event) -> None:
        while not (self._layout.shards or leave.is_set()):
            leave.wait(0.05)
        while not leave.is_set():
            try:
                with clients.explained(), closing(self._member()) as consumer:
                    # This waits for the topic's metadata, without which a leader would deal out nothing.
                    consumer.beginning_offsets([TopicPartition(self._layout.names.state, 0)])
                    while not leave.is_set():
                        self._poll(consumer, leave)
            except InconsistentGroupProtocolError:
                self._drop_out(
                    f"the group {self._layout.names.group} has members with another input.keyed_by_entity, "
                    "or of another program: stop them first, or set delivery.name"
                )
            except (UnavailableError, KafkaError) as error:
                self._drop_out(str(error))
            leave.wait(1)
        self.assigned = self.held = frozenset()

    def _member(self) -> Any:
        session, handover = self._layout.delivery.session_timeout, self._layout.delivery.shutdown_timeout
        consumer: Any = clients.consumer(
            self._layout.kafka,
            group_id=self._layout.names.group,
            partition_assignment_strategy=[_Assignor(self._layout.keyed, lambda: consumer.assignment())],
            session_timeout_ms=int(1000 * session),
            heartbeat_interval_ms=int(100 * session),
            max_poll_interval_ms=int(1000 * (handover + 3 * session)),
            metadata_max_age_ms=1000 * REFRESH_SECONDS,
        )
        consumer.subscribe([self._layout.names.state])
        return consumer

    def _poll(self, consumer: Any, leave: Event) -> None:
        try:
            # The consumer's own poll would fetch, and would rejoin before a revoked shard was handed over.
            joined = consumer._coordinator.poll(timeout_ms=1000)
        except RetriableError:  # The coordinator is moving to another broker, where the membership holds.
            joined = False
            leave.wait(0.1)
        membership = consumer.group_metadata()
        if membership.generation_id < 0 or membership.member_id != self._membership.member_id:
            self.assigned = self.held = frozenset()
        if not joined or membership.generation_id < 0:
            return  # Straight back: the client throws away a join that ends between two polls.
        if membership != self._membership:
            self._vitals.rebalances += membership.generation_id != self._membership.generation_id
            self._membership, self.unready = membership, ""
            self._settle(frozenset(partition.partition for partition in consumer.assignment()))
        else:
            leave.wait(0.1)

    def _settle(self, assigned: frozenset[int]) -> None:
        """Give revoked shards time for a checkpoint. They go to their next owners at the next join."""
        if assigned != self.assigned or not assigned:
            log.info("shards assigned" if assigned else "standing by", extra={"shards": sorted(assigned)})
        self.held, self.assigned = self.held | assigned, assigned
        deadline = time.monotonic() + self._layout.delivery.shutdown_timeout
        while any(map(self._working, self.held - assigned)) and time.monotonic() < deadline:
            time.sleep(0.05)
        self.held = assigned

    def _drop_out(self, reason: str) -> None:
        self.assigned = self.held = frozenset()
        self.unready = reason
        log.warning("cannot join the consumer group", extra={"reason": reason})
