// The 2-D map: recent points, centroids, and the cell around each centroid.

const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const modeColour = (id) => `oklch(64% 0.15 ${(250 + 137.5 * id) % 360})`;

// The part of a polygon that is nearer to `own` than to `other`.
function nearer(polygon, own, other) {
  const lead = ([x, y]) => (x - other[0]) ** 2 + (y - other[1]) ** 2 - (x - own[0]) ** 2 - (y - own[1]) ** 2;
  return polygon.flatMap((from, i) => {
    const to = polygon[(i + 1) % polygon.length];
    const [a, b] = [lead(from), lead(to)];
    const crossing = from.map((start, axis) => start + ((to[axis] - start) * a) / (a - b));
    return [...(a >= 0 ? [from] : []), ...(a * b < 0 ? [crossing] : [])];
  });
}

function modeMap({ points, centroids }, modes) {
  const [width, height] = [520, 390];
  const extent = (axis) => {
    const values = [...points, ...centroids].map((point) => point[axis]);
    const [least, most] = [Math.min(...values), Math.max(...values)];
    const margin = 0.08 * (most - least || 1);
    return [least - margin, most + margin];
  };
  const [[left, right], [bottom, top]] = [extent(0), extent(1)];
  const place = ([x, y, id]) => [(width * (x - left)) / (right - left), (height * (top - y)) / (top - bottom), id];
  const [dots, sites] = [points.map(place), centroids.map(place)];
  // Cells are cut before the axes are stretched, which would change what is nearest.
  const frame = [[left, bottom], [right, bottom], [right, top], [left, top]];
  const corners = (site) => centroids.reduce((polygon, other) => (other === site ? polygon : nearer(polygon, site, other)), frame);
  const name = (id) => modes.find((mode) => mode.id === id)?.name ?? `mode-${id}`;
  const cell = (site) =>
    svg(
      "polygon",
      { points: corners(site).flatMap((corner) => place(corner).slice(0, 2)).join(" "), fill: modeColour(site[2]), "fill-opacity": 0.12, stroke: "var(--card)", "stroke-width": 2 },
      svg("title", {}, name(site[2])),
    );
  const dot = ([cx, cy, id], i) => svg("circle", { cx, cy, r: 2.6, fill: modeColour(id), opacity: 0.35 + (0.55 * i) / dots.length });
  const centroid = ([cx, cy, id]) => [
    svg("circle", { cx, cy, r: 6, fill: modeColour(id), stroke: "var(--card)", "stroke-width": 2 }),
    svg("text", { x: cx, y: cy - 10, "text-anchor": "middle" }, name(id).replace(/^mode-(?=\d+$)/, "")),
  ];
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Map of modes" }, centroids.map(cell), dots.map(dot), sites.map(centroid));
}
