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
