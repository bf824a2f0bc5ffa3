// The table's columns. Each makes a cell, and gives the values to sort by. Its key names it in the address.

// On a phone a row is a card, in which each cell bears its label and a `quiet` one is left out.
function cell(className, label, ...children) {
  const node = element("td", { className }, ...children);
  node.dataset.label = label;
  return node;
}

function textColumn(key, title, textOf) {
  return { key, title, cell: (row) => cell(key, title, textOf(row)), order: (row) => [textOf(row)] };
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
    cell: (row) => cell(`figure ${isQuiet(row) ? "quiet" : toneOf(row, figure)}`, titleOf(figure), move(row, figure)),
    order(row) {
      const [first, last] = [valueIn(row.base ?? row.head, figure), valueIn(row.head ?? row.base, figure)];
      return [first === null || last === null ? 0 : last - first, last ?? -sign * Infinity];
    },
  };
}

const statusColumn = {
  key: "status",
  title: "Status",
  cell: (row) => element("td", { className: `status ${row.status}` }, row.status),
  order: (row) => [data.statuses.indexOf(row.status)],
};

const kernelColumn = {
  key: "name",
  title: "Kernel",
  cell(row) {
    const asides = [placeOf(row), row.note && element("span", { className: "remark" }, `(${row.note})`), historyLink(row)].filter(Boolean);
    return element("td", { className: "kernel" }, kernelLink(row), ...asides.flatMap((aside) => [" ", aside]));
  },
  order: (row) => [row.name.toLowerCase()],
};

const shareColumn = {
  key: "share",
  title: "GPU time",
  numeric: true,
  cell: (row) => cell("figure", "GPU time", row.share === null ? "-" : `${row.share.toFixed(1)}%`),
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
  data.several_binaries && textColumn("binary", "Binary", (row) => row.binary),
  textColumn("target", "Target", (row) => row.target),
  ...figures.filter(isShown).map(figureColumn),
  rows.some((row) => row.share !== null) && shareColumn,
  rows.some((row) => row.edited !== null) && textColumn("edited", "Edited", (row) => worded(row.edited)),
  !isComparison && nextWaveColumn,
].filter(Boolean);

// `sort` is a column's key, with a minus sign for the descending order.
const columnOf = (sort) => columns.find(({ key }) => sort === key || sort === `-${key}`);
