"""An explanation in the terminal, in Markdown and as a page. The source's text stays text in each."""

import pytest
from markdown_it import MarkdownIt

from tests.support import kernelbot
from tests.support.browser import browser, page  # noqa: F401
from tests.support.machine_code import hip

pytestmark = pytest.mark.needs("gpu-hip")

HOSTILE = "``` </pre><script>alert(1)</script> @team \x1b[2J ##[error]x"
SOURCE = """\
__global__ __launch_bounds__(256) void heavy(const volatile double *in, double *out) {
  double c[WIDTH], sum = 0; // HOSTILE
  _Pragma("unroll") for (int k = 0; k < WIDTH; k++) c[k] = in[THREAD + 256 * k]; // HOSTILE
  _Pragma("unroll") for (int k = 0; k < WIDTH; k++) sum = sum * c[WIDTH - 1 - k] + c[k];
  out[THREAD] = sum;
}
""".replace("HOSTILE", HOSTILE)


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")
    return [hip(folder / str(width), SOURCE, f"-g -DWIDTH={width}", ["gfx90a"]) for width in (20, 100)]


def test_the_terminal_leads_with_the_answer_and_fits_its_width(builds):
    printed = kernelbot("explain", "heavy", *builds, env={"COLUMNS": "100"}).stdout
    lines = printed.splitlines()

    assert lines[0].startswith("heavy ")
    assert "runs 2 waves on each SIMD, down from 8" in lines[2]
    [peak] = [line for line in lines if line.endswith("◀ peak")]
    assert "█" * 16 in peak
    assert {"Call tree", "Private arrays", "Live registers", "Assembly"} <= set(lines)
    assert max(map(len, lines)) <= 100
    assert "\x1b" not in printed
    assert "##[" not in printed


def test_markdown_keeps_the_source_in_code(builds):
    written = kernelbot("explain", "heavy", *builds, "--format", "markdown").stdout
    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(written)
    parts = [part for token in tokens for part in token.children or [token]]

    assert any(part.type == "fence" and "◀ peak" in part.content for part in parts)
    assert {part.type for part in parts if "</pre>" in part.content} <= {"fence", "code_inline"}
    assert any("</pre>" in part.content for part in parts)


@pytest.mark.needs("chromium")
@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (375, "dark")])
def test_the_page_draws_pressure_along_the_source(builds, tmp_path, page, width, scheme):  # noqa: F811
    kernelbot("explain", "heavy", *builds, "-o", tmp_path / "heavy.html")
    page.set_viewport_size({"width": width, "height": 700})
    page.emulate_media(color_scheme=scheme)
    page.goto((tmp_path / "heavy.html").as_uri())

    def drawn(selector):
        return page.locator(selector).first.bounding_box()["width"]

    assert "down from 8" in page.locator(".answer").inner_text()
    assert drawn("tr.peak rect.head") > 3 * drawn("tr.peak rect.base") > 0
    assert "<script>alert(1)</script>" in page.locator("table.source").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.get_by_role("link", name="Go to the peak").press("Enter")
    page.wait_for_function("document.querySelector('tr.peak').getBoundingClientRect().bottom <= innerHeight")
