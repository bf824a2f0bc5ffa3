// Filters, sorts and pages the rows that explorer.py wrote. Strings from the data only ever become text nodes.

const PAGE_SIZE = 100;
const STAIRCASES = 2;

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");

function element(name, properties, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children);
  return node;
}

const data = JSON.parse(byId("data").textContent);
const metrics = data.metrics.map((metric, index) => ({ ...metric, index }));
const metricOf = Object.fromEntries(metrics.map((metric) => [metric.key, metric]));
const statuses = Object.keys(data.counts);
const rows = data.rows.map(([status, ...rest]) => {
  const [name, fullName, place, url, binary, target, note] = rest.slice(0, 7).map((position) => data.texts[position]);
  const [base, head, tones, edited, share, stairs] = rest.slice(7);
  return { status, name, fullName, place, url, binary, target, note, base, head, tones, edited, share, stairs: data.stairs[stairs] };
});
const targets = [...new Set(rows.map((row) => row.target))].sort();
const view = { rows: [], columns: [], sortBy: null, descending: false, page: 0 };

// Figures

const valueIn = (side, metric) => (side ? side[metric.index] : null);
const valuesOf = (row, metric) => [...new Set([row.base, row.head].filter(Boolean).map((side) => side[metric.index]))];
const titleOf = (metric) => metric.title + (metric.unit && ` (${metric.unit})`);

function figure(value) {
  if (value === null) return "-";
  return typeof value === "boolean" ? ["no", "yes"][+value] : String(value);
}

// Moved, or worth knowing of a kernel that has one side only.
function matters(row, metric) {
  if (row.base && row.head) return valuesOf(row, metric).filter((value) => value !== null).length > 1;
  return Boolean((row.head ?? row.base)[metric.index]);
}

// Columns: each has a title, makes a cell, and gives the values to sort by.

function textColumn(title, textOf) {
  return { title, cell: (row) => element("td", {}, textOf(row)), order: (row) => [textOf(row)] };
}

function metricColumn(metric) {
  const tones = { b: "figure bad", g: "figure good", " ": "figure" };
  return {
    title: titleOf(metric),
    numeric: true,
    cell: (row) => element("td", { className: tones[row.tones[metric.index]] }, valuesOf(row, metric).map(figure).join(" → ")),
    order(row) {
      const values = valuesOf(row, metric);
      const sign = metric.more_is_worse ? 1 : -1;
      const latest = values.at(-1) ?? -sign * Infinity;
      return [values.includes(null) ? 0 : sign * (latest - values[0]), sign * latest];
    },
  };
}

const statusColumn = {
  title: "Status",
  cell: (row) => element("td", { className: `status ${row.status}` }, row.status),
  order: (row) => [statuses.indexOf(row.status)],
};

const kernelColumn = {
  title: "Kernel",
  cell(row) {
    const name = element("button", { type: "button", ariaExpanded: "false", onclick: () => toggle(name, row) }, row.name);
    const place = row.url ? element("a", { href: row.url }, row.place) : element("span", { className: "muted" }, row.place);
    const note = element("span", {}, row.note && `(${row.note})`);
    return element("td", { className: "kernel" }, name, " ", place, " ", note);
  },
  order: (row) => [row.name.toLowerCase()],
};

const shareColumn = {
  title: "GPU time",
  numeric: true,
  cell: (row) => element("td", { className: "figure" }, row.share === null ? "-" : `${row.share.toFixed(1)}%`),
  order: (row) => [row.share ?? -1],
};

const always = ["occupancy", "vgpr", "scratch"];
const counters = metrics.filter((metric) => metric.key !== "code_size");
view.columns = [
  statusColumn,
  kernelColumn,
  data.several_binaries && textColumn("Binary", (row) => row.binary),
  textColumn("Target", (row) => row.target),
  ...counters.filter((metric) => always.includes(metric.key) || rows.some((row) => matters(row, metric))).map(metricColumn),
  rows.some((row) => row.share !== null) && shareColumn,
  rows.some((row) => row.edited !== null) && textColumn("Edited", (row) => figure(row.edited)),
].filter(Boolean);

// One kernel

function staircaseOf(row) {
  const metric = metricOf[row.stairs.metric];
  const [base, head] = [row.base, row.head].map((side) => ({ amount: valueIn(side, metric), waves: valueIn(side, metricOf.occupancy) }));
  const caption = element(
    "figcaption",
    {},
    element("code", { title: row.fullName }, `${row.name} ${row.place}`),
    element("span", { className: "muted" }, [row.target, row.stairs.advice].filter(Boolean).join(": ")),
  );
  return element("figure", { className: "card staircase" }, caption, staircase(row.stairs.steps, titleOf(metric), base, head));
}

function details(row) {
  const line = (tag, title, ...values) =>
    element("tr", {}, element("th", { scope: "row" }, title), ...values.map((value) => element(tag, { className: "figure" }, value)));
  const figures = metrics.map((metric) => line("td", titleOf(metric), figure(valueIn(row.base, metric)), figure(valueIn(row.head, metric))));
  const content = element(
    "div",
    {},
    element("p", {}, element("code", {}, row.fullName), " in ", element("code", {}, row.binary)),
    element("table", {}, line("th", "", "Base", "Head"), ...figures),
    row.stairs ? staircaseOf(row) : "",
  );
  return element("tr", { className: "detail" }, element("td", { colSpan: view.columns.length }, content));
}

