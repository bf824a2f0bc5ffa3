"""The footer: the command for the worst kernel, the guide, and how to accept."""

import shlex

import click
import pytest
from markdown_it import MarkdownIt

from kernelbot.report.links import Links
from kernelbot.report.markdown import markdown
from kernelbot.report.terminal import terminal
from tests.support import case, kernelbot
from tests.support.results import judged, kernel, moved

GUIDE = "https://github.example/lab/kernelbot/blob/v1/docs/red-check.md"


def regressed(**fields):
    return judged([moved(kernel(), scratch=400)], **fields)


def code_in(text):
    tokens = MarkdownIt("commonmark").parse(text)
    spans = [child for token in tokens for child in token.children or [] if child.type == "code_inline"]
    return [token.content.rstrip("\n") for token in (*spans, *tokens) if token.type in ("code_inline", "fence")]


def test_terminal_ends_with_the_command_for_the_binaries_that_were_given():
    base, head = case("scratch-grows")

    words = shlex.split(kernelbot("diff", base, head).stdout.splitlines()[-1])

    assert words[:3] == ["kernelbot", "explain", "m_flow::step"]
    assert words[-2:] == [str(base), str(head)]


@pytest.mark.parametrize("build", ["make", "make CC=`which hipcc` | tee log", "cmake .\nmake", "make " + "-DX=1 " * 90])
def test_command_can_be_pasted_whatever_the_build(build):
    flags = shlex.join(["--base", "main", "--build", build])
    result = regressed(reproduce=f"kernelbot compare {flags}")

    [command] = [text for text in code_in(markdown(result)) if text.startswith("kernelbot explain")]

    assert command.endswith(flags)
    assert click.unstyle(terminal(result, width=40)).endswith(f"{command}\n")


def test_variable_in_place_of_a_secret_stays_one_and_is_explained():
    result = regressed(reproduce='kernelbot compare --base main --setup "$SETUP"')

    assert 'kernelbot explain m_flow::step --line 10 --base main --setup "$SETUP"' in code_in(markdown(result))
    assert all("First set `SETUP` to this run's command" in text for text in (markdown(result), terminal(result)))


def test_report_without_a_moved_kernel_offers_nothing():
    result = judged([moved(kernel())])

    assert "kernelbot" not in markdown(result, Links(guide=GUIDE)) + terminal(result)


def test_guide_is_linked_only_where_its_address_is_known():
    assert f"[A red check]({GUIDE})" in markdown(regressed(), Links(guide=GUIDE))
    assert "`docs/red-check.md`" in markdown(regressed())
    assert "](" not in markdown(regressed())


def test_advice_is_what_takes_effect_in_the_pull_request():
    text = markdown(regressed())

    assert {"/kernelbot accept REASON", "kernelbot:accept"} <= set(code_in(text))
    assert "policy.rule" not in text
