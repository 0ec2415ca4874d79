"""The dashboard of the whole fleet."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from deploy.grafana.panels import Panel, board, entities, graph, number

_WARM = 'streamkm_models{state="warm"}'
_RATIO = "max by (entity) (streamkm_entity_score / streamkm_entity_threshold)"
_SCORED = "streamkm_score_ratio_bucket"
_SHOWN = "Only the most anomalous entities of each replica, and the pinned ones, have series."


def _mean(metric: str, by: str = "") -> str:
    """Join the replicas' means, each weighted by its number of warm models."""
    weighted = f"{metric} * on (namespace, instance) group_left () {_WARM}"
    return f"sum by ({by}) ({weighted}) / scalar(sum({_WARM}))"


def fleet() -> Dashboard:
    now: list[Panel] = [
        number(
            "Open incidents",
            "Anomalies and silences that have not resolved.",
            "short",
            "sum(streamkm_open_incidents)",
            green=0,
            orange=1,
        ),
        number(
            "Critical",
            "Open incidents of critical severity.",
            "short",
            'sum(streamkm_open_incidents{severity="critical"})',
            green=0,
            red=1,
        ),
        number("Entities", "Entities that streamkm tracks.", "short", "sum(streamkm_entities)"),
        number(
            "Silent",
            "Entities that have stopped reporting.",
            "short",
            'sum(streamkm_entities{state="silent"})',
            green=0,
            orange=1,
        ),
        number(
            "Warm-up",
            "Mean progress of the models through their warm-up. A model scores nothing until it is through.",
            "percentunit",
            "sum(streamkm_warmup_ratio * sum without (state) (streamkm_models)) / sum(streamkm_models)",
        ),
        number(
            "Lag",
            "Messages not yet read. With much lag, this page shows the past.",
            "short",
            "sum(streamkm_consumer_lag_messages)",
        ),
        entities(
            "Incidents",
            f"Open incidents. {_SHOWN} The status page lists them all.",
            "max by (entity, kind, severity, incident) (streamkm_entity_incident)"
            f" * on (entity) group_left () ({_RATIO} or 0 * max by (entity) (streamkm_entity_incident))",
            ["entity", "kind", "severity", "incident"],
            "score / threshold",
        ),
        entities(
            "Most anomalous entities",
            f"Each entity's highest score over threshold in the time range. Above 1 is anomalous. {_SHOWN}",
            f"topk(20, max_over_time(({_RATIO})[$__range:$__interval]))",
            ["entity"],
            "peak score / threshold",
        ),
    ]
    history = [
        graph(
            "Open incidents",
            "Many at once point to a shared cause.",
            "short",
            {"{{kind}}, {{severity}}": "sum by (kind, severity) (streamkm_open_incidents)"},
            span=12,
            stacked=True,
        ),
        graph(
            "Score over threshold",
            f"Above 1 is anomalous. {_SHOWN}",
            "none",
            {"{{entity}}": f"{_RATIO} and topk(10, max_over_time(({_RATIO})[$__range:$__interval] @ end()))"},
            span=12,
            log=True,
        ),
        graph(
            "Alert events",
            "Events written to the alert topic, per minute.",
            "opm",
            {"{{state}}": "60 * sum by (state) (rate(streamkm_alerts_total[$__rate_interval]))"},
        ),
        graph(
            "Anomalous rows",
            "The share of scored rows above their threshold.",
            "percentunit",
            {
                "anomalous": f'1 - sum(rate({_SCORED}{{le=~"1|1.0"}}[$__rate_interval]))'
                f' / sum(rate({_SCORED}{{le="+Inf"}}[$__rate_interval]))'
            },
        ),
        graph(
            "Entities by state",
            "Entities that are warming are not yet watched.",
            "short",
            {"{{state}}": "sum by (state) (streamkm_entities)"},
            stacked=True,
        ),
    ]
    models = [
        graph(
            "Inertia",
            "Mean squared distance to the nearest centroid, in standard deviations. One outage lifts the "
            "mean; the median rises only when most of the fleet leaves its centroids.",
            "none",
            {"mean": _mean("streamkm_inertia"), "median": _mean("streamkm_inertia_median")},
            log=True,
        ),
        graph(
            "Cluster sizes",
            "The share of recent rows in a model's largest cluster (01), its second largest, and so on, "
            "averaged over the models.",
            "percentunit",
            {"{{rank}}": _mean("streamkm_cluster_size", "rank")},
            stacked=True,
        ),
        graph(
            "Drift",
            "Movement: how far the centroids have lately moved, in standard deviations. "
            "Shift: the share of rows that have changed cluster, from 0 to 1.",
            "none",
            {"{{kind}}": _mean("streamkm_drift", "kind")},
        ),
    ]
    about = "Incidents and models of every entity that streamkm watches."
    return board("fleet", about, {"Now": now, "Over time": history, "Models": models})
