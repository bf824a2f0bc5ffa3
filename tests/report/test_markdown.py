import msgspec
import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from kernelbot.compare import acceptance
from kernelbot.model.result import Acceptance, Failure, Finding, KernelCount, Pair, Result, Side
from kernelbot.model.snapshot import Binary
from kernelbot.report.headline import title
from kernelbot.report.links import Links
from kernelbot.report.markdown import markdown
from kernelbot.settings.schema import Policy, Rule
from tests.support.results import BASE_COMMIT, HEAD_COMMIT, crowd, judged, kernel, moved, of_case

LINKS = Links("https://github.example/owner/solver", "https://github.example/run/7", None, "Add the `accept` label.")


def tables(text):
    """Each table as a list of rows, and each row as its cells' Markdown by the column's title."""
    found, cells = [], []
    for token in MarkdownIt("commonmark").enable("table").parse(text):
        if token.type == "table_open":
            found.append([])
        elif token.type == "tr_open":
            found[-1].append(cells := [])
        elif token.type == "tr_close":
            cells = []
        elif token.type == "inline":
            cells.append(token.content)
    return [[dict(zip(titles, row, strict=True)) for row in rows] for titles, *rows in found]


def test_clean_result_is_one_line():
    text = markdown(of_case("lines-shifted"))

    assert text.count("\n") == 1
    assert text.startswith("✅ **No GPU kernel regressed.** 3 unchanged. <sub>")


def test_regression_shows_what_moved_and_leaves_out_the_rest():
    base = kernel("reconstruct", 412, vgpr=130, scratch=28)
    text = markdown(
        judged([moved(base, {"edited": True}, vgpr=176, scratch=140, vgpr_spills=2), moved(kernel())]), LINKS
    )

    assert text.startswith("### ❌ 1 GPU kernel regressed\n")
    source = f"{LINKS.repository}/blob/{HEAD_COMMIT}/src/m_flow.fpp#L412"
    assert tables(text) == [
        [
            {
                "Kernel": f"`m_flow::reconstruct` [m_flow.fpp:412]({source})",
                "Waves/SIMD": "**3 → 2**",
                "VGPR (incl. AGPR)": "130 → 176",
                "Scratch": "**28 → 140 B**",
                "Spills": "0 → 2",
                "Edited": "yes",
            }
        ]
    ]
    assert "8 fewer" in text
    assert "1 unchanged" in text


def test_footer_names_commits_compiler_flag_and_next_steps():
    built = (
        Binary(
            "simulation", ("AMD flang version 23.0.0git (https://example.invalid/llvm 0f3a)", "clang version 24.0.1")
        ),
    )
    sides = {"base": Side("a1b2c3d", BASE_COMMIT, built), "head": Side("e4f5a6b", HEAD_COMMIT, built)}
    text = markdown(judged([moved(kernel(), scratch=400)], reproduce="kernelbot compare --base main", **sides), LINKS)

    assert "```text\nkernelbot compare --base main\n```" in text
    assert text.splitlines()[-1] == (
        f"<sub>a1b2c3d → e4f5a6b · AMD flang 23.0.0git · flag applied · [log]({LINKS.run})"
        " · `kernelbot explain m_flow::step --line 10 --base main`"
        " · guide: A red check (kernelbot's `docs/red-check.md`)"
        " · Add the `accept` label.</sub>"
    )


def test_count_warning_is_directly_under_the_heading_and_in_the_title():
    result = of_case("image-wide")

    assert markdown(result).split("\n\n")[1].startswith("⚠️ **Kernel count changed, 6 → 7**")
    assert title(result) == "6 GPU kernels regressed · Kernel count changed, 6 → 7"


def test_wide_finding_stands_in_for_its_rows():
    text = markdown(of_case("image-wide"))

    assert [[row["Kernel"].split()[0] for row in table] for table in tables(text)] == [["`m_probe::reset`"]]
    assert "6 regressed (see above)" in text


def test_new_target_is_a_count_and_no_rows():
    kept = [moved(kernel(f"part{number}")) for number in range(40)]
    text = markdown(judged([*kept, *(Pair("added", None, replace(pair.head, target="gfx942")) for pair in kept)]))

    assert tables(text) == []
    assert "gfx942" in text
    assert "40 added" in text


