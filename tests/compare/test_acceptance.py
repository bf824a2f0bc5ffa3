import pytest

from kernelbot.compare.acceptance import accept, figures, withdraw
from kernelbot.model.result import Acceptance
from tests.support.kernels import compare, kernel, region


def push(first=None, second=None, *, line=10, inode=2, target="gfx90a", settings=""):
    """A change to the two regions of one procedure."""
    base = [region("step", 10, "a", target=target), region("step", 20, "b", target=target)]
    head = [
        region("step", line + 10 * at, code + "2" * bool(moved), inode, target=target, **moved or {})
        for at, (code, moved) in enumerate((("a", first), ("b", second)))
    ]
    return compare(base, head, settings)


def consent(result):
    return Acceptance("maintainer", "2026-01-01T00:00:00Z", None, "0" * 40, figures(result))


ACCEPTED = consent(push({"scratch": 400}))


@pytest.mark.parametrize(
    ("later", "verdict"),
    [
        (push({"scratch": 400}, line=17, inode=9), "warn"),
        (push({"scratch": 300}), "warn"),
        (push({"scratch": 416}), "warn"),
        (push({"scratch": 500}), "fail"),
        (push({"scratch": 400, "vgpr": 200}), "fail"),
        (push({"scratch": 400}, {"scratch": 100}), "fail"),
        (push(None, {"scratch": 100}), "fail"),
        (push({"scratch": 400}, target="gfx942"), "fail"),
        (push(), "pass"),
    ],
)
def test_acceptance_covers_only_its_kernel_target_metric_and_figure(later, verdict):
    assert accept(later, ACCEPTED).verdict == verdict


def test_result_shows_what_was_accepted_and_can_forget_it():
    failed = push({"scratch": 400}, {"scratch": 100})
    result = accept(failed, ACCEPTED)
    assert [pair.waiver for pair in result.pairs] == ["accepted", None]
    assert result.acceptance == ACCEPTED
    assert withdraw(result) == failed


def test_error_cannot_be_accepted():
    error = compare([], [])
    assert accept(error, consent(error)) == error


def test_blocking_count_change_is_accepted_for_its_size_only():
    def grown(by):
        kernels = [kernel(f"k{at}") for at in range(2 + by)]
        return compare(kernels[:2], kernels, "[policy.severity]\nkernel-count-changed = 'fail'")

    assert [accept(grown(by), consent(grown(1))).verdict for by in (1, 2)] == ["warn", "fail"]
