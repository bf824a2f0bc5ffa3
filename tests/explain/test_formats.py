"""An explanation in the terminal, in Markdown and as a page. The source's text stays text in each."""

import pytest
from markdown_it import MarkdownIt

from tests.support import kernelbot
from tests.support.browser import browser, page  # noqa: F401
from tests.support.layout import PHONE, is_uncovered, out_of_view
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
    assert "regressed on gfx90a: waves 8 → 2" in lines[2]
    assert any("runs 2 waves on each SIMD, down from 8" in line for line in lines)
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


@pytest.fixture(scope="module")
def long_page(tmp_path_factory):
    """Of a kernel with 150 long lines, one of which is edited."""
    folder = tmp_path_factory.mktemp("long")
    name = "a_rather_long_name_for_the_state_on_the_left"
    lines = [
        f"double {name}_{k} = in[THREAD * 64 + {k}] * in[THREAD + {k}] + in[THREAD + 1000 * {k}];" for k in range(75)
    ]
    lines += [f"sum = sum * {name}_{74 - k} + {name}_{k} * FACTOR_{min(k, 1)};" for k in range(75)]
    body = "".join(f"{'':32}{line}\n" for line in ["double sum = 0;", *lines, "out[THREAD] = sum;"])
    source = f"__global__ __launch_bounds__(256) void {name}(const volatile double *in, double *out) {{\n{body}}}\n"
    sides = {side: source.replace("FACTOR_0", side).replace("FACTOR_1", "5") for side in ("3", "7")}
    builds = [hip(folder / side, text, "-g", ["gfx90a"]) for side, text in sides.items()]
    kernelbot("explain", name, *builds, "-o", folder / "page.html")
    return (folder / "page.html").as_uri()


@pytest.mark.needs("chromium")
@pytest.mark.parametrize("size", [PHONE, {"width": 1280, "height": 900}], ids=["phone", "desktop"])
def test_nothing_scrolls_sideways_and_the_titles_stay_with_the_peak(long_page, page, size):  # noqa: F811
    page.set_viewport_size(size)
    page.goto(long_page)
    page.locator("details").evaluate_all("folds => folds.forEach((fold) => { fold.open = true; })")
    page.get_by_role("link", name="Go to the peak").click()

    assert out_of_view(page) == []
    assert page.locator("table.source tbody tr").first.bounding_box()["y"] < 0
    for title in "Line", "Base", "Head":
        assert is_uncovered(page.locator("table.source th", has_text=title))
    for part in [*page.locator("tr.peak td.figure").all(), page.locator("tr.peak strong", has_text="peak")]:
        assert is_uncovered(part)
    assert " " * 6 not in page.locator("tr.peak td.line").inner_text()
    old, new = page.locator("table.edit tbody tr").all_inner_texts()
    assert (old.split()[0], old.split()[-1], new.split()[0], new.split()[-1]) == ("base", "3;", "head", "7;")
