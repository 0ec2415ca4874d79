// One entity: its score, the metrics behind it, its modes and its incidents.

const COLUMNS = 40;

function modeTable(modes) {
  // The metrics that tell the modes apart come first.
  const column = (metric) => modes.map((mode) => mode.centre[metric]);
  const spread = (metric) => {
    const values = column(metric).filter(Number.isFinite);
    return (Math.max(...values) - Math.min(...values)) / (Math.max(...values.map(Math.abs)) || 1);
  };
  const metrics = Object.keys(modes[0].centre).sort((a, b) => spread(b) - spread(a)).slice(0, COLUMNS);
  const label = (mode) => [
    el("span", { class: "dot", style: `background: ${modeColour(mode.id)}` }),
    mode.name,
    mode.name !== `mode-${mode.id}` && soft(` ${mode.id} `),
    mode.standing !== "learned" && [" ", badge(mode.standing)],
  ];
  const row = (mode) => [label(mode), bar(mode.share), ...metrics.map((metric) => numbers(column(metric))(mode.centre[metric]))];
  return el("div", { class: "scroll modes" }, table(["Mode", "Share of time", ...metrics], modes.map(row)));
}

function entityView(entity) {
  const { open, recent } = entity.incidents;
  const incidents = { total: open.total + recent.total, items: [...open.items, ...recent.items] };
  const { time, score, threshold } = entity.scores;
  const dashed = { dash: [5, 4], width: 1.2 };
  const metric = ({ name, cause, time, value, expected }) =>
    el(
      "div",
      {},
      el("div", { class: "caption" }, el("h3", {}, name), cause && badge("cause", "critical")),
      timeChart(140, time, [[curve("value", "accent"), value], [curve("expected", "expected", { width: 1 }), expected]], incidents.items),
    );
  const facts = `last row ${moment(entity.heard)} · inertia ${number(entity.inertia)} · centroid movement ${number(entity.movement, 2)} · occupancy shift ${number(entity.shift, 2)}`;
  const waiting = soft(entity.state === "retired" ? "Its model was retired." : "None yet: the model is warming up.");
  return [
    line(el("h1", {}, entity.name), badge(entity.state), entity.warm < 1 && soft(bar(entity.warm)), entity.state !== "retired" && soft(facts)),
    card(
      "Score against threshold",
      "incidents are shaded; drag to zoom, double-click to go back",
      score.some(Number.isFinite) ? timeChart(190, time, [[curve("score", "accent"), score], [curve("threshold", "critical", dashed), threshold]], incidents.items) : soft(time.length ? "None yet: the model is warming up." : "No rows in this replica's history."),
    ),
    entity.metrics.length > 0 && card("Metrics against expected", "causes first", el("div", { class: "multiples" }, entity.metrics.map(metric))),
    el(
      "div",
      { class: "columns" },
      card("Operating modes", "the centroids, in the metrics' own units", entity.modes.length ? modeTable(entity.modes) : waiting.cloneNode(true)),
      card("Map", entity.map ? `recent points and cells; shows ${percent(entity.map.variance)} of the variance` : "", entity.map ? modeMap(entity.map, entity.modes) : waiting),
    ),
    card("Incidents", "teach it with streamkm mode accept or reject", incidentList(incidents, "None.", () => false)),
  ];
}

function entityPage(source, name) {
  const page = el("div", { class: "stack" });
  async function refresh() {
    if (zoomed || page.querySelector(".u-over:hover")) return;
    const entity = await source.entity(name);
    if (!page.isConnected) return;
    clearCharts();
    redraw(page, entity.error ? [el("h1", {}, name), soft(`Not found: ${entity.error}.`)] : entityView(entity));
  }
  return [[el("a", { href: "#" }, "← All entities"), page], refresh];
}
