// The controls that filter, and the rows that they leave.

const SEARCHED = ["name", "place", "file", "binary", "target", "note", "whole_name", "other_spellings", "symbol", "earlier"]
  .map((field) => data.text_fields.indexOf(field));
const lowercase = data.texts.map((text) => text.toLowerCase());

// A space after a comma or inside a tag divides nothing, so that `<1, 2>` and `[lambda 2]` are looked for as they are.
// A term is the pieces between what a shortened name leaves out. It may have been copied from a sentence.
function termsOf(query) {
  const spaced = (query ?? "").toLowerCase().replaceAll("`", "").replace(/\s*,\s*(?=\S)/g, ", ");
  const terms = spaced.split(/(?<!,)\s+(?![^[]*\])/).map((term) => term.trim().replace(/^\(|[),]+$/g, ""));
  const longestFirst = [...new Set(terms)].filter(Boolean).sort((a, b) => b.length - a.length);
  return longestFirst.map((term) => term.split(/…|\.\.\.|\*/));
}

function holdsInOrder(text, pieces) {
  let from = 0;
  for (const piece of pieces) {
    const at = text.indexOf(piece, from);
    if (at < 0) return false;
    from = at + piece.length;
  }
  return true;
}

// Rows share their texts, and each text is searched at most once.
function holderOf(pieces) {
  const holds = new Int8Array(lowercase.length);
  const textHolds = (at) => (holds[at] ||= holdsInOrder(lowercase[at], pieces) ? 1 : -1) > 0;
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
  return view.status ?? data.statuses.filter((status) => status !== "unchanged" || showsUnchanged || isLooking(view));
}

// The rows that pass every filter, and for each status how many would if it were ticked.
function select(view) {
  const tests = termsOf(view.q).map(holderOf);
  if (view.target !== null) tests.unshift((row) => row.target === view.target);
  const ofFinding = new Set(findings[view.finding]?.rows);
  if (view.finding !== null) tests.unshift((row) => ofFinding.has(row));
  const passing = tests.reduce((left, test) => left.filter(test), inOrder(view.sort));
  const statuses = statusesOf(view);
  if (!isComparison) return { statuses, counts: [], chosen: passing };
  const [counts, isTicked] = [data.statuses.map(() => 0), data.statuses.map((status) => statuses.includes(status))];
  for (const row of passing) counts[row.rank] += 1;
  return { statuses, counts, chosen: isTicked.includes(false) ? passing.filter((row) => isTicked[row.rank]) : passing };
}

const statusBoxes = data.statuses.map((status) => {
  const box = element("input", { type: "checkbox", value: status });
  const text = element("span", {});
  byId("statuses").append(element("label", { className: status }, box, text));
  return { status, box, text };
});
byId("statuses").hidden = !isComparison;
byId("target").append(...targets.map((target) => new Option(target, target)));
byId("target").parentElement.hidden = targets.length < 2;

function drawFilters(view, { statuses, counts }) {
  for (const [rank, { status, box, text }] of statusBoxes.entries()) {
    box.checked = statuses.includes(status);
    text.textContent = `${grouped(counts[rank])} ${statusWord(status)}`;
  }
  // To set the value that it has already would move the caret.
  if (byId("search").value !== (view.q ?? "")) byId("search").value = view.q ?? "";
  byId("target").value = view.target ?? "";
  byId("of-finding").hidden = view.finding === null;
  byId("of-finding").textContent = `Finding: ${findings[view.finding]?.code} ✕`;
  byId("clear").hidden = [view.q, view.status, view.target, view.finding].every((filter) => filter === null);
}

// Back undoes a whole search, and not each letter of it.
let typedInto = null;
function search() {
  const q = byId("search").value || null;
  if (q === currentView().q) return;
  go({ q, open: null, page: null }, { amends: typedInto === location.hash });
  typedInto = location.hash;
}

// A browser ignores a page that changes its address too often, as it would while a key is held to erase a long name.
let isKeyHeld = false;
function releaseKey() {
  isKeyHeld = false;
  search();
}
byId("search").addEventListener("keydown", (event) => (isKeyHeld = event.repeat));
byId("search").addEventListener("keyup", releaseKey);
byId("search").addEventListener("input", () => isKeyHeld || search());
byId("search").addEventListener("blur", () => {
  releaseKey();
  typedInto = null;
});
byId("statuses").addEventListener("change", () => {
  go({ status: statusBoxes.filter(({ box }) => box.checked).map(({ status }) => status), page: null });
});
byId("target").addEventListener("change", ({ target: { value } }) => go({ target: value || null, page: null }));
byId("filters").addEventListener("submit", (event) => event.preventDefault());

function showTable() {
  byId("filters").focus({ preventScroll: true });
  byId("filters").scrollIntoView();
}

// Each of these buttons goes away once pressed, so it hands the focus on.
for (const [id, changes] of [["of-finding", { finding: null, page: null }], ["clear", NO_FILTERS]]) {
  byId(id).addEventListener("click", () => {
    go(changes);
    byId("filters").focus();
  });
}