function toggle(button, row) {
  const opens = button.ariaExpanded === "false";
  button.ariaExpanded = String(opens);
  if (opens) button.closest("tr").after(details(row));
  else button.closest("tr").nextElementSibling.remove();
}

// The view

function chosenRows() {
  const wanted = new Set([...byId("statuses").querySelectorAll(":checked")].map((box) => box.value));
  const target = byId("target").value;
  const found = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean).map((word) => {
    return new Set(data.texts.filter((text) => text.toLowerCase().includes(word)));
  });
  const holds = (row, texts) => [row.name, row.fullName, row.place, row.binary, row.target, row.note].some((text) => texts.has(text));
  return rows.filter((row) => wanted.has(row.status) && (!target || row.target === target) && found.every((texts) => holds(row, texts)));
}

function sorted(chosen) {
  if (!view.sortBy) return chosen;
  const compare = (a, b) => (a > b) - (a < b);
  const sign = view.descending ? -1 : 1;
  return chosen
    .map((row) => [view.sortBy.order(row), row])
    .sort(([a], [b]) => sign * (compare(a[0], b[0]) || compare(a[1], b[1])))
    .map(([, row]) => row);
}

function drawPlot() {
  const metric = metrics[byId("metric").value];
  const points = view.rows
    .map((row) => ({ before: valueIn(row.base, metric), after: valueIn(row.head, metric), status: row.status, name: row.name }))
    .filter((point) => point.before !== null && point.after !== null);
  byId("points").replaceChildren(beforeAndAfter(points, titleOf(metric)));
}

function drawPage(page) {
  view.page = page;
  const first = page * PAGE_SIZE;
  const shown = view.rows.slice(first, first + PAGE_SIZE);
  byId("kernels").tBodies[0].replaceChildren(...shown.map((row) => element("tr", {}, ...view.columns.map((column) => column.cell(row)))));
  const unlisted = Object.values(data.counts).reduce((sum, count) => sum + count, 0) - rows.length;
  byId("shown").textContent =
    (shown.length ? `${number(first + 1)}–${number(first + shown.length)} of ${number(view.rows.length)}.` : "No kernel matches.") +
    (unlisted ? ` Another ${number(unlisted)} are listed only in the JSON and CSV.` : "");
  byId("previous").hidden = byId("next").hidden = view.rows.length <= PAGE_SIZE;
  byId("previous").disabled = page === 0;
  byId("next").disabled = first + PAGE_SIZE >= view.rows.length;
}

function firstRegressed() {
  const byKernel = new Map();
  for (const row of view.rows) {
    if (row.stairs && row.tones[metricOf.occupancy.index] === "b" && !byKernel.has(row.name + row.place)) byKernel.set(row.name + row.place, row);
  }
  return [...byKernel.values()].slice(0, STAIRCASES);
}

function draw() {
  view.rows = sorted(chosenRows());
  byId("charts").replaceChildren(byId("plot"), ...firstRegressed().map(staircaseOf));
  drawPlot();
  drawPage(0);
}

function turnPage(by) {
  drawPage(view.page + by);
  byId("kernels").scrollIntoView();
}

// Controls

function header(column) {
  const cell = element("th", { scope: "col", className: column.numeric ? "figure" : "" });
  function sort() {
    view.descending = view.sortBy === column ? !view.descending : Boolean(column.numeric);
    view.sortBy = column;
    for (const other of cell.parentElement.children) other.ariaSort = null;
    cell.ariaSort = view.descending ? "descending" : "ascending";
    draw();
  }
  cell.append(element("button", { type: "button", onclick: sort }, column.title));
  return cell;
}

function statusBox(status) {
  const listed = rows.some((row) => row.status === status);
  const checked = listed && (status !== "unchanged" || statuses.length === 1 || rows.some((row) => row.status === status && row.note));
  const box = element("input", { type: "checkbox", value: status, checked, disabled: !listed });
  return element("label", { className: status }, box, `${number(data.counts[status])} ${status}`);
}

const plotted = metrics.filter((metric) => metric.key !== "dynamic_stack");
const movers = (metric) => rows.filter((row) => row.base && row.head && matters(row, metric)).length;
const telling = [metricOf.vgpr, metricOf.scratch, metricOf.lds].sort((a, b) => movers(b) - movers(a))[0];
byId("metric").append(...plotted.map((metric) => new Option(metric.title, metric.index, false, metric === telling)));
byId("target").append(...targets.map((target) => new Option(target, target)));
byId("target").hidden = targets.length < 2;
byId("statuses").append(...statuses.map(statusBox));
byId("kernels").tHead.append(element("tr", {}, ...view.columns.map(header)));
byId("charts").hidden = !rows.some((row) => row.base && row.head && row.status !== "unchanged");

byId("filters").addEventListener("input", draw);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("metric").addEventListener("input", drawPlot);
byId("previous").addEventListener("click", () => turnPage(-1));
byId("next").addEventListener("click", () => turnPage(1));
byId("explorer").hidden = false;
draw();