def test_targets_and_duplicates_with_equal_figures_share_a_row():
    pairs = [moved(kernel(target=target), scratch=400) for target in ("gfx90a", "gfx942", "gfx942")]
    ((same, other),) = tables(markdown(judged([moved(kernel(target="gfx950"), scratch=200), *pairs])))

    assert (same["Target"], same["Scratch"]) == ("gfx90a, gfx942 (3 copies)", "**0 → 400 B**")
    assert (other["Target"], other["Scratch"]) == ("gfx950", "**0 → 200 B**")


def test_with_too_many_rows_each_kernel_gets_one_for_its_worst_target():
    pairs = [
        moved(kernel(f"part{number}", target=target), scratch=100 * number + extra)
        for number in range(1, 26)
        for extra, target in enumerate(("gfx90a", "gfx950", "gfx942"))
    ]
    text = markdown(judged(pairs))
    rows = tables(text)[0]

    assert [row["Scratch"] for row in rows] == [f"**0 → {100 * number + 2} B**" for number in range(25, 5, -1)]
    assert {row["Target"] for row in rows} == {"gfx942 (worst of 3)"}
    assert "5 more not listed" in text


def test_instances_of_one_template_leave_room_for_other_kernels():
    instances = [moved(kernel(symbol=f"_Z4sortILi{size}EEvv"), scratch=size) for size in range(1000, 1030)]
    text = markdown(judged([*instances, moved(kernel(), scratch=64)]))

    names = [row["Kernel"].split()[0] for row in tables(text)[0]]
    assert names == ["`sort<…>`", "`m_flow::step`"]
    assert "10 more not listed" in text


def test_trade_shows_both_sides():
    ((row,),) = tables(markdown(judged([moved(kernel(vgpr=128, vgpr_spills=60), vgpr=200, vgpr_spills=0)])))

    assert (row["Waves/SIMD"], row["Spills"]) == ("**4 → 2**", "60 → 0")
    assert row["Kernel"].endswith("(trade)")


def test_rows_that_do_not_block_say_why_and_come_after_those_that_do():
    pairs = [
        moved(kernel("debug"), scratch=9000),
        moved(kernel("setup"), {"share": 0.02}, scratch=800),
        moved(kernel("flaky"), {"unstable": ("scratch",)}, scratch=700),
        moved(kernel("flux"), {"share": 41.27}, scratch=100),
    ]
    policy = Policy(rules=(Rule(kernel="m_flow::debug", ignore=True),), min_share=1)
    rows = [row for table in tables(markdown(judged(pairs, policy))) for row in table]

    assert [(row["Kernel"], row["GPU time"]) for row in rows] == [
        ("`m_flow::flux` m_flow.fpp:10", "41.3%"),
        ("`m_flow::debug` m_flow.fpp:10 (ignored)", "-"),
        ("`m_flow::flaky` m_flow.fpp:10 (unstable)", "-"),
        ("`m_flow::setup` m_flow.fpp:10 (cold)", "&lt;0.1%"),
    ]


def test_accepted_regression_says_who_and_why():
    failed = judged([moved(kernel(), scratch=400)])
    consent = Acceptance(
        "maintainer", "2026-03-04T10:00:00Z", "it runs faster", HEAD_COMMIT, acceptance.figures(failed)
    )
    text = markdown(acceptance.accept(failed, consent), LINKS)

    assert text.startswith("### ⚠️ 1 GPU kernel regressed (accepted)\n")
    assert tables(text)[0][0]["Kernel"].endswith("(accepted)")
    assert "Accepted by `maintainer` on 2026-03-04 at e4f5a6b: it runs faster" in text
    assert LINKS.how_to_accept not in text


def test_report_only_mode_is_visible():
    text = markdown(judged([moved(kernel(), scratch=400)], Policy(report_only=True)))

    assert text.startswith("### ⚠️ 1 GPU kernel regressed (report only)\n")
    assert "`report-only` is set" in text


def test_renamed_kernel_gives_its_old_name():
    ((row,),) = tables(markdown(judged([Pair("changed", kernel("old"), kernel("new", scratch=400))])))

    assert row["Kernel"] == "`m_flow::new` m_flow.fpp:10 (was m_flow::old)"


