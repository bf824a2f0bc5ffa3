"""Someone at the service's pages, in Chromium."""

import pytest

BACKGROUNDS = {"light": "rgb(255, 255, 255)", "dark": "rgb(16, 19, 24)"}
FAINT_TEXT = """() => {
  const channels = colour => colour.match(/[\\d.]+/g).map(Number)
  const linear = value => value <= 10 ? value / 3294 : (value / 269 + 0.0521) ** 2.4
  const luminance = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05
  const behind = element => {
    const colour = channels(getComputedStyle(element).backgroundColor)
    return colour.length == 3 ? colour : behind(element.parentElement)
  }
  const holdsText = element => [...element.childNodes].some(node => node.nodeType == 3 && node.data.trim())
  const contrast = element => {
    const ratio = luminance(channels(getComputedStyle(element).color)) / luminance(behind(element))
    return Math.max(ratio, 1 / ratio)
  }
  return [...document.body.querySelectorAll(":not(svg *)")]
    .filter(element => element.checkVisibility() && holdsText(element) && contrast(element) < 4.5)
    .map(element => element.outerHTML)
}"""


class Visitor:
    """Has no mouse. Each page that is reached must fit the window and be legible."""

    def __init__(self, tab, scheme, width):
        self.tab, self._scheme, self._width = tab, scheme, width
        tab.emulate_media(color_scheme=scheme)
        tab.set_viewport_size({"width": width, "height": 800})

    def open(self, address):
        self.tab.goto(address)
        self._look()

    def reach(self, target):
        """With Tab. The focus must be in sight, with nothing over it."""
        element = target.element_handle()
        for _ in range(300):
            self.tab.keyboard.press("Tab")
            if element.evaluate("it => it.matches(':focus-visible')"):
                assert element.evaluate("it => getComputedStyle(it).outlineStyle") != "none"
                assert element.evaluate(
                    """it => {
                      const box = it.getClientRects()[0]
                      return it.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2))
                    }"""
                )
                return
        pytest.fail(f"Tab never reaches {target}")

    def follow(self, name, within=None):
        self.reach((within or self.tab).get_by_role("link", name=name).first)
        self._enter()

    def type(self, field, text):
        self.reach(field)
        self.tab.keyboard.type(text)

    def submit(self, button):
        self.reach(self.tab.get_by_role("button", name=button, exact=True))
        self._enter()

    def _enter(self):
        with self.tab.expect_navigation():
            self.tab.keyboard.press("Enter")
        self._look()

    def _look(self):
        assert self.tab.evaluate("document.documentElement.scrollWidth") == self._width, self.tab.url
        assert self.tab.evaluate("getComputedStyle(document.body).backgroundColor") == BACKGROUNDS[self._scheme]
        assert self.tab.evaluate(FAINT_TEXT) == []
