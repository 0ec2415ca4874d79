"""What a step says to the world, as Kafka records."""

import base64
import json
from collections.abc import Iterable

from streamkm.alerts import Reply
from streamkm.kafka import clients
from streamkm.kafka.layout import Layout
from streamkm.kafka.writer import Record
from streamkm.records import DeadLetter, Outcome

_PAYLOAD_BYTES = 512 << 10


def records(outcome: Outcome, damaged: Iterable[DeadLetter], layout: Layout) -> list[Record]:
    """`damaged` are record batches that never reached the pipeline."""
    names, letters = layout.names, [*damaged, *outcome.dead_letters]
    payloads, count = layout.output.dead_letter_payload, [("shards", b"%d" % len(layout.shards))]
    return [
        *(Record(names.alerts, alert.entity.encode(), alert.encode()) for alert in outcome.alerts),
        *(Record(names.dead_letters, one.source.encode(), _report(one, payloads)) for one in letters),
        *(
            Record(names.replies, one.command.encode(), _fitted(one), one.shard, count)
            for one in outcome.replies
        ),
    ]


def _fitted(reply: Reply) -> bytes:
    """A record that the broker refuses would stop the shard for good."""
    if len(whole := reply.encode()) <= _PAYLOAD_BYTES:
        return whole
    modes = tuple(mode.model_copy(update={"centre": {}}) for mode in reply.modes)
    message = f"{reply.message}; their values are too many to send: see the status page"
    return reply.model_copy(update={"modes": modes, "message": message}).encode()


def _report(letter: DeadLetter, payload: bool) -> bytes:
    place = clients.partition(letter.source)
    report = {"topic": place.topic, "partition": place.partition, "offset": int(letter.position)}
    report |= {"reason": letter.reason, "detail": letter.detail, "size": len(letter.payload)}
    if payload:
        report["payload"] = base64.b64encode(letter.payload[:_PAYLOAD_BYTES]).decode()
    return json.dumps(report).encode()
