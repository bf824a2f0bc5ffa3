// Makes elements. Strings from the data or the address only ever become text nodes.

const byId = (id) => document.getElementById(id);
const grouped = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;

// Children that are empty, false or missing are left out.
function element(name, properties, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children.filter(Boolean));
  return node;
}

// `spans` are [text, whether it is code].
function prose(spans) {
  return spans.map(([text, isCode]) => (isCode ? element("code", {}, text) : text));
}
