// The first page: incidents and the list of entities, and in a report the sweep and figures too.

const PAGE = 50;
const listing = { q: "", offset: 0 };

function entityTable({ total, items }, reload) {
  const turn = (label, by, possible) => {
    const button = el("button", possible ? {} : { disabled: "" }, label);
    button.onclick = () => reload((listing.offset += by));
    return button;
  };
  const end = listing.offset + items.length;
  const row = (entity) => [link(entity.name), badge(entity.state), bar(entity.warm ?? 0), number(entity.movement, 2), number(entity.shift, 2)];
  const heads = ["Entity", "State", "Warm-up", el("span", { title: DRIFT.movement }, "Movement"), el("span", { title: DRIFT.shift }, "Shift")];
  return [
    el("div", { class: "scroll", style: "max-height: 760px" }, table(heads, items.map(row))),
    el(
      "div",
      { class: "line pager" },
      soft(total ? `${count(listing.offset + 1)} to ${count(end)} of ${count(total)}` : "No entity matches."),
      total > PAGE && [el("span", { class: "end" }), turn("Previous", -PAGE, listing.offset > 0), turn("Next", PAGE, end < total)],
    ),
  ];
}

const DRIFT = {
  movement: "Drift: how far the centroids have moved of late",
  shift: "Drift: how much the shares of time in each mode have changed",
};

function backtest({ sweep, figures, sensitivity }) {
  const labelled = sweep.some((row) => "recall" in row);
  const shares = [["precision", "normal"], ["recall", "warning"]].map(([key, tone]) => [curve(key, tone, { value: (_, share) => percent(share) }), key]);
  return el(
    "div",
    { class: "multiples" },
    sweep.length > 0 && card("Incidents a week", `this run used sensitivity ${sensitivity}`, sweepChart(sweep, [[curve("incidents a week", "accent"), "incidents_per_week"]], false)),
    labelled && card("Against your labels", "alarms that were outages, and outages caught", sweepChart(sweep, shares, true)),
    Object.keys(figures).length > 0 && card("Detection figures", "", table(["Figure", "Value"], Object.entries(figures).map(([name, value]) => [name, number(value)]))),
  );
}

// Returns the page, and a function that brings it up to date and leaves the search box alone.
function overviewPage(source) {
  const [top, incidents, entities] = [el("div", { class: "stack" }), el("div", { class: "stack" }), el("div")];
  const search = el("input", { type: "search", placeholder: "Search", "aria-label": "Search entities", class: "end", value: listing.q });
  async function list() {
    const asked = { ...listing };
    const found = await source.entities(asked);
    if (asked.q === listing.q && asked.offset === listing.offset) redraw(entities, entityTable(found, list));
  }
  search.oninput = () => list(Object.assign(listing, { q: search.value, offset: 0 }));

  async function refresh(overview) {
    const { open, recent } = overview.incidents;
    const totals = source.live
      ? [["Open incidents", count(open.total)], ["Recently resolved", count(recent.total)], ["Entities", count(overview.entities)], ["Latest row", moment(overview.time)]]
      : [["Incidents", count(overview.opened)], ["Entities", count(overview.entities)], ["Rows", count(overview.rows)], ["Span", duration(overview.time - overview.start)]];
    redraw(top, [tiles(totals), !source.live && backtest(overview)]);
    redraw(incidents, [
      card(source.live ? "Open incidents" : "Open at the end", "", incidentList(open, "None. All is quiet.", source.has)),
      card("Resolved incidents", "newest first", incidentList(recent, "None so far.", source.has)),
    ]);
    await list();
  }
  return [[top, el("div", { class: "columns" }, incidents, card("Entities", search, entities))], refresh];
}
