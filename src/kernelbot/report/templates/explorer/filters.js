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
byId("search").addEventListener("input", ({ target: { value } }) => {
  go({ q: value || null, page: null }, { amends: typedInto === location.hash });
  typedInto = location.hash;
});
byId("search").addEventListener("blur", () => (typedInto = null));
byId("statuses").addEventListener("change", () => {
  go({ status: statusBoxes.filter(({ box }) => box.checked).map(({ status }) => status), page: null });
});
byId("target").addEventListener("change", ({ target: { value } }) => go({ target: value || null, page: null }));
byId("filters").addEventListener("submit", (event) => event.preventDefault());

// Each of these buttons goes away once pressed, so it hands the focus on.
for (const [id, changes] of [["of-finding", { finding: null, page: null }], ["clear", NO_FILTERS]]) {
  byId(id).addEventListener("click", () => {
    go(changes);
    byId("filters").focus();
  });
}
