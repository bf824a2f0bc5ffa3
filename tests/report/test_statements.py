"""What a report says of a kernel is true, in every format."""

import click
import pytest
from msgspec.structs import replace

from kernelbot.model.code import CodeChange, Facts
from kernelbot.model.result import Pair, Stabilize
from kernelbot.report.headline import title
from kernelbot.report.html import html
from kernelbot.report.markdown import markdown
from kernelbot.report.terminal import terminal
from tests.support.results import judged, kernel, moved

TARGETS = ("gfx90a", "gfx942", "gfx950")
OTHER_CODE = {"code": CodeChange(Facts(work=10), Facts(work=11))}


def texts(result):
    return markdown(result), click.unstyle(terminal(result))


def test_fewer_resources_are_lighter_and_no_claim_about_speed():
    result = judged([moved(kernel(vgpr=130), vgpr=60)])

    assert result.pairs[0].status == "improved"
    for text in texts(result):
        assert "1 lighter" in text
        assert not any(word in text for word in ("improved", "faster"))


def test_kernels_with_only_other_code_are_one_count_and_not_unchanged():
    result = judged([*(moved(kernel(f"part{at}"), OTHER_CODE) for at in range(300)), moved(kernel())])

    for text in texts(result):
        assert "300 changed with equal figures · 1 unchanged" in text
        assert text.count("\n") == 1


def test_older_result_that_calls_other_code_unchanged_is_shown_as_changed():
    result = replace(judged([moved(kernel())]), pairs=[Pair("unchanged", kernel(), kernel(), **OTHER_CODE)])

    assert all("1 changed" in text and "unchanged" not in text for text in texts(result))


@pytest.mark.parametrize("change", [{"scratch": 400}, {"vgpr": 44}, {"code_size": 500}])
def test_kernel_that_differs_on_one_target_is_not_also_unchanged(change):
    result = judged([moved(kernel(), **change), moved(kernel(target="gfx942"))])

    assert all("unchanged" not in text for text in texts(result))


def test_stub_that_gains_a_body_is_added_and_lost_no_waves():
    result = judged([moved(kernel(vgpr=0, code_size=4), vgpr=140, code_size=4000)])

    assert all("1 added" in text and "8 → 3" not in text for text in texts(result))


def test_heading_counts_kernels_as_its_finding_does():
    pairs = [moved(kernel(name, target=target), scratch=400) for name in ("flux", "halo") for target in TARGETS]
    pairs += [moved(kernel("rest", target=target)) for target in TARGETS]
    result = judged(pairs)

    assert title(result) == "2 GPU kernels regressed on 3 targets"
    assert all("1 more kernel regressed" in text and "\n1 unchanged" in text for text in texts(result))


def test_heading_excuses_a_kernel_only_if_every_target_is_excused():
    pairs = [moved(kernel(), scratch=400), moved(kernel(target="gfx942"), {"unstable": ("scratch",)}, scratch=400)]

    assert "(" not in title(judged(pairs))


def test_headline_of_one_kernel_says_when_there_are_more():
    result = judged([moved(kernel(f"part{at}", execution_mode="no-loop"), execution_mode="spmd") for at in range(4)])

    assert title(result) == "1 warning: a GPU kernel runs with less parallelism (4 kernels in all)"


def test_targets_share_a_row_only_if_all_that_it_shows_is_equal():
    pairs = [moved(kernel(target=TARGETS[at]), {"edited": bool(at)}, scratch=400) for at in range(3)]

    assert "| gfx90a | **0 → 400 B** | no |" in markdown(judged(pairs))
    assert "| gfx942, gfx950 | **0 → 400 B** | yes |" in markdown(judged(pairs))


@pytest.mark.parametrize("needed", [True, False])
def test_nothing_is_said_of_the_flag_for_hip(needed):
    stabilize = Stabilize(None, "unknown", "unknown", needed=needed)
    result = judged([moved(kernel(symbol="_Z4foldPf"), scratch=400)], stabilize=stabilize)

    assert all("flag" not in text for text in texts(result))
    assert "flag" not in html(result).partition("<main")[2].partition("<script")[0]
