// Unpacks what report/explorer.py wrote, and words the figures of a row.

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
const charts = data.charts.map((some) => some.map(({ figure, occupancy }) => ({ figure: figureOf.get(figure), occupancy })));
const families = data.families.map((family, id) => ({ ...family, id }));

const SYMBOL = data.text_fields.indexOf("symbol");

// A row's `name`, `target` and other strings are looked up when they are asked for.
class Row {
  constructor([id, status, texts, base, head, tones, edited, share, time, findings, itsCharts, sections, family]) {
    Object.assign(this, { id, status, texts, base, head, tones, edited, share, time, findings });
    this.charts = charts[itsCharts];
    this.sections = data.sections[sections];
    // Numbers compare and count far faster than texts do.
    this.kernel = texts[SYMBOL];
    this.rank = data.statuses.indexOf(status);
    this.family = families[family] ?? null;
  }
}
data.text_fields.forEach((field, at) => {
  Object.defineProperty(Row.prototype, field, { get() { return data.texts[this.texts[at]]; } });
});

const rows = data.rows.map((packed) => new Row(packed));
const rowOf = new Map(rows.map((row) => [row.id, row]));
const targets = [...new Set(rows.map((row) => row.target))].sort();
// A warning about the count has the rows that came and went, though it finds no fault with any of them.
const findings = data.findings.map((finding, id) => ({ ...finding, id, rows: finding.counted.flatMap((at) => rowOf.get(at) ?? []) }));
for (const row of rows) for (const id of row.findings) findings[id].rows.push(row);

const statusWord = (status) => data.status_words[status];
const OCCUPANCY = figureOf.get("occupancy");
const TONES = { b: "bad", w: "warn", g: "good", " ": "" };

const countKernels = (some) => new Set(some.map((row) => row.kernel)).size;
const sidesOf = (row) => [row.base, row.head].filter(Boolean);
const valueIn = (side, figure) => (side ? side[figure.index] : null);
const titleOf = (figure) => figure.title + (figure.unit && ` (${figure.unit})`);
const hasWarning = (row) => row.findings.some((id) => findings[id].severity !== "advice");
const toneOf = (row, figure) => TONES[row.tones[figure.index]];

function worded(value) {
  if (value === null) return "-";
  return typeof value === "boolean" ? ["no", "yes"][+value] : String(value);
}

// Such as "28 → 140", or "28" where it stayed.
function move(row, figure) {
  return [...new Set(sidesOf(row).map((side) => valueIn(side, figure)))].map(worded).join(" → ");
}

// Moved, or worth knowing of a kernel that has one side only.
function matters(row, figure) {
  const [before, after] = [valueIn(row.base, figure), valueIn(row.head, figure)];
  if (row.base && row.head) return before !== after && before !== null && after !== null;
  return Boolean(before ?? after);
}
