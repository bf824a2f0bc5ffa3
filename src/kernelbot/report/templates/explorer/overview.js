// The charts above a comparison's table: one figure before and after, and the first kernels that need a look.

const PREVIEWS = 2;

const hasMoves = rows.some((row) => row.base && row.head && figures.some((figure) => matters(row, figure)));
byId("charts").hidden = !hasMoves;
byId("figure").append(...figures.map((figure) => new Option(figure.title, figure.key)));
byId("figure").addEventListener("change", ({ target: { value } }) => go({ figure: value }));

// Unless the reader has chosen, it is the figure that the chosen or the gravest finding is about.
function plottedIn(view) {
  const finding = findings[view.finding] ?? findings.find((each) => each.severity !== "advice" && each.rows.some(isPaired));
  return figureOf.get(view.figure) ?? figureOf.get(finding?.figure) ?? rows.find(isPaired).charts[0].figure;
}

function isPaired(row) {
  return row.base !== null && row.head !== null;
}

function drawOverview(view, chosen) {
  if (!hasMoves) return;
  const figure = plottedIn(view);
  const points = chosen
    .map((row) => ({ before: valueIn(row.base, figure), after: valueIn(row.head, figure), row }))
    .filter((point) => point.before !== null && point.after !== null);
  byId("figure").value = figure.key;
  byId("points").replaceChildren(beforeAndAfter(points, titleOf(figure), (row) => go({ kernel: row.id })));
  byId("previews").replaceChildren(...previewed(chosen).map((row) => preview(row, figure)));
}

function preview(row, plotted) {
  const chart = row.charts.find(({ figure }) => figure === plotted) ?? row.charts[0];
  return chartOf(row, chart, Object.assign(kernelLink(row), { title: row.name }));
}

// A kernel's other targets, and the rest of its family, would mostly repeat its chart.
function previewed(chosen) {
  const found = [];
  for (const row of chosen) {
    // A slower kernel's chart is worth a look only if a figure is at fault.
    const needsALook = row.status === "slower" ? /[bw]/.test(row.tones) : row.status === "regressed" || (isPaired(row) && hasWarning(row));
    if (needsALook && !found.some((other) => (row.family ? other.family === row.family : other.kernel === row.kernel))) found.push(row);
    if (found.length === PREVIEWS) break;
  }
  return found;
}
