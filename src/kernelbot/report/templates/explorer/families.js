// A template's family has one line in the table, with its instances folded beneath it.

// Each family stands where its first row would. Any other row is a fold of its own.
function foldsOf(chosen) {
  const [folds, foldOf] = [[], families.map(() => null)];
  for (const row of chosen) {
    const { family } = row;
    if (!family) {
      folds.push({ rows: [row] });
      continue;
    }
    if (!foldOf[family.id]) folds.push((foldOf[family.id] = { family, rows: [], kernels: new Set(), counts: data.statuses.map(() => 0) }));
    const fold = foldOf[family.id];
    fold.rows.push(row);
    fold.kernels.add(row.kernel);
    if (isComparison) fold.counts[row.rank] += 1;
  }
  return folds;
}

// One instance alone, on however many targets, is not folded.
const isFamily = (fold) => fold.kernels?.size > 1;

// Unless the reader has chosen, a family is open only where it is all that was looked for.
function openIn(view, folds) {
  return view.open ?? (isLooking(view) && folds.length === 1 && isFamily(folds[0]) ? [folds[0].family.id] : []);
}

// A line has the `row` that gives its figures. It `heads` a family, stands `under` the line that does, or neither.
function linesOf(view, folds) {
  const open = openIn(view, folds);
  const lines = [];
  for (const fold of folds) {
    const isOpen = !isFamily(fold) || open.includes(fold.family.id);
    const under = isFamily(fold) && { row: fold.rows[0], heads: { ...fold, isOpen, open, page: pageOf(lines.length) } };
    if (under) lines.push(under);
    if (isOpen) for (const row of fold.rows) lines.push({ row, under });
  }
  return lines;
}

function familyCell({ family, rows, kernels, isOpen, open, page }, view) {
  const button = element("button", { type: "button", className: "family-name", ariaExpanded: String(isOpen), onclick: toggle }, family.name);
  button.dataset.family = family.id;

  function toggle() {
    go({ open: isOpen ? open.filter((id) => id !== family.id) : [...open, family.id], page: page > 1 ? page : null });
    byId("kernels").querySelector(`[data-family="${family.id}"]`).focus();
  }

  const listed = kernels.size;
  const whose = `The ${view.sort === null ? "worst" : "first"}${listed < family.size ? ` of the ${grouped(listed)} listed` : ""}: `;
  const lead = element("span", { className: "muted" }, whose, kernelLink(rows[0]));
  const extent = rows.length > listed && element("span", { className: "remark" }, `(${counted(rows.length, "row")})`);
  return cell("kernel", button, " ", placeOf(rows[0]), " ", extent, element("p", {}, ...prose(family.sentence), " ", lead));
}

// One status would speak for all its rows, so where they differ each is counted, as in the filters.
function familyStatusCell({ counts }) {
  const statuses = data.statuses.filter((_, rank) => counts[rank]);
  const words = (status) => (statuses.length > 1 ? `${grouped(counts[data.statuses.indexOf(status)])}\u00a0` : "") + statusWord(status);
  return cell("statuses", ...statuses.map((status) => element("span", { className: `status ${status}` }, words(status))));
}
