"""Times how long an HTML page of 50,000 rows takes to answer a filter or a sort, and prints a Markdown table.

Each time runs in Chromium from the control's event until the next frame has been painted. With no argument, a result's
page and a scan's page are made up. Pages of your own are timed in their place, such as the scan of a real library.
"""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace
from playwright.sync_api import Page

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from kernelbot.model.result import Pair
from kernelbot.report.html import html
from tests.support.browser import launched
from tests.support.explorer import WIDE, scan_page
from tests.support.results import crowd, judged

ROWS, REPEATS = 50_000, 5
TARGET_MS = 200

# A task that is posted from an animation frame runs once that frame is painted.
_TIMED = """async ([selector, value]) => {
  const control = document.querySelector(selector);
  const start = performance.now();
  if (value === null) control.click();
  else {
    control.value = value;
    control.dispatchEvent(new Event(control.tagName === "SELECT" ? "change" : "input"));
  }
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return [performance.now() - start, document.getElementById("count").textContent];
}"""

Action = tuple[str, str | None]
"""A control's selector, and the value to give it or None for a click."""


def instances() -> list[Pair]:
    """Instances of templates, each on four targets, with names of about 700 characters."""
    policies = "".join(f"N3lib23some_detail_policy_{number:04}E" for number in range(22))
    pairs = []
    for number, pair in enumerate(crowd(ROWS)):
        symbol = f"_ZN3lib8launch{number // 4 % 50:02}I{policies}Lj{number // 200}EEEvv"
        pairs.append(replace(pair, base=replace(pair.base, symbol=symbol), head=replace(pair.head, symbol=symbol)))
    return pairs


def made_up(folder: Path) -> list[Path]:
    pairs = instances()
    pages = {"result.html": html(judged(pairs)), "scan.html": scan_page([pair.head for pair in pairs])}
    for name, text in pages.items():
        (folder / name).write_text(text, encoding="utf-8")
    return [folder / name for name in pages]


def actions(page: Page) -> Iterator[tuple[str, list[Action]]]:
    """Each list leaves the page as it found it."""
    page.locator("#kernels a.name").first.click()
    whole = page.get_by_role("region", name="Whole name").locator("pre").text_content()
    page.keyboard.press("Escape")
    cleared = ("#search", "")
    yield "Typing a name, each letter", [*(("#search", typed) for typed in itertools.accumulate(whole[:12])), cleared]
    yield "A word that no name holds", [("#search", "esoteric"), cleared]
    yield f"A whole name of {len(whole):,} characters", [("#search", whole), cleared]
    if page.locator("#target").is_visible():
        yield "A target", [("#target", page.locator("#target option").last.text_content()), ("#target", "")]
    if page.locator("#statuses").is_visible():
        yield "A status", [("#statuses input", None)] * 2
    if page.locator("#kernels .family").count():
        yield "Unfolding a family", [("#kernels .family button", None)] * 2
    yield "Sorting by a figure", [("#kernels th.figure button", None)] * 3


def timed(page: Page, file: Path) -> float:
    """Prints the rows for one page, and gives the slowest time."""
    start = time.perf_counter()
    page.goto(file.resolve().as_uri())
    page.wait_for_selector("#count:not(:empty)")
    opening, size = (time.perf_counter() - start) * 1000, file.stat().st_size / 1e6
    print(f"| {file.name}, {size:.1f} MB | Opening | {page.locator('#count').inner_text()} | {opening:.0f} ms | |")
    slowest = 0.0
    for what, steps in actions(page):
        times, counts = zip(*(page.evaluate(_TIMED, step) for step in steps * REPEATS), strict=True)
        print(f"| | {what} | {counts[-2]} | {statistics.median(times):.0f} ms | {max(times):.0f} ms |", flush=True)
        slowest = max(slowest, *times)
    return slowest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, metavar="PAGE.html")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, launched() as browser:
        page = browser.new_page(viewport=WIDE)
        page.set_default_timeout(120_000)
        print("| Page | Action | Rows | Median | Slowest |\n|---|---|---|---|---|")
        slowest = max(timed(page, file) for file in arguments.pages or made_up(Path(folder)))
    if slowest > TARGET_MS:
        sys.exit(f"An answer took more than {TARGET_MS} ms.")


if __name__ == "__main__":
    main()
