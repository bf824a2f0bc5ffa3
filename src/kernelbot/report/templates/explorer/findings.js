// Joins the findings and their kernels.

const MOST_LINKED = 3;

function findingInView(finding) {
  const kind = element("p", { className: "kind" }, finding.severity, " ", element("span", { className: "muted" }, finding.code));
  const sentences = finding.sentences.map((spans) => element("p", {}, ...prose(spans)));
  return element("article", { className: `finding ${finding.severity}` }, kind, ...sentences);
}

function tableLink(filter, text) {
  const link = viewLink({ ...NO_FILTERS, figure: null, ...filter }, {}, text);
  link.addEventListener("click", showTable);
  return element("li", {}, link);
}

function linksOf(finding) {
  const named = finding.rows.slice(0, MOST_LINKED).map((row) => {
    const where = [row.place, targets.length > 1 && row.target].filter(Boolean).join(" ");
    return element("li", {}, kernelLink(row), " ", element("span", { className: "muted" }, where));
  });
  const status = data.statuses.filter((each) => finding.statuses.includes(each));
  return [
    ...named,
    finding.rows.length > 1 && tableLink({ finding: finding.id }, `Show all ${grouped(finding.rows.length)} in the table`),
    status.length > 0 && tableLink({ status }, `Show the ${status.join(" and ")} kernels`),
  ].filter(Boolean);
}

for (const article of document.querySelectorAll("[data-finding]")) {
  const links = linksOf(findings[article.dataset.finding]);
  if (links.length) article.append(element("ul", { className: "kernels", ariaLabel: "Its kernels" }, ...links));
}
