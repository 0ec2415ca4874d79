"""The shards that this replica has open, kept in step with what the group assigns."""

import gc
import logging
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial

from kafka.errors import KafkaError, ProducerFencedError

from streamkm.errors import UnavailableError
from streamkm.kafka import clients
from streamkm.kafka.background import background
from streamkm.kafka.group import FencedError
from streamkm.kafka.history import ExpiredError
from streamkm.kafka.ledger import Ledger
from streamkm.records import Vitals

log = logging.getLogger(__name__)

_CALM_SECONDS = 1.0
_CLOSE_SECONDS = 3.0


class Shards:
    """`claim` restores a shard. It runs in the background, so that the others go on meanwhile."""

    def __init__(self, claim: Callable[[int], Ledger], vitals: Vitals) -> None:
        self.open: dict[int, Ledger] = {}
        self._claim, self._vitals = claim, vitals
        self._claims: dict[int, Future[Ledger]] = {}
        self._calm = 0.0  # after a failure, no claim starts before this time

    def follow(self, wanted: Collection[int], held: Collection[int]) -> None:
        """Claim what is wanted. Give up the rest: after a checkpoint while it is held, else at once."""
        for shard in [shard for shard, claim in self._claims.items() if claim.done()]:
            with self.guarded(shard, "restore_failed"):
                self.open[shard] = self._claims.pop(shard).result()
                self._vitals.checkpoint_time = self._vitals.checkpoint_time or time.time()
        for shard, ledger in list(self.open.items()):
            with self.guarded(shard):
                if shard not in held:
                    raise FencedError("this replica is no longer a member of the consumer group")
                if ledger.tend(leaving=shard not in wanted) and shard not in wanted:
                    self._drop(shard)
                    log.info("shard released", extra={"shard": shard})
        if (
            absent := set(wanted) - self.open.keys() - self._claims.keys()
        ) and time.monotonic() >= self._calm:
            if self._calm:
                gc.collect()  # The error that ended a shard keeps its models alive, in a cycle.
            for shard in absent:
                self._claims[shard] = background(partial(self._claim, shard))

    @contextmanager
    def guarded(self, shard: int, fault: str = "commit_failed") -> Iterator[None]:
        """Drop the shard if the work fails: its models have learned from steps that may be taken again."""
        try:
            with clients.explained():
                yield
        except (FencedError, KafkaError, UnavailableError, ExpiredError) as error:
            # The client wraps the error of an earlier request in that of the next.
            fenced = any(isinstance(one, FencedError | ProducerFencedError) for one in (error, *error.args))
            self._vitals.faults["fenced" if fenced else fault] += 1
            log.warning(
                "a shard has gone to another replica" if fenced else "a shard failed, and will be restored",
                extra={"shard": shard, "error": str(error)},
            )
            self._drop(shard)
            self._calm = time.monotonic() + _CALM_SECONDS

    def close(self) -> None:
        """Restores end soon once their shards are no longer held."""
        finished, _ = wait(self._claims.values(), _CLOSE_SECONDS)
        for claim in finished:
            if not claim.exception():
                claim.result().close()
        for shard in list(self.open):
            self._drop(shard)

    def _drop(self, shard: int) -> None:
        if ledger := self.open.pop(shard, None):
            ledger.close()
        if not self.open:
            self._vitals.checkpoint_time, self._vitals.lag = 0.0, {}
