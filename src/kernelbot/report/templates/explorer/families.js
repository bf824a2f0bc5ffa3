// A template's family has one line in the table, with its instances folded beneath it.

// Each family stands where its first row would. One instance alone, on however many targets, is not folded.
function foldsOf(chosen) {
  const [folds, foldOf] = [[], new Map()];
  for (const row of chosen) {
    const fold = foldOf.get(row.family);
    if (!fold) {
      folds.push({ family: null, rows: [row] });
      if (row.family) foldOf.set(row.family, folds.at(-1));
      continue;
    }
    fold.rows.push(row);
    if (row.symbol !== fold.rows[0].symbol) fold.family = row.family;
  }
  return folds;
}

// Unless the reader has chosen, a family is open only where it is all that was looked for.
function openIn(view, folds) {
  return view.open ?? (isLooking(view) && folds.length === 1 && folds[0].family ? [folds[0].family.id] : []);
}

// A line has the `row` that gives its figures. It `heads` a family, stands `under` the line that does, or neither.
function linesOf(view, chosen) {
  const folds = foldsOf(chosen);
  const open = openIn(view, folds);
  const lines = [];
  for (const { family, rows } of folds) {
    const isOpen = !family || open.includes(family.id);
    const under = family && { row: rows[0], heads: { family, rows, isOpen, open, page: pageOf(lines.length) } };
    if (under) lines.push(under);
    if (isOpen) for (const row of rows) lines.push({ row, under });
  }
  return lines;
}

function familyCell({ family, rows, isOpen, open, page }, view) {
  const button = element("button", { type: "button", className: "family-name", ariaExpanded: String(isOpen), onclick: toggle }, family.name);
  button.dataset.family = family.id;

  function toggle() {
    go({ open: isOpen ? open.filter((id) => id !== family.id) : [...open, family.id], page: page > 1 ? page : null });
    byId("kernels").querySelector(`[data-family="${family.id}"]`).focus();
  }

  const listed = countKernels(rows);
  const whose = `The ${view.sort === null ? "worst" : "first"}${listed < family.size ? ` of the ${grouped(listed)} listed` : ""}: `;
  const lead = element("span", { className: "muted" }, whose, kernelLink(rows[0]));
  const extent = rows.length > listed && element("span", { className: "remark" }, `(${counted(rows.length, "row")})`);
  return cell("kernel", button, " ", placeOf(rows[0]), " ", extent, element("p", {}, ...prose(family.sentence), " ", lead));
}

// One status would speak for all its rows, so where they differ each is counted, as in the filters.
function familyStatusCell({ rows }) {
  const counts = countStatuses(rows);
  const statuses = data.statuses.filter((status) => counts[status]);
  const words = (status) => (statuses.length > 1 ? `${grouped(counts[status])}\u00a0` : "") + statusWord(status);
  return cell("statuses", ...statuses.map((status) => element("span", { className: `status ${status}` }, words(status))));
}
