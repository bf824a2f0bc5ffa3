// The view of one kernel, in a dialog over the table, and the links to it from each finding.

const dialog = byId("kernel");
let opened = null;

// The steps of occupancy where the figure decides occupancy, and bars for any other figure.
function chartOf(row, { figure, occupancy }, heading) {
  const [base, head] = [row.base, row.head].map((side, at) => ({
    side: isComparison ? ["base", "head"][at] : "",
    amount: valueIn(side, figure),
    waves: valueIn(side, OCCUPANCY),
    tone: at ? toneOf(row, occupancy ? OCCUPANCY : figure) || toneOf(row, figure) : "before",
  }));
  const known = [base, head].filter((point) => point.amount !== null && (point.waves !== null || !occupancy));
  if (!known.length) return "";
  const title = titleOf(figure);
  const advice = element("span", { className: "muted" }, [row.target, occupancy?.advice].filter(Boolean).join(": "));
  const svg = occupancy ? occupancySteps(occupancy.steps, title, known) : bars(title, known);
  return element("figure", { className: "card" }, element("figcaption", {}, heading, advice), svg);
}

// `lines` are {label, values, tone}. A value stands out where the sides differ.
function sideBySide(row, lines) {
  const sides = isComparison ? [row.base && "Base", row.head && "Head"].filter(Boolean) : [];
  const titles = sides.map((side) => element("th", { scope: "col", className: "figure" }, side));
  const body = lines.map(({ label, values, tone = "" }) => {
    const cells = values.map((value, at) => element("td", { className: `figure ${at === values.length - 1 ? tone : ""}` }, value));
    return element("tr", { className: new Set(values).size > 1 ? "moved" : "" }, element("th", { scope: "row" }, label), ...cells);
  });
  const head = isComparison && element("thead", {}, element("tr", {}, element("td", {}), ...titles));
  return element("table", {}, head, element("tbody", {}, ...body));
}

function section(title, ...children) {
  return element("section", { ariaLabel: title }, element("h3", {}, title), ...children);
}

function figuresOf(row) {
  const lines = figures.filter((figure) => figure.is_metric).map((metric) => ({
    label: titleOf(metric),
    values: sidesOf(row).map((side) => worded(valueIn(side, metric))),
    tone: toneOf(row, metric),
  }));
  return section("Figures", sideBySide(row, lines));
}

function timeOf({ time }) {
  const lines = time.lines.map(([label, ...values], at) => ({ label, values, tone: at ? "" : time.tone }));
  return section(`Time: ${time.outcome}`, runsPlot(time.plot), sideBySide({ base: true, head: true }, lines));
}

function factsOf(row, { title, lines, sentences }) {
  const table = lines.length > 0 && sideBySide(row, lines.map(([label, ...values]) => ({ label, values })));
  return section(title, table, ...sentences.map((spans) => element("p", { className: table ? "muted" : "" }, ...prose(spans))));
}

function toCopy(title, what, text) {
  return text && section(title, copyable(element("pre", { tabIndex: 0 }, text), what));
}

function summaryOf(row) {
  const facts = [
    isComparison && element("span", { className: `status ${row.status}` }, statusWord(row.status)),
    row.target,
    element("code", {}, row.binary),
    placeOf(row),
    row.share !== null && `${row.share.toFixed(1)}% of GPU time`,
    row.note,
    historyLink(row),
  ];
  return element("p", {}, ...facts.filter(Boolean).flatMap((fact, at) => [at > 0 && " · ", fact]));
}

function contentOf(row) {
  const headingOf = ({ figure, occupancy }) => element("strong", {}, occupancy ? `Occupancy against ${figure.noun}` : titleOf(figure));
  const drawn = row.charts.map((chart) => chartOf(row, chart, headingOf(chart)));
  return element(
    "div",
    {},
    summaryOf(row),
    ...row.findings.map((id) => findingInView(findings[id])),
    toCopy("To see why it costs what it does", "the explain command", row.explain_start + row.explain_end),
    element("div", { className: "columns" }, row.time && timeOf(row), ...drawn, figuresOf(row), ...row.sections.map((each) => factsOf(row, each))),
    toCopy("Whole name", "the whole name", row.whole_name),
    row.earlier && element("p", { className: "earlier" }, row.earlier),
    row.symbol !== row.whole_name && toCopy("Symbol", "the symbol", row.symbol),
  );
}

function drawKernel(view) {
  const row = rowOf.get(view.kernel) ?? null;
  if (row === opened) return;
  const closed = opened;
  opened = row;
  if (row) {
    byId("kernel-name").textContent = row.name;
    byId("kernel-content").replaceChildren(contentOf(row));
    if (!dialog.open) dialog.showModal();
    dialog.scrollTop = 0;
    return;
  }
  dialog.close();
  // The browser gives the focus back to the link that opened the view. After a reload there was none.
  if (dialog.contains(document.activeElement) || document.activeElement === document.body) {
    byId("kernels").querySelector(`[data-kernel="${closed.id}"]`)?.focus();
  }
}

const closeKernel = () => go({ kernel: null });
byId("close").addEventListener("click", closeKernel);
dialog.addEventListener("cancel", closeKernel);
// The backdrop lies to its left.
dialog.addEventListener("mousedown", (event) => event.target === dialog && event.offsetX < 0 && closeKernel());

const MOST_LINKED = 3;

function findingInView(finding) {
  const kind = element("p", { className: "kind" }, finding.severity, " ", element("span", { className: "muted" }, finding.code));
  const sentences = finding.sentences.map((spans) => element("p", {}, ...prose(spans)));
  return element("article", { className: `finding ${finding.severity}` }, kind, ...sentences);
}

function tableLink(filter, text) {
  const link = viewLink({ ...NO_FILTERS, figure: null, ...filter }, {}, text);
  link.addEventListener("click", showTable);
  return element("li", {}, link);
}

function showAll({ id, rows }) {
  const kernels = countKernels(rows);
  return tableLink({ finding: id }, `Show all ${grouped(kernels === 1 ? rows.length : kernels)} in the table`);
}

// Earlier releases did not store which kernels a warning about the count covers.
function showCounted({ id, rows }) {
  const status = ["added", "removed"].filter((each) => (rows.length ? rows.some((row) => row.status === each) : data.statuses.includes(each)));
  const kind = status.join(" and ");
  if (!rows.length) return kind && tableLink({ status }, `Show all that this report has as ${kind}`);
  return tableLink({ finding: id }, `Show the ${kind} kernels (${grouped(countKernels(rows))})`);
}

function linksOf(finding) {
  if (finding.is_about_the_count) return [showCounted(finding)].filter(Boolean);
  const named = finding.rows.slice(0, MOST_LINKED).map((row) => {
    const where = [row.place, targets.length > 1 && row.target].filter(Boolean).join(" ");
    return element("li", {}, kernelLink(row), " ", element("span", { className: "muted" }, where));
  });
  return finding.rows.length > 1 ? [...named, showAll(finding)] : named;
}

for (const article of document.querySelectorAll("[data-finding]")) {
  const links = linksOf(findings[article.dataset.finding]);
  if (links.length) article.append(element("ul", { className: "kernels", ariaLabel: "Its kernels" }, ...links));
}
