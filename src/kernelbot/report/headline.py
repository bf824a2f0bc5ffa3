"""A result in one line: whether to act."""

from collections import Counter

from kernelbot.model.families import template_of
from kernelbot.model.findings import kind_of
from kernelbot.model.result import Failure, Finding, Pair, Result, count_kernels
from kernelbot.model.text import counted, plain
from kernelbot.model.timing import COPIES, REGROUPED, TOTAL
from kernelbot.report import times
from kernelbot.report.listings import WAIVER_WORDS
from kernelbot.report.repeats import unrepeated
from kernelbot.report.times import pairs_of

_WHOLES = {COPIES: "The copies take longer", TOTAL: "The run takes more GPU time"}


def title(result: Result) -> str:
    """For a check run, which shows nothing else until it is opened."""
    titled = [around_lead(finding)[1] or finding.message for finding in result.findings if kind_of(finding.code).titled]
    unread = notes(result, only_caveats=True) if result.verdict == "pass" else []
    opening = _heading(result, with_counts=False)
    return plain(" · ".join([opening, *_time(result), *titled[:1], *unread]).replace("`", ""), 255)


def heading(result: Result) -> str:
    return _heading(result, with_counts=True)


def _heading(result: Result, *, with_counts: bool) -> str:
    """Without `with_counts` it leaves out a warning about the count alone, which its caller then quotes."""
    if result.verdict == "error":
        return _error(result)
    if result.skipped and result.verdict == "pass":
        return "Nothing was built: this change cannot affect the GPU kernels"
    warnings = [finding for finding in unrepeated(result) if finding.severity == "warn"]
    if all(kind_of(warning.code).titled for warning in warnings) and (not with_counts or result.verdict == "fail"):
        warnings = []
    relaxed = result.report_only and result.verdict != "pass"
    return _outcome(result, warnings) + (" (report only)" if relaxed else "")


def notes(result: Result, *, only_caveats: bool = False) -> list[str]:
    """What the advice is about, for a report that folds it."""
    kinds = [kind_of(finding.code) for finding in result.findings if finding.severity == "advice"]
    kinds = [kind for kind in kinds if kind.caveat or (kind.severity == "advice" and not (kind.cause or only_caveats))]
    return list(dict.fromkeys(kind.headline for kind in kinds if kind.headline))


def around_lead(finding: Finding) -> tuple[str, str, str]:
    """Its message in three parts, of which the second is to be stressed."""
    lead = finding.lead
    if not lead and kind_of(finding.code).titled:  # Release 1.0 stored no lead, and its count warnings begin with one.
        lead = finding.message.partition(" (")[0].partition(".")[0].partition(" within")[0]
    if not lead or lead != lead.strip():
        return finding.message, "", ""
    before, lead, after = finding.message.partition(lead)
    splits_code = before.count("`") % 2 or lead.count("`") % 2
    return (finding.message, "", "") if splits_code else (before, lead, after)


def _time(result: Result) -> list[str]:
    """What the gravest slowdowns cost, or else how many kernels are faster."""
    slower = sorted((each for each in result.findings if each.code == "slower"), key=lambda each: each.accepted)
    if slower:
        cost = times.cost_of(result, _as_headed(_alike(slower, slower[0])))
        return [cost] if cost else []
    faster = sum(times.outcome(one.time) == "faster" for one in times.timed_kernels(result))
    return [f"{faster:,} faster"] if faster else []


def _error(result: Result) -> str:
    for name, side in (("head", result.head), ("the base", result.base)):
        if side.failure:
            return _not_compared(name, side.failure)
    if result.shipped and result.shipped.head_failure:
        return "GPU kernels were not measured as you ship them: head did not build without the flag"
    return "GPU kernels were not compared"


def _not_compared(side: str, failure: Failure) -> str:
    problem = "could not be read" if failure.cause == "unreadable" else "did not build"
    return f"GPU kernels were not compared: {side} {problem}"


def _outcome(result: Result, warnings: list[Finding]) -> str:
    failures = sorted((each for each in result.findings if _fails(result, each)), key=lambda each: each.accepted)
    # A warning about the regressed kernels, or about a failure, is what the heading already says.
    others = [each for each in warnings if not _fails(result, each) and not _is_about_breaches(result, each)]
    also = f", with {counted(len(others), 'warning')}" if others else ""
    regressed = _regressed(result)
    for failure in failures:
        kind = kind_of(failure.code)
        if kind.headline and not (regressed and _gives_way(result, failure)):
            alike = _alike(failures, failure)
            headline = _headline(result, alike) + (" (accepted)" if failure.accepted else "")
            return headline + (_also_regressed(result, alike) if failure.code == "slower" else "") + also
    if result.base.failure:
        return _not_compared("the base", result.base.failure)
    if regressed:
        return regressed + also
    if failures:
        return "The GPU kernels break the policy" + also
    count = counted(len(warnings), "warning") + (", first" if warnings[1:] else "")
    if headed := [warning for warning in warnings if kind_of(warning.code).headline]:
        return f"{count}: {_clause(_headline(result, headed[:1]))}"
    if warnings:
        return f"No GPU kernel regressed, with {count}: {kind_of(warnings[0].code).doubt}"
    return "No GPU kernel regressed"


