// Draws whatever the address says. Every control changes the address and nothing else, so they cannot disagree.

let drawnFor = null;

function draw() {
  const view = currentView();
  // To open or close a kernel leaves the table as it is, with its focus.
  const listing = fragmentOf({ ...view, kernel: null });
  if (listing !== drawnFor) {
    drawnFor = listing;
    const selection = select(view);
    drawFilters(view, selection);
    drawOverview(view, selection.chosen);
    drawTable(view, selection.chosen);
  }
  drawKernel(view);
}

addEventListener("popstate", draw);
byId("explorer").hidden = byId("tally").hidden = false;
draw();

// Whoever follows a link to a filtered or sorted table came for that table. After a reload, the browser knows the place.
const isFirstVisit = performance.getEntriesByType("navigation")[0]?.type === "navigate";
if (isFirstVisit && fragmentOf({ ...currentView(), kernel: null, figure: null }) !== "#") byId("filters").scrollIntoView();
