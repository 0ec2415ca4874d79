// Line charts, by uPlot. Those on one page share their cursor and their zoom.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const plots = new Set();
let zoomed = false;

function clearCharts() {
  for (const plot of plots) plot.destroy();
  plots.clear();
  zoomed = false;
}

// A chart is drawn once its box has a width, and again when that changes.
function chart(height, options, data) {
  const box = el("div", { style: `min-height: ${height + 22}px` });
  const axis = { stroke: colour("soft"), font: "11px system-ui, sans-serif", grid: { stroke: colour("line"), width: 1 }, ticks: { show: false } };
  let plot;
  const sizes = new ResizeObserver(() => {
    if (!box.isConnected) return sizes.disconnect();
    const size = { width: box.clientWidth, height };
    if (plot) return plot.setSize(size);
    plot = new uPlot({ ...options, ...size, axes: options.axes.map((own) => ({ ...axis, ...own })) }, data, box);
    plots.add(plot);
  });
  sizes.observe(box);
  return box;
}

const curve = (label, tone, more = {}) => ({ label, stroke: colour(tone), width: 1.4, value: (_, value) => number(value), ...more });

// An axis as wide as its labels.
const numbered = {
  size: (_, labels) => Math.max(44, 12 + 7 * Math.max(...(labels ?? []).map((label) => label.length))),
  values: (_, ticks) => ticks.map(numbers(ticks)),
};

// uPlot's own range would flatten values on a large offset.
function padded(_, least, most) {
  const margin = 0.08 * (most - least || Math.abs(most) || 1);
  return [least >= 0 ? Math.max(least - margin, 0) : least - margin, most + margin];
}

// A tick at midnight shows the date, and any other the time.
function tickTime(tick) {
  const date = new Date(1000 * tick);
  if (!date.getHours() && !date.getMinutes() && !date.getSeconds()) return clock(tick, { month: "short", day: "numeric" });
  return clock(tick, { timeStyle: date.getSeconds() ? "medium" : "short" });
}

function shade(plot, incidents) {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.globalAlpha = 0.13;
  for (const { since, until, kind } of incidents) {
    const left = Math.max(plot.valToPos(since, "x", true), bbox.left);
    const right = Math.min(until ? plot.valToPos(until, "x", true) : Infinity, bbox.left + bbox.width);
    ctx.fillStyle = colour(kind === "silence" ? "warning" : "critical");
    if (right >= left) ctx.fillRect(left, bbox.top, Math.max(right - left, 2), bbox.height);
  }
  ctx.restore();
}

// Lines break where history has a hole, rather than claim to know what lay in it.
function holes(plot, _, first, last, gaps) {
  const times = plot.data[0];
  const steps = times.slice(1).map((time, i) => time - times[i]);
  const usual = [...steps].sort((a, b) => a - b)[Math.floor(0.9 * steps.length)];
  const wide = steps.flatMap((step, i) => (step > 10 * usual && i >= first && i < last ? [[times[i], times[i + 1]]] : []));
  return [...gaps, ...wide.map((ends) => ends.map((time) => plot.valToPos(time, "x", true)))].sort((a, b) => a[0] - b[0]);
}

function timeChart(height, time, curves, incidents) {
  const format = numbers(curves.flatMap(([, values]) => values));
  const options = {
    scales: { y: { range: padded } },
    series: [{ label: "time", value: (_, value) => moment(value) }, ...curves.map(([series]) => ({ ...series, gaps: holes, value: (_, value) => format(value) }))],
    axes: [{ space: 70, size: 26, values: (_, ticks) => ticks.map(tickTime) }, numbered],
    cursor: { y: false, sync: { key: "time" } },
    hooks: {
      drawAxes: [(plot) => shade(plot, incidents)],
      setScale: [(plot, key) => key === "x" && (zoomed = plot.scales.x.min > time[0] || plot.scales.x.max < time.at(-1))],
    },
  };
  return chart(height, options, [time, ...curves.map(([, values]) => values)]);
}

const marked = (ticks) => ({ splits: (_, __, least, most) => ticks.filter((tick) => least <= tick && tick <= most), filter: (_, splits) => splits });

// Counts span several powers of ten, and shares do not.
function sweepChart(sweep, curves, shares) {
  const options = {
    scales: { x: { time: false, distr: 3, range: (_, least, most) => [least, most] }, y: { distr: shares ? 1 : 4, range: (_, __, most) => [0, shares ? 1.05 : 1.5 * most || 1] } },
    series: [{ label: "sensitivity", value: (_, value) => number(value) }, ...curves.map(([series]) => series)],
    axes: [{ ...marked([0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30]), values: numbered.values, label: "sensitivity", labelFont: "12px system-ui, sans-serif", size: 24 }, shares ? { values: (_, ticks) => ticks.map(percent) } : { ...numbered, ...marked([0, 1, 10, 100, 1e3, 1e4, 1e5]) }],
    cursor: { y: false, drag: { x: false } },
  };
  return chart(220, options, ["sensitivity", ...curves.map(([, key]) => key)].map((key) => sweep.map((row) => row[key] ?? null)));
}
