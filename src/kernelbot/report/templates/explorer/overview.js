// The charts above a comparison's table: one figure before and after, and the first kernels that need a look.

const PREVIEWS = 2;

const plottable = metrics.filter((metric) => metric.key !== "dynamic_stack");
const hasMoves = rows.some((row) => row.base && row.head && (row.status !== "unchanged" || row.findings.length));
byId("charts").hidden = !hasMoves;
byId("metric").append(...plottable.map((metric) => new Option(metric.title, metric.key)));
byId("metric").addEventListener("change", ({ target: { value } }) => go({ figure: value }));

// Unless the reader has chosen, it is the figure of the kernel that the chosen or the gravest finding is about.
function plottedIn(view) {
  const finding = findings[view.finding] ?? findings.find((each) => each.severity !== "advice" && each.rows.some(isPaired));
  const first = finding?.rows.find(isPaired) ?? rows.find(isPaired);
  return metricOf.get(view.figure) ?? first.figure;
}

function isPaired(row) {
  return row.base !== null && row.head !== null;
}

function drawOverview(view, chosen) {
  if (!hasMoves) return;
  const metric = plottedIn(view);
  const points = chosen
    .map((row) => ({ before: valueIn(row.base, metric), after: valueIn(row.head, metric), row }))
    .filter((point) => point.before !== null && point.after !== null);
  byId("metric").value = metric.key;
  byId("points").replaceChildren(beforeAndAfter(points, titleOf(metric), (row) => go({ kernel: row.id })));
  byId("previews").replaceChildren(...previewed(chosen).map((row) => chartOf(row, kernelLink(row))));
}

// A kernel's other targets would mostly repeat its chart.
function previewed(chosen) {
  const found = [];
  for (const row of chosen) {
    if (row.status === "regressed" && !found.some((other) => other.symbol === row.symbol)) found.push(row);
    if (found.length === PREVIEWS) break;
  }
  return found;
}
