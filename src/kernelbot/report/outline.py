"""What a report says and in which order, whatever its format."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from kernelbot.model.findings import kind_of
from kernelbot.model.result import Finding, FlagState, Result, Side
from kernelbot.model.snapshot import needs_the_flag
from kernelbot.model.text import code, plain
from kernelbot.report import explain_command, times
from kernelbot.report.headline import heading, notes
from kernelbot.report.links import Links
from kernelbot.report.listings import Context, listings, table
from kernelbot.report.repeats import unrepeated
from kernelbot.report.table import Table

ACCEPT_LABEL = "kernelbot:accept"
HOW_TO_ACCEPT = "To accept this regression, someone with write access {}."
BY_LABEL = f"adds the label `{ACCEPT_LABEL}`"
FROM_THE_QUEUE = HOW_TO_ACCEPT.format("updates the pull request's branch, and accepts it once its own check shows it")

GUIDE_TITLE = "A red check"
GUIDE_PAGE = "docs/red-check.md"

_FLAG_STATES: dict[FlagState, str] = {
    "applied": "applied",
    "unsupported": "not supported by this compiler",
    "not-applied": "not applied",
    "off": "off",
    "unknown": "state unknown",
}
_COMPILER = re.compile(r"((?:AMD )?\b[A-Za-z]+) version (\d+(?:\.\d+)*)\w*")
_COMMIT = re.compile(r"[0-9a-f]{7,64}")


class Fold(NamedTuple):
    title: str
    table: Callable[[int], Table]  # It is given the most rows that there is room for.


class Outline(NamedTuple):
    """Its sentences are prose, in which backticks enclose code."""

    context: Context
    heading: str
    first: list[Finding]  # Lost time, the count warning, then what else fails or warns and is no row of the main table.
    main: Fold | None  # Open to view: the regressed kernels, or head's where the base did not build.
    of_main: list[Finding]  # The findings that its rows stand for.
    later: list[Finding]  # Advice that names a cause of those rows.
    folded: list[Finding]  # All other advice.
    gist: list[str]  # Of what is folded, so that the fold hides nothing that was not measured.
    notices: list[str]  # Why a failure does not block.
    speed_ups: str | None
    whole_run: str | None
    timed: list[times.TimedKernel]
    details: list[Fold]
    tally: list[str]  # Counts of the pairs that have no table.
    footer: list[str]
    explain: str | None  # The command for the worst kernel. It is no prose, and may have several lines.
    to_set_first: str | None  # For that command, and the one to reproduce.
    how_to_accept: str | None

    @property
    def first_advice(self) -> list[str]:
        """A long list would mostly repeat itself."""
        advice = list(dict.fromkeys(finding.advice for finding in self.of_main if finding.advice))
        return advice if len(advice) <= 5 else [*advice[:3], "The HTML and JSON have more advice."]

    @property
    def urgent(self) -> list[Finding]:
        """The part of `first` that fails, or that changes how the rest is to be read."""
        return [finding for finding in self.first if not _can_wait(finding)]

    @property
    def plain_warnings(self) -> list[Finding]:
        return list(filter(_can_wait, self.first))

    @property
    def is_clean(self) -> bool:
        """There is nothing to act on, so one line says it all."""
        return not (self.first or self.main or self.later or self.notices)


def outline(result: Result, links: Links) -> Outline:
    context, every, timed = Context.of(result, links), listings(result), times.timed_kernels(result)
    folds = {each.topic: Fold(each.title, partial(table, each, context)) for each in every if each.rows}
    main = folds.pop("uncompared" if result.base.failure else "regressed", None)
    of_time = [Fold(f"{len(timed):,} timed", partial(times.table, timed, context.source))] if timed else []
    parts: dict[str, list[Finding]] = defaultdict(list)
    for finding in unrepeated(result):
        parts[_part(finding, has_table=main is not None)].append(finding)
    return Outline(
        context=context,
        heading=heading(result),
        first=sorted(parts["first"], key=_urgency),
        main=main,
        of_main=parts["table"],
        later=parts["later"],
        folded=parts["folded"],
        gist=notes(result),
        notices=_notices(result),
        speed_ups=times.speed_ups(timed),
        whole_run=times.whole_run(result.timing),
        timed=timed,
        details=[*of_time, *folds.values()],
        tally=[listing.title + (" (see above)" if listing.explained else "") for listing in every if not listing.rows],
        footer=_footer(result),
        explain=explain_command.for_worst(result),
        to_set_first=explain_command.to_set_first(result),
        how_to_accept=(links.how_to_accept or how_to_accept()) if result.verdict == "fail" else None,
    )


def how_to_accept(head: str | None = None) -> str:
    """Settings are no way, since the target branch's judge."""
    return HOW_TO_ACCEPT.format(f"{by_comment(head)}, or {BY_LABEL}")


