// Chooses and orders the rows of a view.

const SEARCHED = ["name", "place", "file", "binary", "target", "note", "whole_name", "symbol", "earlier"].map((field) =>
  data.text_fields.indexOf(field),
);
const lowercase = data.texts.map((text) => text.toLowerCase());

// The space after a comma divides nothing, so that template arguments are looked for in their order.
function termsOf(query) {
  const terms = (query ?? "").toLowerCase().split(/(?<!,)\s+/).map((term) => term.trim());
  return [...new Set(terms)].filter(Boolean).sort((a, b) => b.length - a.length);
}

// Rows share their texts, and each text is searched at most once.
function holderOf(term) {
  const holds = new Int8Array(lowercase.length);
  const textHolds = (at) => (holds[at] ||= lowercase[at].includes(term) ? 1 : -1) > 0;
  return (row) => SEARCHED.some((field) => textHolds(row.texts[field]));
}

const orders = new Map([[null, rows]]);

function inOrder(sort) {
  if (!orders.has(sort)) {
    const column = columnOf(sort);
    const sign = sort.startsWith("-") ? -1 : 1;
    const compare = (a, b) => (a > b) - (a < b);
    const keyed = rows.map((row) => ({ row, key: column.order(row) }));
    keyed.sort((a, b) => sign * (compare(a.key[0], b.key[0]) || compare(a.key[1], b.key[1])));
    orders.set(sort, keyed.map(({ row }) => row));
  }
  return orders.get(sort);
}

const showsUnchanged = data.statuses.length === 1 || rows.some((row) => row.status === "unchanged" && hasWarning(row));

// Unless the reader has chosen, unchanged kernels stay out of the way until something is looked for.
function statusesOf(view) {
  const isLooking = view.q !== null || view.finding !== null;
  return view.status ?? data.statuses.filter((status) => status !== "unchanged" || showsUnchanged || isLooking);
}

// The rows that pass every filter, and for each status how many would if it were ticked.
function select(view) {
  const tests = termsOf(view.q).map(holderOf);
  if (view.target !== null) tests.unshift((row) => row.target === view.target);
  if (view.finding !== null) tests.unshift((row) => row.findings.includes(view.finding));
  const passing = inOrder(view.sort).filter((row) => tests.every((test) => test(row)));
  const counts = {};
  for (const row of passing) counts[row.status] = (counts[row.status] ?? 0) + 1;
  const statuses = statusesOf(view);
  return { statuses, counts, chosen: isComparison ? passing.filter((row) => statuses.includes(row.status)) : passing };
}
