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
const metrics = data.metrics.map((metric, index) => ({ ...metric, index }));
const metricOf = new Map(metrics.map((metric) => [metric.key, metric]));

// A row's `name`, `target` and other strings are looked up when they are asked for.
class Row {
  constructor([id, status, texts, base, head, tones, edited, share, figure, findings, stairs, sections]) {
    Object.assign(this, { id, status, texts, base, head, tones, edited, share, findings });
    this.figure = metricOf.get(figure);
    this.stairs = data.stairs[stairs];
    this.sections = data.sections[sections];
  }
}
data.text_fields.forEach((field, at) => {
  Object.defineProperty(Row.prototype, field, { get() { return data.texts[this.texts[at]]; } });
});

const rows = data.rows.map((packed) => new Row(packed));
const rowOf = new Map(rows.map((row) => [row.id, row]));
const targets = [...new Set(rows.map((row) => row.target))].sort();
const findings = data.findings.map((finding, id) => ({ ...finding, id, rows: finding.kernels.map((at) => rowOf.get(at)) }));
