// The before/after plot, the steps of occupancy, the bars and the runs, as SVG.

const WIDTH = 380;
const HEIGHT = 240;
const FRAME = { left: 54, right: WIDTH - 16, top: 16, bottom: HEIGHT - 38 };

function shape(name, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

// From 0 to a round number at or above `most`. Registers and bytes come in powers of two.
// `most` is `true` for a figure that is yes or no.
function axis(most, from, to) {
  if (most === true) return { ticks: [false, true], end: true, at: (value) => from + (to - from) * value };
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(most / 8)));
  const steps = Math.max(1, Math.ceil(most / step));
  return {
    ticks: Array.from({ length: steps + 1 }, (_, index) => index * step),
    end: steps * step,
    at: (value) => from + ((to - from) * value) / (steps * step),
  };
}

function tickLabel(value) {
  return value >= 1024 && value % 512 === 0 ? `${value / 1024}K` : worded(value);
}

function greatest(values, least) {
  return typeof values[0] === "boolean" || values.reduce((most, value) => Math.max(most, value), least);
}

// `across` and `up` are {most, title}. Bars have no scale across.
function chart(description, across, up) {
  const x = across && axis(across.most, FRAME.left, FRAME.right);
  const y = axis(up.most, FRAME.bottom, FRAME.top);
  const svg = shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": description });
  for (const tick of x?.ticks ?? []) {
    svg.append(shape("text", { x: x.at(tick), y: FRAME.bottom + 16, "text-anchor": "middle" }, tickLabel(tick)));
  }
  for (const tick of y.ticks) {
    svg.append(
      shape("line", { class: "grid", x1: FRAME.left, x2: FRAME.right, y1: y.at(tick), y2: y.at(tick) }),
      shape("text", { x: FRAME.left - 8, y: y.at(tick) + 4, "text-anchor": "end" }, tickLabel(tick)),
    );
  }
  const sideways = `translate(11 ${(FRAME.top + FRAME.bottom) / 2}) rotate(-90)`;
  svg.append(
    shape("text", { x: (FRAME.left + FRAME.right) / 2, y: HEIGHT - 4, "text-anchor": "middle" }, across?.title ?? ""),
    shape("text", { transform: sideways, "text-anchor": "middle" }, up.title),
  );
  return { svg, x, y };
}

// `points` are {before, after, row}, the worst first. Those that would overlap become one larger dot.
function beforeAndAfter(points, title, open) {
  const most = greatest(points.map(({ before, after }) => (before > after ? before : after)), 1);
  const description = `${title} before and after, for ${counted(points.length, data.row_noun)}`;
  const { svg, x, y } = chart(description, { most, title: `Base: ${title}` }, { most, title: "Head" });
  svg.append(shape("line", { class: "equal", x1: x.at(0), y1: y.at(0), x2: x.at(x.end), y2: y.at(y.end) }));
  const dots = new Map();
  for (const point of points) {
    const spot = Math.round(x.at(point.before) / 4) * HEIGHT + Math.round(y.at(point.after) / 4);
    const key = spot * data.statuses.length + point.row.rank;
    if (dots.has(key)) dots.get(key).others += 1;
    else dots.set(key, { ...point, others: 0 });
  }
  for (const { before, after, row, others } of [...dots.values()].reverse()) {
    const hint = shape("title", {}, `${row.name}: ${worded(before)} → ${worded(after)}${others ? `, and ${others} more` : ""}`);
    const dot = shape("circle", { class: row.status, cx: x.at(before), cy: y.at(after), r: 3.5 + Math.log10(1 + others) }, hint);
    dot.addEventListener("click", () => open(row));
    svg.append(dot);
  }
  return svg;
}

// `steps` are [up to this amount, waves]. `points` are {side, amount, waves, tone}, for one side or both.
function occupancySteps(steps, title, points) {
  const farthest = Math.max(16, ...points.map((point) => point.amount));
  const most = Math.min(Math.max(farthest * 1.5, steps[0][0] * 1.25), Math.max(farthest, steps.at(-1)[0]));
  const tallest = Math.max(steps[0][1], ...points.map((point) => point.waves));
  const places = points.map(({ side, amount, waves }) => `${counted(waves, "wave")} at ${amount}${side && ` in ${side}`}`);
  const { svg, x, y } = chart(`Occupancy against ${title}: ${places.join(", ")}`, { most, title }, { most: tallest, title: "Waves/SIMD" });
  const visible = steps.filter((_, index) => index === 0 || steps[index - 1][0] < x.end);
  const path = visible.map(([upTo, waves]) => `V${y.at(waves)}H${x.at(Math.min(upTo, x.end))}`).join("");
  svg.append(shape("path", { class: "steps", d: `M${x.at(0)} ${y.at(steps[0][1])}${path}` }));
  const [first, last] = [points[0], points.at(-1)];
  svg.append(shape("line", { class: "move", x1: x.at(first.amount), y1: y.at(first.waves), x2: x.at(last.amount), y2: y.at(last.waves) }));
  for (const { side, amount, waves, tone } of points) {
    const [cx, cy, above] = [x.at(amount), y.at(waves), side !== "base"];
    const middle = Math.min(Math.max(cx + (above ? 26 : -30), FRAME.left + 28), WIDTH - 36);
    svg.append(
      shape("circle", { class: `mark ${tone}`, cx, cy, r: above ? 4.5 : 5.5 }),
      shape("text", { class: "point", x: middle, y: cy + (above ? -7 : 18), "text-anchor": "middle" }, `${side} ${amount}`),
    );
  }
  return svg;
}

// `points` are as for the steps.
function bars(title, points) {
  const description = `${title}: ${points.map(({ side, amount }) => [worded(amount), side].filter(Boolean).join(" in ")).join(", ")}`;
  const { svg, y } = chart(description, null, { most: greatest(points.map((point) => point.amount), 1), title });
  points.forEach(({ side, amount, tone }, at) => {
    const x = FRAME.left + ((FRAME.right - FRAME.left) * (at + 1)) / (points.length + 1);
    svg.append(
      shape("rect", { class: `mark ${tone}`, x: x - 28, width: 56, y: y.at(amount), height: FRAME.bottom - y.at(amount) }),
      shape("text", { class: "point", x, y: y.at(amount) - 6, "text-anchor": "middle" }, worded(amount)),
      shape("text", { x, y: FRAME.bottom + 16, "text-anchor": "middle" }, side),
    );
  });
  return svg;
}

// As runs.html draws them.
function runsPlot({ paths, low, high, tone, description }) {
  return shape(
    "svg",
    { class: "runs", viewBox: "0 0 260 42", role: "img", "aria-label": description },
    shape("text", { y: 11 }, "base"),
    shape("text", { y: 25 }, "head"),
    shape("path", { class: "lanes", d: "M40 7H252M40 21H252" }),
    shape("path", { class: "dots", d: paths[0] }),
    shape("path", { class: `dots head ${tone}`, d: paths[1] }),
    shape("text", { x: 40, y: 39 }, low),
    shape("text", { x: 252, y: 39, "text-anchor": "end" }, high),
  );
}