def _gives_way(result: Result, failure: Finding) -> bool:
    """To the count of regressed kernels. An accepted slowdown does so only for one that still blocks."""
    if failure.code == "slower":
        return failure.accepted and any(pair.breaches and not pair.waiver for pair in result.pairs)
    return failure.accepted or kind_of(failure.code).cause


def _alike(findings: list[Finding], one: Finding) -> list[Finding]:
    return [
        each for each in findings if (each.code, each.severity, each.accepted) == (one.code, one.severity, one.accepted)
    ]


def _headline(result: Result, alike: list[Finding]) -> str:
    """That of a kind speaks of one kernel, where its findings may name many."""
    if alike[0].code == "slower":
        return _slower(result, _as_headed(alike))
    is_broken = alike[0].code == "launch-bounds" and alike[0].subject.endswith("threads")
    headline = "A GPU kernel's launch exceeds its bound" if is_broken else kind_of(alike[0].code).headline or ""
    count = count_kernels(pair for finding in alike for pair in pairs_of(result, finding))
    return f"{headline} ({count:,} kernels in all)" if headline.startswith("A ") and count > 1 else headline


def _as_headed(slower: list[Finding]) -> list[Finding]:
    """Those about single kernels, or else the first. The totals hold the time of the kernels too."""
    return [each for each in slower if each.subject not in (*_WHOLES, REGROUPED)] or slower[:1]


def _slower(result: Result, findings: list[Finding]) -> str:
    if headline := _WHOLES.get(findings[0].subject):
        return headline
    if findings[0].subject == REGROUPED:
        return "GPU kernels that were split, merged or swapped are slower together"
    count = count_kernels(pair for finding in findings for pair in pairs_of(result, finding))
    count += sum(not finding.pairs for finding in findings)  # A library's kernel is in no pair.
    return f"{counted(count, 'GPU kernel')} {'is' if count == 1 else 'are'} slower"


def _also_regressed(result: Result, slower: list[Finding]) -> str:
    named = {pair.kernel.symbol for finding in slower for pair in pairs_of(result, finding)}
    blocking = (pair for pair in _regressed_pairs(result) if not pair.waiver and pair.kernel.symbol not in named)
    return f", and {counted(count, 'other kernel')} regressed" if (count := count_kernels(blocking)) else ""


def _fails(result: Result, finding: Finding) -> bool:
    """In report-only mode, what would fail has the severity of a warning."""
    return finding.severity == "fail" or (result.report_only and kind_of(finding.code).severity == "fail")


def _is_about_breaches(result: Result, finding: Finding) -> bool:
    kind = kind_of(finding.code)
    return not (kind.cause or kind.headline) and any(pair.breaches for pair in pairs_of(result, finding))


def _regressed_pairs(result: Result) -> list[Pair]:
    """A copy that is worse than its origin counts. A kernel whose finding has a headline of its own does not."""
    pairs = (pair for pair in result.pairs if pair.status == "regressed" or (pair.origin and pair.breaches))
    return [pair for pair in pairs if not (pair.explained_by and kind_of(pair.explained_by).headline)]


def _regressed(result: Result) -> str | None:
    pairs = _regressed_pairs(result)
    if not pairs:
        return None
    # A kernel is excused only if it is on every target.
    by_kernel = {pair.kernel.symbol: pair.waiver for pair in sorted(pairs, key=lambda pair: pair.waiver is None)}
    waivers = Counter(WAIVER_WORDS.get(waiver, waiver) for waiver in by_kernel.values())
    excuses = [each if len(waivers) == 1 else f"{number:,} {each}" for each, number in waivers.most_common() if each]
    count, targets = count_kernels(pairs), len({pair.kernel.target for pair in pairs})
    words = f"{counted(count, 'GPU kernel')} regressed" + (f" on {targets} targets" if targets > 1 else "")
    suffixes = (kind_of(each.code).suffix for each in result.findings if len(each.pairs) == len(pairs))
    if suffix := next(filter(None, suffixes), None):
        words += f", {suffix}"
    elif count > 1 and (template := template_of(pairs[0].kernel)):
        words += ", all of one template" * all(template_of(pair.kernel) == template for pair in pairs)
    return words + (f" ({', '.join(excuses)})" if excuses else "")


def _clause(sentence: str) -> str:
    return sentence if sentence.split()[0][1:].isupper() else sentence[0].lower() + sentence[1:]
