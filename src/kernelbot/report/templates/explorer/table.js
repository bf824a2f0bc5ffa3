// The table, a page at a time, and the count of its rows.

const PAGE_SIZE = 100;
const FEW_ROWS = 12;

// The first press puts the worst first, or the start of the alphabet.
const headers = columns.map((column) => {
  const [up, down] = [column.key, `-${column.key}`];
  const [first, second] = column.numeric && !column.isInverse ? [down, up] : [up, down];
  const button = element("button", { type: "button", onclick: () => go({ sort: nextSort(first, second), page: null }) }, column.title);
  return { up, down, header: element("th", { scope: "col", className: column.numeric ? "figure" : "" }, button) };
});
byId("kernels").tHead.append(element("tr", {}, ...headers.map(({ header }) => header)));
byId("unlisted").textContent = data.unlisted;
byId("listing").classList.toggle("long", rows.length > FEW_ROWS);

// The headers can stay in view only while the table needs no scrollbar of its own.
const frame = byId("kernels").parentElement;
const sizes = new ResizeObserver(() => frame.classList.toggle("fits", byId("kernels").offsetWidth <= frame.clientWidth));
sizes.observe(byId("kernels"));
sizes.observe(frame);

// The third press brings back the page's own order.
function nextSort(first, second) {
  const { sort } = currentView();
  if (sort === first) return second;
  return sort === second ? null : first;
}

function orderOf({ sort }) {
  const column = columnOf(sort);
  return column ? `by ${column.sortsBy ?? column.title.toLowerCase()}` : data.order;
}

function drawTable(view, chosen) {
  const pages = Math.max(Math.ceil(chosen.length / PAGE_SIZE), 1);
  const page = Math.min(view.page ?? 1, pages);
  const shown = chosen.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
  for (const { up, down, header } of headers) header.ariaSort = { [up]: "ascending", [down]: "descending" }[view.sort] ?? null;
  byId("kernels").tBodies[0].replaceChildren(...shown.map((row) => element("tr", {}, ...columns.map((column) => column.cell(row)))));
  byId("none").hidden = chosen.length > 0;
  byId("count").textContent = `${grouped(chosen.length)} of ${counted(rows.length, data.unlisted ? "listed kernel" : "kernel")}`;
  byId("order").textContent = chosen.length > 1 ? `· ${orderOf(view)}` : "";
  byId("pages").hidden = pages === 1;
  byId("page").textContent = `${grouped(page)} / ${grouped(pages)}`;
  pageButton(byId("previous"), page - 1, pages);
  pageButton(byId("next"), page + 1, pages);
}

// At either end the button keeps the focus, which a disabled one would lose.
function pageButton(button, page, pages) {
  const exists = page >= 1 && page <= pages;
  button.ariaDisabled = String(!exists);
  button.onclick = () => {
    if (!exists) return;
    go({ page: page > 1 ? page : null });
    byId("filters").scrollIntoView();
  };
}
