"""The explorer of a result."""

from collections import Counter, defaultdict
from collections.abc import Container
from heapq import nsmallest

from kernelbot.model.findings import kind_of
from kernelbot.model.harm import by_harm
from kernelbot.model.names import readable
from kernelbot.model.result import Finding, Pair, Status
from kernelbot.model.text import plain
from kernelbot.report import explain_command
from kernelbot.report.explorer.facts import figure_of, figures_of, sections
from kernelbot.report.explorer.rows import Entry, packed, prose
from kernelbot.report.inventory import HTML_ROWS
from kernelbot.report.listings import STATUSES, shown_pairs
from kernelbot.report.pairtable import Context, earlier_name, remarks

_MOST_UNCHANGED = 5_000


def of_result(context: Context) -> dict[str, object]:
    result, pairs = context.result, shown_pairs(context.result)
    named_by: dict[int, list[int]] = defaultdict(list)
    for number, finding in enumerate(result.findings):
        for at in set(finding.pairs):
            named_by[at].append(number)
    obstacles = {at: each.obstacle for each in result.reading.unread for at in each.pairs} if result.reading else {}

    def entry(at: int) -> Entry:
        pair, numbers = pairs[at], named_by.get(at, [])
        findings = [result.findings[number] for number in numbers]
        return Entry(
            at,
            pair,
            figures_of(pair, findings),
            sections(pair, obstacles.get(at), was_inspected=result.reading is not None),
            explain=explain_command.for_pair(result, pair) if pair.head else "",
            findings=numbers,
            note=_note(pair, findings),
            earlier=_earlier(pair),
            source=context.source(pair) or "",
            history=(context.links.history and context.links.history(pair)) or "",
        )

    listed = _listed(pairs, named_by)
    counts = Counter(pairs[at].status for at in listed)
    return packed(list(map(entry, listed))) | {
        "compares": True,
        "order": "worst first",
        "statuses": list(counts),
        "findings": [_finding(finding, pairs) for finding in result.findings],
        "several_binaries": context.several_binaries,
        "unlisted": _unlisted(Counter(pair.status for pair in pairs) - counts),
    }


def _listed(pairs: list[Pair], named: Container[int]) -> list[int]:
    """Ranked by status, then by harm. Of many unchanged kernels, only those that a finding names are listed."""
    listed: list[int] = []
    for status in STATUSES:
        group = [at for at, pair in enumerate(pairs) if pair.status == status]
        if status == "unchanged" and len(group) > _MOST_UNCHANGED:
            group = [at for at in group if at in named]
        listed += nsmallest(HTML_ROWS - len(listed), group, key=lambda at: (at not in named, by_harm(pairs[at])))
    return listed


def _unlisted(counts: Counter[Status]) -> str:
    kinds = " and ".join(f"{count:,} {status}" for status, count in counts.items())
    return kinds and f"This page leaves out {kinds}. The JSON and CSV list every kernel."


def _note(pair: Pair, findings: list[Finding]) -> str:
    loud = [each.code for each in findings if each.severity != "advice" and kind_of(each.code).rows != "table"]
    return plain(", ".join(dict.fromkeys(filter(None, [*remarks(pair), earlier_name(pair), *loud]))), 500)


def _earlier(pair: Pair) -> str:
    if not (pair.base and earlier_name(pair)):
        return ""
    return f"{'split from' if pair.origin else 'was'} {readable(pair.base.symbol)}"


def _finding(finding: Finding, pairs: list[Pair]) -> dict[str, object]:
    worst = next((pairs[at] for at in finding.pairs if at in range(len(pairs))), None)
    return {
        "code": plain(finding.code, 60),
        "severity": "accepted" if finding.accepted else finding.severity,
        "sentences": [prose(sentence) for sentence in (finding.message, finding.advice) if sentence],
        "figure": worst and figure_of(worst, finding).key,
        # A warning about the count or the set names no pairs.
        "statuses": ["added", "removed"] if kind_of(finding.code).titled else [],
    }
