"""What a reader cannot see of a page."""

PHONE = {"width": 390, "height": 844}

# A box that holds more than its width scrolls sideways or cuts that off. An ellipsis says so, and a field has a caret.
_OUT_OF_VIEW = """() => [document.documentElement, ...document.body.querySelectorAll(":not(svg, svg *, input, select, .unseen)")]
  .filter((node) => node.checkVisibility() && node.scrollWidth > node.clientWidth + 1)
  .filter((node) => node === document.documentElement || getComputedStyle(node).overflowX !== "visible")
  .filter((node) => getComputedStyle(node).textOverflow !== "ellipsis")
  .map((node) => node.outerHTML.slice(0, 200))"""  # noqa: E501
_IS_UNCOVERED = """node => {
  const box = node.getClientRects()[0];
  return node.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
}"""


def out_of_view(page):
    """The start of each box whose contents reach past its side."""
    return page.evaluate(_OUT_OF_VIEW)


def is_uncovered(locator):
    """It is in the window, with nothing over it."""
    return locator.evaluate(_IS_UNCOVERED)


def label_of(cell):
    """What a cell of a card shows before its text."""
    return cell.evaluate("node => getComputedStyle(node, '::before').content").strip('" ')
