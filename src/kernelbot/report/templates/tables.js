// No table scrolls sideways. One that is too wide for its frame is set tighter, and then each row becomes a card.

const LAYOUTS = ["roomy", "tight", "cards"];

// A card has no column titles above it, so each of its cells bears its own.
function labelCells(table) {
  const titles = [...table.tHead.rows[0].cells].map((header) => header.textContent.trim());
  for (const row of table.querySelectorAll("tbody tr")) {
    for (const cell of row.cells) cell.dataset.label = titles[cell.cellIndex];
  }
}

// New rows can only tighten a table, so that it keeps its shape while a search is typed.
function fit(frame, loosest = frame.dataset.layout) {
  const table = frame.querySelector("table");
  for (const layout of LAYOUTS.slice(LAYOUTS.indexOf(loosest))) {
    frame.dataset.layout = layout;
    if (layout === "cards") labelCells(table);
    else if (table.offsetWidth <= frame.clientWidth) return;
  }
}

function fitTables() {
  for (const frame of document.querySelectorAll(".scroll.fitting")) fit(frame, LAYOUTS[0]);
}

addEventListener("resize", fitTables);
fitTables();
