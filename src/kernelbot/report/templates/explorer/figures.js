// Reads and words the figures of a row.

const OCCUPANCY = figureOf.get("occupancy");
const TONES = { b: "bad", w: "warn", g: "good", " ": "" };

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
