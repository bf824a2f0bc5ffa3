// Joins the findings and their kernels.

const MOST_LINKED = 3;

function findingInView(finding) {
  const kind = element("p", { className: "kind" }, finding.severity, " ", element("span", { className: "muted" }, finding.code));
  const sentences = finding.sentences.map((spans) => element("p", {}, ...prose(spans)));
  return element("article", { className: `finding ${finding.severity}` }, kind, ...sentences);
}

function linksOf(finding) {
  const named = finding.rows.slice(0, MOST_LINKED).map((row) => {
    const where = [row.place, targets.length > 1 && row.target].filter(Boolean).join(" ");
    return element("li", {}, kernelLink(row), " ", element("span", { className: "muted" }, where));
  });
  const changes = { ...NO_FILTERS, finding: finding.id, figure: null };
  const all = viewLink(changes, {}, `Show all ${grouped(finding.rows.length)} in the table`);
  all.addEventListener("click", () => byId("filters").focus());
  return element("ul", { className: "kernels", ariaLabel: "Its kernels" }, ...named, finding.rows.length > 1 && element("li", {}, all));
}

for (const article of document.querySelectorAll("[data-finding]")) {
  const finding = findings[article.dataset.finding];
  if (finding.rows.length) article.append(linksOf(finding));
}
