// The view lives in the address's fragment, such as `#q=flux&sort=-scratch&kernel=3`. What it leaves out is null.

const wholeNumber = (text) => (/^\d{1,9}$/.test(text) ? Number(text) : null);

// Anyone can write an address, so a value that the page does not know is dropped.
function viewOf(fragment) {
  const given = new URLSearchParams(fragment.slice(1));
  const oneOf = (key, known) => (known.includes(given.get(key)) ? given.get(key) : null);
  const [finding, kernel] = [wholeNumber(given.get("finding")), wholeNumber(given.get("kernel"))];
  const ticked = given.get("status")?.split(",");
  const statuses = data.statuses.filter((status) => ticked?.includes(status));
  return {
    q: given.get("q") || null,
    status: statuses.length || given.get("status") === "" ? statuses : null,
    target: oneOf("target", targets),
    finding: findings[finding]?.rows.length ? finding : null,
    sort: columnOf(given.get("sort")) ? given.get("sort") : null,
    figure: oneOf("figure", [...figureOf.keys()]),
    open: given.get("open")?.split(",").map(wholeNumber).filter((id) => families[id]) ?? null,
    page: wholeNumber(given.get("page")) || null,
    kernel: rowOf.has(kernel) ? kernel : null,
  };
}

function fragmentOf(view) {
  const given = new URLSearchParams(Object.entries(view).filter(([, value]) => value !== null));
  return `#${given}`.replaceAll("%2C", ",");
}

const currentView = () => viewOf(location.hash);

// Each change is a step for Back to undo, unless it `amends` the last one.
function go(changes, { amends = false } = {}) {
  const fragment = fragmentOf({ ...currentView(), ...changes });
  const address = new URL(fragment, location.href); // In a notebook's frame, a bare fragment would name the notebook.
  if (fragment !== fragmentOf(currentView())) history[amends ? "replaceState" : "pushState"](null, "", address);
  draw();
}

const NO_FILTERS = { q: null, status: null, target: null, finding: null, open: null, page: null };
const isLooking = (view) => view.q !== null || view.finding !== null;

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
