// The before/after plot and the occupancy staircase, as SVG.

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
function axis(most, from, to) {
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(most / 8)));
  const steps = Math.max(1, Math.ceil(most / step));
  return {
    ticks: Array.from({ length: steps + 1 }, (_, index) => index * step),
    end: steps * step,
    at: (value) => from + ((to - from) * value) / (steps * step),
  };
}

function tickLabel(value) {
  return value >= 1024 && value % 512 === 0 ? `${value / 1024}K` : value;
}

function chart(description, across, up) {
  const x = axis(across.most, FRAME.left, FRAME.right);
  const y = axis(up.most, FRAME.bottom, FRAME.top);
  const svg = shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": description });
  for (const tick of x.ticks) {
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
    shape("text", { x: (FRAME.left + FRAME.right) / 2, y: HEIGHT - 4, "text-anchor": "middle" }, across.title),
    shape("text", { transform: sideways, "text-anchor": "middle" }, up.title),
  );
  return { svg, x, y };
}

// `points` are {before, after, status, name}, the worst first. Those that would overlap become one larger dot.
function beforeAndAfter(points, title) {
  const most = points.reduce((most, point) => Math.max(most, point.before, point.after), 1);
  const description = `${title} before and after, for ${points.length} kernels`;
  const { svg, x, y } = chart(description, { most, title: `Base: ${title}` }, { most, title: "Head" });
  svg.append(shape("line", { class: "equal", x1: x.at(0), y1: y.at(0), x2: x.at(x.end), y2: y.at(y.end) }));
  const dots = new Map();
  for (const point of points) {
    const key = `${Math.round(x.at(point.before) / 4)} ${Math.round(y.at(point.after) / 4)} ${point.status}`;
    if (!dots.has(key)) dots.set(key, { ...point, others: -1 });
    dots.get(key).others += 1;
  }
  for (const dot of [...dots.values()].reverse()) {
    const hint = `${dot.name}: ${dot.before} → ${dot.after}${dot.others ? `, and ${dot.others} more` : ""}`;
    const r = 3.5 + Math.log10(1 + dot.others);
    svg.append(shape("circle", { class: dot.status, cx: x.at(dot.before), cy: y.at(dot.after), r }, shape("title", {}, hint)));
  }
  return svg;
}

// `steps` are [up to this amount, waves]. `base` and `head` are {amount, waves}.
function staircase(steps, title, base, head) {
  const known = [base, head].filter((point) => point.amount !== null && point.waves !== null);
  const farthest = Math.max(16, ...known.map((point) => point.amount));
  const most = Math.min(Math.max(farthest * 1.5, steps[0][0] * 1.25), Math.max(farthest, steps.at(-1)[0]));
  const description = `Occupancy against ${title}: ${base.waves} waves at ${base.amount} in the base, ${head.waves} at ${head.amount} in head`;
  const tallest = Math.max(steps[0][1], base.waves, head.waves);
  const { svg, x, y } = chart(description, { most, title }, { most: tallest, title: "Waves/SIMD" });
  const visible = steps.filter((_, index) => index === 0 || steps[index - 1][0] < x.end);
  const path = visible.map(([upTo, waves]) => `V${y.at(waves)}H${x.at(Math.min(upTo, x.end))}`).join("");
  svg.append(shape("path", { class: "stairs", d: `M${x.at(0)} ${y.at(steps[0][1])}${path}` }));
  if (known.length === 2) {
    svg.append(shape("line", { class: "move", x1: x.at(base.amount), y1: y.at(base.waves), x2: x.at(head.amount), y2: y.at(head.waves) }));
  }
  for (const point of known) {
    const [side, above] = point === base ? ["base", false] : ["head", true];
    const [cx, cy] = [x.at(point.amount), y.at(point.waves)];
    const middle = Math.min(Math.max(cx + (above ? 26 : -30), FRAME.left + 28), WIDTH - 36);
    svg.append(
      shape("circle", { class: side, cx, cy, r: above ? 4.5 : 5.5 }),
      shape("text", { class: "point", x: middle, y: cy + (above ? -8 : 18), "text-anchor": "middle" }, `${side} ${point.amount}`),
    );
  }
  return svg;
}

