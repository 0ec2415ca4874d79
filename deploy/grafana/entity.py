"""The dashboard of one entity."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from deploy.grafana.panels import Panel, board, graph, number, scoped, variable


def _own(metric: str, by: str = "") -> str:
    """One line for the entity, whichever replica holds it at the time."""
    return f'max by ({by}) (streamkm_entity_{metric}{{entity="$entity"}})'


def entity() -> Dashboard:
    scores: list[Panel] = [
        number(
            "Score over threshold",
            "Of the latest row. Above 1 is anomalous.",
            "none",
            f"{_own('score')} / {_own('threshold')}",
            green=0,
            red=1,
        ).span(8),
        number(
            "Open incidents",
            "Anomalies and silences of this entity that have not resolved.",
            "short",
            f"count({_own('incident', 'incident')}) or 0 * {_own('warmup_ratio')}",
            green=0,
            red=1,
        ).span(8),
        number(
            "Warm-up", "The entity is scored once this is complete.", "percentunit", _own("warmup_ratio")
        ).span(8),
        graph(
            "Score and threshold",
            "The latest row at each scrape. Gaps are times when the entity was not among the most "
            "anomalous: list it in telemetry.pinned to keep its series. The status page names the causes.",
            "none",
            {"score": _own("score"), "threshold": _own("threshold")},
            span=24,
            log=True,
        ),
    ]
    model = [
        graph(
            "Inertia",
            "Recent mean squared distance to the nearest centroid, in standard deviations.",
            "none",
            {"inertia": _own("inertia")},
            log=True,
        ),
        graph(
            "Cluster sizes",
            "The share of recent rows in the largest cluster (01), the second largest, and so on.",
            "percentunit",
            {"{{rank}}": _own("cluster_size", "rank")},
            stacked=True,
        ),
        graph(
            "Drift",
            "Movement: how far the centroids have lately moved, in standard deviations. "
            "Shift: the share of rows that have changed cluster, from 0 to 1.",
            "none",
            {"{{kind}}": _own("drift", "kind")},
        ),
    ]
    frame = board("entity", "One entity's scores and model.", {"Scores": scores, "Model": model})
    return frame.with_variable(variable("entity", scoped("streamkm_entity_warmup_ratio")))
