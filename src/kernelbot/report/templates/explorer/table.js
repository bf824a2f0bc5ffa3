// The table: its columns, a page of its rows, and their count.

// A column makes a cell, and gives the values to sort by. Its key names it in the address.
// Where rows are cards, a `quiet` cell is left out, and only a figure or a `labelled` cell bears its title.
const cell = (className, ...children) => element("td", { className }, ...children);

function textColumn(key, title, textOf, style = "labelled") {
  return { key, title, cell: (row) => cell(`${key} ${style}`, textOf(row)), order: (row) => [textOf(row)] };
}

// Sorts by how far the figure moved, then by its value. One that is unknown counts as the best.
function figureColumn(figure) {
  const sign = figure.more_is_worse ? 1 : -1;
  const isQuiet = (row) => figure !== OCCUPANCY && !matters(row, figure) && !toneOf(row, figure);
  return {
    key: figure.key,
    title: titleOf(figure),
    numeric: true,
    sortsBy: isComparison ? `the change in ${figure.noun || figure.title.toLowerCase()}` : figure.noun,
    isInverse: !figure.more_is_worse,
    cell: (row) => cell(`figure ${isQuiet(row) ? "quiet" : toneOf(row, figure)}`, move(row, figure)),
    order(row) {
      const [first, last] = [valueIn(row.base ?? row.head, figure), valueIn(row.head ?? row.base, figure)];
      return [first === null || last === null ? 0 : last - first, last ?? -sign * Infinity];
    },
  };
}

const statusColumn = {
  key: "status",
  title: "Status",
  cell: (row) => cell(`status ${row.status}`, statusWord(row.status)),
  familyCell: familyStatusCell,
  order: (row) => [row.rank],
};

const kernelColumn = {
  key: "name",
  title: "Kernel",
  cell(row) {
    const asides = [placeOf(row), row.note && element("span", { className: "remark" }, `(${row.note})`), historyLink(row)].filter(Boolean);
    return cell("kernel", kernelLink(row), ...asides.flatMap((aside) => [" ", aside]));
  },
  familyCell,
  order: (row) => [row.name.toLowerCase()],
};

const timeColumn = {
  key: "time",
  title: "Time",
  numeric: true,
  sortsBy: "time lost",
  cell: ({ time }) => cell(`figure ${time?.tone ?? "quiet"}`, time?.text ?? "-"),
  order: (row) => row.time?.order ?? [-1, 0],
};

const shareColumn = {
  key: "share",
  title: "GPU time",
  numeric: true,
  cell: (row) => cell("figure", row.share === null ? "-" : `${row.share.toFixed(1)}%`),
  order: (row) => [row.share ?? -1],
};

// A cut in registers sorts by its number.
const nextWaveColumn = {
  ...textColumn("next_wave", "To gain a wave", (row) => row.next_wave),
  order: (row) => [parseInt(row.next_wave) || Infinity, row.next_wave],
};

// Code size moves with almost any edit, as do counts of instructions. These show only where they are at fault.
function isShown(figure) {
  if (["occupancy", "vgpr", "scratch", data.ranked_by].includes(figure.key)) return true;
  if (!figure.is_metric || (isComparison && figure.key === "code_size")) return rows.some((row) => toneOf(row, figure));
  return rows.some((row) => matters(row, figure) || toneOf(row, figure));
}

const columns = [
  isComparison && statusColumn,
  kernelColumn,
  data.several_binaries && textColumn("binary", "Binary", (row) => row.binary, "code"),
  textColumn("target", "Target", (row) => row.target, ""),
  rows.some((row) => row.time) && timeColumn,
  ...figures.filter(isShown).map(figureColumn),
  rows.some((row) => row.share !== null) && shareColumn,
  rows.some((row) => row.edited !== null) && textColumn("edited", "Edited", (row) => worded(row.edited)),
  !isComparison && nextWaveColumn,
].filter(Boolean);

// `sort` is a column's key, with a minus sign for the descending order.
const columnOf = (sort) => columns.find(({ key }) => sort === key || sort === `-${key}`);

const PAGE_SIZE = 100;
const FEW_ROWS = 12;
const pageOf = (position) => Math.floor(position / PAGE_SIZE) + 1;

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

function tableRow({ row, heads, under }, view) {
  const cells = columns.map((column) => (heads && column.familyCell ? column.familyCell(heads, view) : column.cell(row)));
  return element("tr", { className: heads ? "family" : under ? "instance" : "" }, ...cells);
}

function drawTable(view, chosen) {
  const lines = linesOf(view, foldsOf(chosen));
  const pages = pageOf(Math.max(lines.length - 1, 0));
  const page = Math.min(view.page ?? 1, pages);
  const shown = lines.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
  if (shown[0]?.under) shown.unshift(shown[0].under); // A family that began on an earlier page.
  for (const { up, down, header } of headers) header.ariaSort = { [up]: "ascending", [down]: "descending" }[view.sort] ?? null;
  byId("kernels").tBodies[0].replaceChildren(...shown.map((line) => tableRow(line, view)));
  fit(byId("kernels").parentElement);
  byId("none").hidden = chosen.length > 0;
  byId("count").textContent = `${grouped(chosen.length)} of ${counted(rows.length, `${data.unlisted ? "listed " : ""}${data.row_noun}`)}`;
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
