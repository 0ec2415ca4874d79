// Where the data comes from, which page shows, and when it is brought up to date.

const REFRESH = 3000;

function liveSource() {
  const get = async (path, query = {}) => (await fetch(`api/${path}?${new URLSearchParams(query)}`)).json();
  return {
    live: true,
    has: (name) => name !== "*",
    overview: () => get("overview"),
    entities: (listing) => get("entities", listing),
    entity: (name) => get("entity", { name }),
    scope: ({ shards }) => (shards.length ? `shard${shards.length > 1 ? "s" : ""} ${shards.join(", ")} on this replica` : "this replica holds no shard: it is starting or standing by"),
  };
}

function reportSource({ overview, entities }) {
  const byName = new Map(entities.map((entity) => [entity.name, entity]));
  const some = entities.length < overview.entities ? `; pages for the ${entities.length} entities with the most incidents` : "";
  return {
    live: false,
    has: (name) => byName.has(name),
    overview: () => overview,
    entities({ q, offset }) {
      const found = entities.filter(({ name }) => name.toLowerCase().includes(q.toLowerCase()));
      return { total: found.length, items: found.slice(offset, offset + PAGE) };
    },
    entity: (name) => byName.get(name) ?? { error: "this report has no page for it" },
    scope: () => `backtest from ${moment(overview.start)} to ${moment(overview.time)}${some}`,
  };
}

// Swap a box's content, and keep the reader's place in whatever scrolls inside it.
function redraw(box, children) {
  const scrolling = () => [...box.querySelectorAll(".scroll")];
  const places = scrolling().map((node) => [node.scrollLeft, node.scrollTop]);
  box.replaceChildren();
  fill(box, {}, children);
  scrolling().forEach((node, i) => places[i] && node.scrollTo(...places[i]));
}

const report = JSON.parse(document.getElementById("report").textContent);
const source = report ? reportSource(report) : liveSource();
let refreshPage;

async function refresh() {
  const problem = document.getElementById("problem");
  try {
    const overview = await source.overview();
    document.getElementById("scope").textContent = `${source.scope(overview)} · times in ${Intl.DateTimeFormat().resolvedOptions().timeZone}`;
    await refreshPage(overview);
    problem.textContent = "";
  } catch (error) {
    problem.textContent = `Not up to date: ${error.message}`;
  }
}

function route() {
  const name = new URLSearchParams(location.hash.slice(1)).get("entity");
  const [page, refresher] = name ? entityPage(source, name) : overviewPage(source);
  refreshPage = refresher;
  clearCharts();
  document.title = name ? `${name} · streamkm` : "streamkm";
  document.querySelector("main").replaceChildren(...page);
  return refresh();
}

addEventListener("hashchange", route);
await route();
while (source.live) {
  await new Promise((resume) => setTimeout(resume, REFRESH));
  if (!document.hidden && getSelection().isCollapsed) await refresh();
}
