// Unpacks what report/explorer wrote.

function inflated(base64) {
  const packed = atob(base64);
  const bytes = new Uint8Array(packed.length).map((_, at) => packed.charCodeAt(at));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

// A large page holds its data compressed, as one string.
const stored = JSON.parse(byId("data").textContent);
const data = typeof stored === "string" ? await inflated(stored) : stored;

const isComparison = data.compares;
// The figures are the metrics that every kernel has, and whatever else a finding is about.
const figures = data.figures.map((figure, index) => ({ ...figure, index }));
const figureOf = new Map(figures.map((figure) => [figure.key, figure]));
const charts = data.charts.map((some) => some.map(({ figure, stairs }) => ({ figure: figureOf.get(figure), stairs })));

// A row's `name`, `target` and other strings are looked up when they are asked for.
class Row {
  constructor([id, status, texts, base, head, tones, edited, share, findings, itsCharts, sections]) {
    Object.assign(this, { id, status, texts, base, head, tones, edited, share, findings });
    this.charts = charts[itsCharts];
    this.sections = data.sections[sections];
  }
}
data.text_fields.forEach((field, at) => {
  Object.defineProperty(Row.prototype, field, { get() { return data.texts[this.texts[at]]; } });
});

const rows = data.rows.map((packed) => new Row(packed));
const rowOf = new Map(rows.map((row) => [row.id, row]));
const targets = [...new Set(rows.map((row) => row.target))].sort();
const findings = data.findings.map((finding, id) => ({ ...finding, id, rows: [] }));
for (const row of rows) for (const id of row.findings) findings[id].rows.push(row);
