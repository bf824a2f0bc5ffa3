// Draws whatever the address says. Every control changes the address and nothing else, so they cannot disagree.

let drawn = { listing: null, table: null, figure: null, finding: null, chosen: [] };

const areSame = (some, others) => some.length === others.length && some.every((row, at) => row === others[at]);

function drawListing(view, listing) {
  const { chosen, statuses, counts } = select(view);
  drawFilters(view, { statuses, counts });
  // Most letters of a name rule out no row, and to lay the same rows out again would hold up the typing.
  const hasOtherRows = drawn.listing === null || !areSame(chosen, drawn.chosen);
  const table = fragmentOf({ ...view, kernel: null, figure: null, q: view.q && "" });
  if (hasOtherRows || view.figure !== drawn.figure || view.finding !== drawn.finding) drawOverview(view, chosen);
  if (hasOtherRows || table !== drawn.table) drawTable(view, chosen);
  drawn = { listing, table, figure: view.figure, finding: view.finding, chosen };
}

function draw() {
  const view = currentView();
  // To open or close a kernel leaves the table as it is, with its focus.
  const listing = fragmentOf({ ...view, kernel: null });
  if (listing !== drawn.listing) drawListing(view, listing);
  drawKernel(view);
}

addEventListener("popstate", draw);
byId("explorer").hidden = byId("tally").hidden = false;
draw();

// Whoever follows a link to a filtered or sorted table came for that table. After a reload, the browser knows the place.
const isFirstVisit = performance.getEntriesByType("navigation")[0]?.type === "navigate";
if (isFirstVisit && fragmentOf({ ...currentView(), kernel: null, figure: null }) !== "#") byId("filters").scrollIntoView();
