// The links to a view, to a kernel and away from the page.

// It keeps the rest of the view as it is when followed. Opened in a new tab, it gives the changes alone.
function viewLink(changes, properties, ...children) {
  const link = element("a", { ...properties, href: fragmentOf(changes) }, ...children);
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  });
  return link;
}

// A line may break where the template's arguments begin, or where some were left out.
function kernelLink(row) {
  const parts = row.name.split(/(?<=[<…])/).flatMap((part, at) => [at > 0 && element("wbr", {}), part]);
  const link = viewLink({ kernel: row.id }, { className: "name" }, ...parts);
  link.dataset.kernel = row.id;
  return link;
}

function placeOf(row) {
  if (!row.place) return null;
  const properties = { className: "place", title: row.file };
  return row.source ? element("a", { ...properties, href: row.source }, row.place) : element("span", properties, row.place);
}

function historyLink(row) {
  return row.history && element("a", { className: "history", href: row.history }, "History");
}
