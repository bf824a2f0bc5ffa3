// The controls that filter.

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
  for (const { status, box, text } of statusBoxes) {
    box.checked = statuses.includes(status);
    text.textContent = `${grouped(counts[status] ?? 0)} ${status}`;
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
  go({ q, page: null }, { amends: typedInto === location.hash });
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
