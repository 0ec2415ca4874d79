"""The dashboard of streamkm's own health."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from deploy.grafana.panels import board, graph, number

_LAG = "max by (topic, partition) (streamkm_consumer_lag_messages)"
_AGE = "time() - streamkm_checkpoint_timestamp_seconds"


def _rate(counter: str, by: str = "") -> str:
    return f"sum by ({by}) (rate({counter}[$__rate_interval]))"


def _reasons(counter: str) -> dict[str, str]:
    """A line for each reason, and a total that reads 0 while streamkm is up and there is none."""
    total = f"{_rate(counter)} or 0 * sum(streamkm_ready)"
    return {"total": total, "{{reason}}": _rate(counter, "reason")}


def daemon() -> Dashboard:
    now = [
        number("Ready replicas", "Standbys included.", "short", "sum(streamkm_ready)", red=0, green=1),
        number("Shards", "Shards that have an owner.", "short", "sum(streamkm_shards)", red=0, green=1),
        number("Messages", "Messages read each second.", "mps", _rate("streamkm_messages_total")),
        number("Lag", "Messages not yet read.", "short", "sum(streamkm_consumer_lag_messages)"),
        number(
            "Oldest checkpoint",
            "A new owner must rerun the input since then.",
            "s",
            f"max({_AGE})",
            green=0,
            orange=900,
        ),
        number(
            "Entity cap",
            "Entities of the fullest shard, as a share of the cap.",
            "percentunit",
            "max(streamkm_entity_cap_ratio)",
            green=0,
            orange=0.9,
            red=1,
        ),
    ]
    reading = [
        graph(
            "Throughput",
            "Messages read, and the rows that they make for the detector.",
            "cps",
            {"messages": _rate("streamkm_messages_total"), "rows": _rate("streamkm_vectors_total")},
            span=12,
        ),
        graph(
            "Lag by partition",
            "Messages not yet read, on the partitions that are furthest behind.",
            "short",
            {"{{topic}}/{{partition}}": f"topk(20, {_LAG})"},
            span=12,
        ),
        graph(
            "Rejected messages",
            "Messages that could not be decoded. The dead-letter topic has each one's position and reason.",
            "mps",
            _reasons("streamkm_rejects_total"),
            span=12,
        ),
        graph(
            "Dropped samples",
            "Samples and values that were decoded but left out.",
            "cps",
            _reasons("streamkm_dropped_total"),
            span=12,
        ),
    ]
    batches = _rate("streamkm_batch_seconds_bucket", "le")
    work = [
        graph(
            "Batch and commit time",
            "Time to decode, assemble and score a batch, and the slowest replica's latest commit.",
            "s",
            {
                "batch, median": f"histogram_quantile(0.5, {batches})",
                "batch, p99": f"histogram_quantile(0.99, {batches})",
                "commit": "max(streamkm_commit_seconds)",
            },
        ),
        graph(
            "CPU",
            "In cores. A replica works on one core, so near 100% it can go no faster.",
            "percentunit",
            {
                "{{instance}}": _rate("process_cpu_seconds_total", "instance"),
                "{{instance}}, refits": _rate("streamkm_refit_seconds_total", "instance"),
            },
        ),
        graph(
            "Memory",
            "Resident memory. It grows with the number of entities and of their metrics.",
            "bytes",
            {"{{instance}}": "process_resident_memory_bytes"},
        ),
    ]
    state = [
        graph("Checkpoint age", "Time since a replica last saved its models.", "s", {"{{instance}}": _AGE}),
        graph(
            "Checkpoint size",
            "What the latest checkpoint wrote. Unchanged models are not written again.",
            "bytes",
            {"{{instance}}": "streamkm_checkpoint_bytes"},
        ),
        graph(
            "Checkpoint and restore time",
            "The latest of each, on the slowest replica.",
            "s",
            {"checkpoint": "max(streamkm_checkpoint_seconds)", "restore": "max(streamkm_restore_seconds)"},
        ),
        graph(
            "Shards by replica",
            "A standby has none.",
            "short",
            {"{{instance}}": "streamkm_shards"},
            stacked=True,
        ),
        graph(
            "Rebalances",
            "Rebalances of the consumer group, per minute. Each start and stop of a replica causes some.",
            "opm",
            {"{{instance}}": f"60 * {_rate('streamkm_rebalances_total', 'instance')}"},
        ),
        graph(
            "Faults",
            "Troubles that the daemon survived, per minute. The runbook explains each kind.",
            "opm",
            {"{{kind}}": f"60 * {_rate('streamkm_faults_total', 'kind')}"},
        ),
    ]
    about = "Whether streamkm keeps up, and keeps its state."
    return board("daemon", about, {"Now": now, "Input": reading, "Work": work, "State and failover": state})
