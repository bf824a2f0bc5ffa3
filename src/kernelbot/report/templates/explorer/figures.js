// Reads and words the figures of a row.

const OCCUPANCY = metricOf.get("occupancy");
const TONES = { b: "bad", g: "good", " ": "" };

const sidesOf = (row) => [row.base, row.head].filter(Boolean);
const valueIn = (side, metric) => (side ? side[metric.index] : null);
const titleOf = (metric) => metric.title + (metric.unit && ` (${metric.unit})`);
const toneOf = (row, metric) => TONES[row.tones[metric.index]];

function worded(value) {
  if (value === null) return "-";
  return typeof value === "boolean" ? ["no", "yes"][+value] : String(value);
}

// Such as "28 → 140", or "28" where it stayed.
function move(row, metric) {
  return [...new Set(sidesOf(row).map((side) => valueIn(side, metric)))].map(worded).join(" → ");
}

// Moved, or worth knowing of a kernel that has one side only.
function matters(row, metric) {
  const [before, after] = [valueIn(row.base, metric), valueIn(row.head, metric)];
  if (row.base && row.head) return before !== after && before !== null && after !== null;
  return Boolean(before ?? after);
}
