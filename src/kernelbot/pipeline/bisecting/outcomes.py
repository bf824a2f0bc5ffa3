"""What a commit's result means for the search."""

from msgspec.structs import replace

from kernelbot.compare.judge import judge
from kernelbot.model.bisection import Step
from kernelbot.model.result import Finding, Pair, Result
from kernelbot.model.settings import Policy
from kernelbot.model.snapshot import Kernel
from kernelbot.report import ranking


def step(commit: str, result: Result, policy: Policy, name: str | None) -> Step:
    # Behind `| tee`, a commit that does not compile merely seems to lack a binary.
    if failure := result.head.failure or (result.head.logged if result.missing_binaries else None):
        return Step(commit, "skip", failure.summary)
    if failures(result, policy, name):
        return Step(commit, "fail")
    if error := next((finding for finding in result.findings if finding.severity == "error"), None):
        return Step(commit, "skip", error.message.removesuffix("."))
    return Step(commit, "pass")


def failures(result: Result, policy: Policy, name: str | None) -> list[Finding]:
    """Those of the kernels that match `name`. A project that only reports is judged as if it gated."""
    chosen = named(result, name) if name else None
    if chosen is not None and result.shipped and result.shipped.change:
        of_theirs = set(ranking.named([pair.kernel for pair in result.shipped.change], name or ""))
        change = tuple(pair for pair in result.shipped.change if pair.kernel in of_theirs)
        result = replace(result, shipped=replace(result.shipped, change=change))
    if result.report_only or result.shipped:
        result = judge(result, replace(policy, report_only=False))
    failed = [finding for finding in result.findings if finding.severity == "fail"]
    return [finding for finding in failed if chosen is None or _is_about(finding, result.pairs, chosen)]


def named(result: Result, name: str) -> set[int]:
    """The positions of the pairs that have the name on either side."""
    kernels = [kernel for pair in result.pairs for kernel in (pair.base, pair.head) if kernel]
    matching: set[Kernel | None] = set(ranking.named(kernels, name))
    return {at for at, pair in enumerate(result.pairs) if pair.base in matching or pair.head in matching}


def _is_about(finding: Finding, pairs: list[Pair], chosen: set[int]) -> bool:
    match finding.code:
        case "shipped-regression":  # It was judged on these kernels alone.
            return True
        case "kernel-missing-from-image":
            return any(pairs[at].head is None for at in chosen)
    return any(not pairs[at].waiver for at in chosen.intersection(finding.pairs))
