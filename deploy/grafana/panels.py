"""The kinds of panel and the frame that the dashboards share. Queries are given as {legend: PromQL}."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeVar

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = stat.Panel | table.Panel | timeseries.Panel
P = TypeVar("P", stat.Panel, table.Panel, timeseries.Panel)

_SOURCE = style.DataSourceRef(type_val="prometheus", uid="${datasource}")
_ENTITY_VIEW = (
    "/d/streamkm-entity?var-entity=${__data.fields.entity:percentencode}"
    "&${datasource:queryparam}&${job:queryparam}&${namespace:queryparam}&${__url_time_range}"
)


def number(title: str, about: str, unit: str, query: str, **colours: float) -> stat.Panel:
    """The present value, in the colour of the highest level that it has reached."""
    panel = _described(stat.Panel(), title, about, unit).span(4).height(4).thresholds(_levels(colours))
    latest = common.ReduceDataOptions().calcs(["lastNotNull"])
    panel.reduce_options(latest).graph_mode(style.BigValueGraphMode.NONE)
    return panel.with_target(_query(query).instant())


def graph(
    title: str,
    about: str,
    unit: str,
    queries: Mapping[str, str],
    *,
    span: int = 8,
    stacked: bool = False,
    log: bool = False,
) -> timeseries.Panel:
    panel = _described(timeseries.Panel(), title, about, unit).span(span).height(8)
    panel.legend(common.VizLegendOptions().show_legend(True).placement(style.LegendPlacement.BOTTOM))
    panel.tooltip(
        common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI).sort(style.SortOrder.DESCENDING)
    )
    panel.show_points(style.VisibilityMode.NEVER).fill_opacity(50 if stacked else 0)
    if stacked:
        panel.stacking(common.StackingConfig().mode(style.StackingMode.NORMAL))
    if log:
        panel.scale_distribution(common.ScaleDistributionConfig().type(style.ScaleDistribution.LOG).log(10))
    else:
        panel.min(0)
    for name, (legend, query) in zip("ABCD", queries.items(), strict=False):
        panel.with_target(_query(query, name).legend_format(legend).range())
    return panel


def entities(title: str, about: str, query: str, labels: Sequence[str], value: str) -> table.Panel:
    """A row for each series, highest value first, whose entity links to its own dashboard."""
    panel = _described(table.Panel(), title, about, "none").span(12).height(9).decimals(2).no_value("None")
    columns = {
        "excludeByName": {"Time": True},
        "indexByName": {name: place for place, name in enumerate([*labels, "Value"])},
        "renameByName": {"Value": value},
    }
    link = model.DynamicConfigValue("links", [{"title": "Show this entity", "url": _ENTITY_VIEW}])
    panel.with_transformation(model.DataTransformerConfig("organize", options=columns))
    panel.sort_by([common.TableSortByFieldState().display_name(value).desc(True)])
    panel.override_by_name("entity", [link])
    return panel.with_target(_query(query).instant().format(PromQueryFormat.TABLE))


def variable(label: str, series: str) -> dashboard.QueryVariable:
    choice = dashboard.QueryVariable(label).label(label.capitalize()).datasource(_SOURCE)
    choice.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED).sort(model.VariableSort.ALPHABETICAL_ASC)
    return choice.query(f"label_values({series}, {label})")


def board(name: str, about: str, rows: Mapping[str, Sequence[Panel]]) -> dashboard.Dashboard:
    frame = dashboard.Dashboard(f"streamkm / {name.capitalize()}").uid(f"streamkm-{name}").description(about)
    frame.tags(["streamkm"]).time("now-1h", "now").refresh("30s").tooltip(model.DashboardCursorSync.CROSSHAIR)
    others = dashboard.DashboardLink("streamkm").type(model.DashboardLinkType.DASHBOARDS).tags(["streamkm"])
    # The SDK's default would fold the links into a menu.
    others.build().placement = None  # type: ignore[assignment]
    frame.link(others.include_vars(True).keep_time(True))
    frame.with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    frame.with_variable(variable("job", "streamkm_ready"))
    # `.*` also matches where there is no such label, as outside Kubernetes.
    namespace = variable("namespace", 'streamkm_ready{job="$job"}').include_all(True).all_value(".*")
    frame.with_variable(namespace.current(model.VariableOption(text="All", value="$__all")))
    for row, (title, panels) in enumerate(rows.items(), 1):
        frame.with_row(dashboard.Row(title).id(100 * row))
        for identifier, panel in enumerate(panels, 100 * row + 1):
            frame.with_panel(panel.id(identifier))
    return frame


def scoped(query: str) -> str:
    """Confine every metric in a query to the chosen deployment."""

    def confine(selector: re.Match[str]) -> str:
        matchers = filter(None, ['job="$job", namespace=~"$namespace"', selector[2]])
        return f"{selector[1]}{{{', '.join(matchers)}}}"

    return re.sub(r"\b((?:streamkm|process)_\w+)(?:\{(.*?)\})?", confine, query)


def _described(panel: P, title: str, about: str, unit: str) -> P:
    return panel.title(title).description(about).unit(unit).datasource(_SOURCE)


def _query(query: str, name: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(name).datasource(_SOURCE).expr(scoped(query))


def _levels(colours: Mapping[str, float]) -> dashboard.ThresholdsConfig:
    steps = [model.Threshold(None, "text"), *(model.Threshold(at, colour) for colour, at in colours.items())]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)