def by_comment(head: str | None) -> str:
    """A command that names `head` cannot accept a later commit."""
    command = f"/kernelbot accept {head[:7]} REASON" if head else "/kernelbot accept REASON"
    return f"comments `{command}` on the pull request"


def _urgency(finding: Finding) -> tuple[bool, ...]:
    lost_time = finding.code == "slower" and finding.severity == "fail"
    return not lost_time, not kind_of(finding.code).titled, finding.severity == "warn", _can_wait(finding)


def _can_wait(finding: Finding) -> bool:
    return finding.severity == "warn" and not kind_of(finding.code).caveat


def _part(finding: Finding, *, has_table: bool) -> str:
    kind = kind_of(finding.code)
    if has_table and kind.rows == "table" and finding.pairs:
        return "table"
    if finding.severity != "advice":
        return "first"
    return "later" if has_table and kind.cause and kind.severity == "advice" else "folded"


def _notices(result: Result) -> list[str]:
    notices = []
    if accepted := result.acceptance:
        who = f"Accepted by {code(plain(accepted.by, 100))} on {accepted.at[:10]} at {_commit(accepted.commit)}"
        notices.append(f"{who}: {accepted.reason}" if accepted.reason else f"{who}.")
    if result.report_only and result.verdict == "warn":
        notices.append("`report-only` is set, so what breaks the policy only warns.")
    return notices


def _footer(result: Result) -> list[str]:
    labels = _label(result.base), _label(result.head)
    facts = [" → ".join(label or "?" for label in labels)] if any(labels) else []
    if result.skipped:
        return facts
    compilers = dict.fromkeys(filter(None, (_compiler(result.base), _compiler(result.head))))
    facts += [times.conditions(result.timing), " → ".join(compilers), _flag(result)]
    facts += ["base from the cache"] if result.base.cached else []
    facts += ["head built incrementally"] if result.head.incremental else []
    facts += [result.sources.summary] if result.sources else []
    facts += [f"policy from {code(plain(result.settings_file, 200))}"] if result.settings_file else []
    return list(filter(None, facts))


def _flag(result: Result) -> str:
    """Nothing unless a kernel is known to use the OpenMP runtime, which is all that the flag bears on."""
    if not (result.stabilize.needed and any(needs_the_flag(pair.kernel) for pair in result.pairs)):
        return ""
    base, head = _FLAG_STATES[result.stabilize.base], _FLAG_STATES[result.stabilize.head]
    is_one = base == head or result.head.failure is not None  # After head has failed, the base is not built.
    return f"flag {head}" if is_one else f"flag: base {base}, head {head}"


def _label(side: Side) -> str:
    return _commit(side.label or (side.commit or "")[:7]) if side.label or side.commit else ""


def _commit(text: str) -> str:
    """GitHub links a bare commit by itself."""
    return text[:7] if _COMMIT.fullmatch(text) and len(text) in (7, 40, 64) else code(plain(text, 120))


def _compiler(side: Side) -> str:
    """The newest, since the device libraries bring the version lines of whatever older compilers built them."""
    lines = {line for binary in side.binaries for line in binary.compilers}
    found = [match for line in lines if (match := _COMPILER.search(line[:200]))]
    newest = max(
        found, key=lambda match: ("flang" in match[1], [*map(int, match[2].split("."))], match[0]), default=None
    )
    return newest[0].replace(" version", "") if newest else ""
