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

const NO_FILTERS = { q: null, status: null, target: null, finding: null, page: null };
