"""A result in one line: whether to act."""

from collections import Counter

from kernelbot.model.findings import kind_of
from kernelbot.model.result import Finding, Pair, Result, count_kernels
from kernelbot.model.text import counted, plain


def title(result: Result) -> str:
    """For a check run, which shows nothing else until it is opened."""
    titled = [lead_of(finding) or finding.message for finding in result.findings if kind_of(finding.code).titled]
    unread = notes(result, only_caveats=True) if result.verdict == "pass" else []
    return plain(" · ".join([heading(result), *titled[:1], *unread]).replace("`", ""), 255)


def heading(result: Result) -> str:
    if result.verdict == "error":
        return _error(result)
    if result.skipped and result.verdict == "pass":
        return "Nothing was built: this change cannot affect the GPU kernels"
    warnings = [finding for finding in result.findings if finding.severity == "warn"]
    # A count warning alone needs no announcing: it comes straight after the heading.
    if all(kind_of(warning.code).titled for warning in warnings):
        warnings = []
    relaxed = result.report_only and result.verdict != "pass"
    return _outcome(result, warnings) + (" (report only)" if relaxed else "")


def notes(result: Result, *, only_caveats: bool = False) -> list[str]:
    """What the advice is about, for a report that folds it."""
    kinds = [kind_of(finding.code) for finding in result.findings if finding.severity == "advice"]
    kinds = [kind for kind in kinds if kind.caveat or (kind.severity == "advice" and not (kind.cause or only_caveats))]
    return list(dict.fromkeys(kind.headline for kind in kinds if kind.headline))


def _error(result: Result) -> str:
    for name, side in (("head", result.head), ("the base", result.base)):
        if side.failure:
            problem = "could not be read" if side.failure.cause == "unreadable" else "did not build"
            return f"GPU kernels were not compared: {name} {problem}"
    if result.shipped and result.shipped.head_failure:
        return "GPU kernels were not measured as you ship them: head did not build without the flag"
    return "GPU kernels were not compared"


def _outcome(result: Result, warnings: list[Finding]) -> str:
    failures = sorted((each for each in result.findings if _fails(result, each)), key=lambda each: each.accepted)
    # A warning about the regressed kernels, or about a failure, is what the heading already says.
    others = [each for each in warnings if not _fails(result, each) and not _is_about_breaches(result, each)]
    also = f", with {counted(len(others), 'warning')}" if others else ""
    regressed = _regressed(result)
    for failure in failures:
        kind = kind_of(failure.code)
        if kind.headline and not (
            regressed and (failure.accepted or _is_about_breaches(result, failure) or kind.cause)
        ):
            alike = [each for each in failures if (each.code, each.accepted) == (failure.code, failure.accepted)]
            return kind.headline + _in_all(result, alike) + (" (accepted)" if failure.accepted else "") + also
    if result.base.failure:
        return "GPU kernels were not compared: the base did not build"
    if regressed:
        return regressed + also
    if failures:
        return "The GPU kernels break the policy" + also
    for warning in warnings:
        if headline := kind_of(warning.code).headline:
            count = counted(len(warnings), "warning") + (", first" if warnings[1:] else "")
            return f"{count}: {_clause(headline)}{_in_all(result, [warning])}"
    return "No GPU kernel regressed" + (f", with {counted(len(warnings), 'warning')}" if warnings else "")


def _in_all(result: Result, findings: list[Finding]) -> str:
    """A headline speaks of one kernel, where its findings may name many."""
    count = count_kernels(pair for finding in findings for pair in _pairs_of(result, finding))
    speaks_of_one = (kind_of(findings[0].code).headline or "").startswith("A ")
    return f" ({count:,} kernels in all)" if speaks_of_one and count > 1 else ""


def _pairs_of(result: Result, finding: Finding) -> list[Pair]:
    return [result.pairs[at] for at in finding.pairs if 0 <= at < len(result.pairs)]


def _fails(result: Result, finding: Finding) -> bool:
    """In report-only mode, what would fail has the severity of a warning."""
    return finding.severity == "fail" or (result.report_only and kind_of(finding.code).severity == "fail")


def _is_about_breaches(result: Result, finding: Finding) -> bool:
    kind = kind_of(finding.code)
    return not (kind.cause or kind.headline) and any(pair.breaches for pair in _pairs_of(result, finding))


def _regressed(result: Result) -> str | None:
    """A copy that is worse than its origin counts. A kernel whose finding has a headline of its own does not."""
    pairs = [pair for pair in result.pairs if pair.status == "regressed" or (pair.origin and pair.breaches)]
    pairs = [pair for pair in pairs if not (pair.explained_by and kind_of(pair.explained_by).headline)]
    if not pairs:
        return None
    # A kernel is excused only if it is on every target.
    waivers = Counter({p.kernel.symbol: p.waiver for p in sorted(pairs, key=lambda p: p.waiver is None)}.values())
    excuses = [each if len(waivers) == 1 else f"{number:,} {each}" for each, number in waivers.most_common() if each]
    count, targets = count_kernels(pairs), len({pair.kernel.target for pair in pairs})
    words = f"{counted(count, 'GPU kernel')} regressed" + (f" on {targets} targets" if targets > 1 else "")
    suffixes = (kind_of(each.code).suffix for each in result.findings if len(each.pairs) == len(pairs))
    if suffix := next(filter(None, suffixes), None):
        words += f", {suffix}"
    return words + (f" ({', '.join(excuses)})" if excuses else "")


def _clause(sentence: str) -> str:
    return sentence if sentence.split()[0][1:].isupper() else sentence[0].lower() + sentence[1:]


def lead_of(finding: Finding) -> str:
    """The words to stress. A result that release 1.0 stored has no `lead`, and its count warnings begin with one."""
    if finding.lead or not kind_of(finding.code).titled:
        return finding.lead if finding.message.startswith(finding.lead) else ""
    return finding.message.partition(" (")[0].partition(".")[0].partition(" within")[0]
