// Makes elements, and buttons that copy. Strings from the data or the address only ever become text nodes.

const byId = (id) => document.getElementById(id);
const grouped = new Intl.NumberFormat("en").format;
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

// Gives a block of text a button that copies it.
function copyable(block, what) {
  const button = element("button", { type: "button", ariaLabel: `Copy ${what}`, onclick: copy }, "Copy");

  // Browsers keep the clipboard from a page that came by plain HTTP. The text is then ready for the reader to copy.
  async function copy() {
    try {
      await navigator.clipboard.writeText(block.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(block);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  }

  return element("div", { className: "copyable" }, block, button);
}

for (const block of document.querySelectorAll("pre[data-copy]")) {
  block.replaceWith(copyable(block.cloneNode(true), block.dataset.copy));
}
