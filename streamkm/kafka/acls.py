"""Which ACLs this client lacks. Asking changes nothing on the cluster."""

from collections.abc import Mapping, Sequence

from kafka import KafkaAdminClient, errors
from kafka.protocol.consumer import HeartbeatRequest
from kafka.protocol.producer import AddOffsetsToTxnRequest

from streamkm.errors import UserError
from streamkm.kafka import clients


def require(missing: Sequence[str]) -> None:
    if missing:
        raise UserError("this Kafka user lacks ACLs:" + "".join(f"\n  {acl}" for acl in missing))


def on_topics(admin: KafkaAdminClient, needs: Mapping[str, Sequence[str]]) -> list[str]:
    """Of a topic that does not exist, the broker tells only whether the client has any access to it."""
    missing = []
    for topic in admin.describe_topics(list(needs)):
        granted = [name.replace("_", "") for name in topic.get("authorized_operations") or ()]
        if granted or topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
            lacking = [operation for operation in needs[topic["name"]] if operation.upper() not in granted]
            missing += [f"{operation} on topic {topic['name']}" for operation in lacking]
    return sorted(missing)


def on_group(admin: KafkaAdminClient, group: str, transactional_ids: Sequence[str]) -> list[str]:
    """Send requests for a member and a producer that cannot exist. A broker checks its ACLs first."""
    missing = []
    heartbeat = HeartbeatRequest(group_id=group, generation_id=-1, member_id="streamkm-check")
    if clients.ask(admin, heartbeat) is errors.GroupAuthorizationFailedError:
        missing.append(f"Read on group {group}")
    for name in transactional_ids:
        request = AddOffsetsToTxnRequest(
            transactional_id=name, producer_id=-1, producer_epoch=-1, group_id=group
        )
        if clients.ask(admin, request) is errors.TransactionalIdAuthorizationFailedError:
            missing.append(f"Write on transactional id {name}")
    return missing