def test_removed_kernel_links_to_the_base():
    text = markdown(judged([moved(kernel()), Pair("removed", kernel("gone", 77), None)]), LINKS)

    assert f"/blob/{BASE_COMMIT}/src/m_flow.fpp#L77)" in text


def test_failed_base_gives_heads_kernels_and_calls_none_added():
    base = Side("a1b2c3d", failure=Failure("compile-error", "it does not compile", ("flow.f90:3: error: no `end`",)))
    pairs = [Pair("added", None, kernel("light")), Pair("added", None, kernel("heavy", scratch=512, sgpr=None))]
    text = markdown(judged(pairs, base=base))

    assert text.startswith("### ⚠️ GPU kernels were not compared: the base did not build\n")
    assert [(row["Scratch"], row["SGPR"]) for row in tables(text)[0]] == [("512 B", "-"), ("0 B", "30")]
    assert "added" not in text
    assert "```text\nflow.f90:3: error: no `end`\n```" in text


def test_failed_head_shows_its_log_and_claims_nothing_unchanged():
    head = Side("e4f5a6b", failure=Failure("link-error", "it does not link", ("ld.lld: error: undefined symbol: f",)))
    text = markdown(judged([], head=head))

    assert text.startswith("### ⛔ GPU kernels were not compared: head did not build\n")
    assert "\nld.lld: error: undefined symbol: f\n" in text
    assert "unchanged" not in text


def test_skipped_result_says_that_nothing_was_built():
    text = markdown(judged([], skipped=True))

    assert text == "✅ **Nothing was built: this change cannot affect the GPU kernels.** <sub>a1b2c3d → e4f5a6b</sub>\n"


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("lines-shifted", "No GPU kernel regressed"),
        ("kernel-inserted", "No GPU kernel regressed · Kernel count changed, 3 → 4"),
        ("kernel-swapped", "No GPU kernel regressed · Kernel set changed"),
        ("hip-occupancy", "1 GPU kernel regressed on 3 targets"),
        ("offload-lost", "GPU offload was lost · Kernel count changed, 2 → 0"),
    ],
)
def test_title(case, expected):
    assert title(of_case(case)) == expected


def test_400_000_records_fit_and_are_all_counted():
    pairs = crowd(4000)
    light = kernel()
    pairs += [Pair("unchanged", one, one) for at in range(99_000) for one in [replace(light, symbol=f"k{at}")]] * 4
    text = markdown(Result(pairs=pairs, verdict="fail", kernel_count=KernelCount(400_000, 400_000), findings=()))

    assert len(text.encode()) < 6000
    for count in ("800 GPU kernels regressed", "780 more not listed", "1,000 small changes", "99,000 unchanged"):
        assert count in text


@pytest.mark.parametrize("limit", [60_000, 20_000, 5000, 1500, 300, 20])
def test_limit_is_in_bytes_and_what_does_not_fit_is_counted(limit):
    findings = tuple(Finding("build-failed", "fail", "€" * 9000, "€" * 9000, log=("€" * 900,) * 99) for _ in range(500))
    result = Result(pairs=crowd(200), verdict="fail", kernel_count=KernelCount(200, 200), findings=findings)
    text = markdown(result, LINKS, limit)

    assert len(text.encode()) <= limit
    assert text.startswith("### ❌ 40 GPU")
    if limit >= 5000:
        assert f"{500 - text.count('❌ €')} more findings" in text
        assert text.endswith("</sub>\n")


def test_result_with_only_the_required_keys_shows_its_findings_and_rows():
    full = msgspec.to_builtins(of_case("scratch-grows"))
    least = {
        "format": 1,
        "verdict": "fail",
        "kernel_count": full["kernel_count"],
        "stabilize": full["stabilize"],
        "pairs": [{key: pair[key] for key in ("status", "base", "head")} for pair in full["pairs"]],
        "findings": [{"code": "regression", "severity": "fail", "message": "Scratch grew."}],
    }
    text = markdown(msgspec.convert(least, Result))

    assert "❌ Scratch grew." in text
    assert tables(text)[0][0]["Kernel"] == "`m_flow::step` line 16"
