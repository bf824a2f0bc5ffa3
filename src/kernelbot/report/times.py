"""What reports say and plot of a timed run."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from kernelbot.model.result import Finding, Pair, Result
from kernelbot.model.shortening import short_names
from kernelbot.model.symbols import stable_name
from kernelbot.model.text import code, counted, plain
from kernelbot.model.timing import COPIES, REGROUPED, TOTAL, UNSCANNED, Time, Timing, duration, durations
from kernelbot.report.table import MISSING, Cell, Column, Table, Tone, column, percent, place

_MOST_CREDITED = 3
_LEAST_PLOTTED = 0.1  # An axis reaches this far to either side of the base, so that noise does not look like change.
_TONES: dict[str, Tone] = {"slower": "bad", "faster": "good"}


class TimedKernel(NamedTuple):
    name: str
    time: Time
    pair: Pair | None = None  # None for one that is in no scanned binary, such as a library's.


class RunsPlot(NamedTuple):
    """Each run's time on one axis, as a fraction of its length."""

    base: list[float]
    head: list[float]
    low: str
    high: str
    tone: Tone
    description: str

    @property
    def paths(self) -> tuple[str, str]:
        """Of the base's dots and of head's, in the frame of `templates/runs.html`."""
        return _dots(self.base, lane=7), _dots(self.head, lane=21)


def timed_kernels(result: Result) -> list[TimedKernel]:
    """Each kernel once, however many targets have it. The most time lost comes first, then the most saved."""
    if result.timing is None:
        return []
    pairs = {pair.kernel.symbol: (pair.time, pair) for pair in reversed(result.pairs) if pair.time}
    names = short_names([*(pair.kernel for _, pair in pairs.values()), *(name for name, _ in result.timing.unscanned)])
    kernels = [TimedKernel(plain(names[symbol], 200), *found) for symbol, found in pairs.items()]
    kernels += [TimedKernel(plain(names[name], 200), time) for name, time in result.timing.unscanned]
    return sorted(kernels, key=lambda one: (*by_time(one.time), one.name))


def by_time(time: Time) -> tuple[float, ...]:
    """A sort key."""
    return -time.lost, -_saved(time), -time.head


def outcome(time: Time) -> str:
    """Its status, where that is a fact about its own speed."""
    if time.regrouped:
        return "regrouped"
    return "less work" if time.less_work and time.status != "slower" else time.status


def cost(times: Sequence[Time]) -> str:
    """`12.0 → 41.3 ms, 22% of the run's GPU time`."""
    move = durations(sum(time.base for time in times), sum(time.head for time in times))
    share = sum(time.share for time in times)
    part = f"{share:.0f}%" if share >= 10 else f"{share:.2g}%" if share >= 0.01 else "under 0.01%"
    return f"{move}{' together' if times[1:] else ''}, {part} of the run's GPU time"


def cost_of(result: Result, findings: Sequence[Finding]) -> str | None:
    """That of some `slower` findings: one about the whole run, or any about its parts."""
    timing = result.timing or Timing()
    if findings[0].subject == TOTAL:
        return durations(timing.rest.base, timing.rest.head) if timing.rest else None
    unpaired = {COPIES: timing.copies, REGROUPED: timing.regrouped}
    unpaired |= {UNSCANNED + stable_name(name): time for name, time in timing.unscanned}
    times: dict[str, Time] = {}  # Each kernel's once, however many targets have it.
    for finding in findings:
        if time := unpaired.get(finding.subject):
            times[finding.subject] = time
        else:
            times |= {pair.kernel.symbol: pair.time for pair in pairs_of(result, finding) if pair.time}
    return cost(list(times.values())) if times else None


def pairs_of(result: Result, finding: Finding) -> list[Pair]:
    return [result.pairs[at] for at in finding.pairs if 0 <= at < len(result.pairs)]


def speed_ups(kernels: Iterable[TimedKernel]) -> str | None:
    faster = [one for one in kernels if _saved(one.time)]
    if not faster:
        return None
    if len(faster) == 1:
        return f"{_located(faster[0])} is faster: {cost([faster[0].time])}."
    each = [f"{code(one.name)} {durations(one.time.base, one.time.head)}" for one in faster[:_MOST_CREDITED]]
    rest = f", and {len(faster) - _MOST_CREDITED:,} more" if faster[_MOST_CREDITED:] else ""
    return f"{len(faster):,} kernels are faster: {', '.join(each)}{rest}."


def whole_run(timing: Timing | None) -> str | None:
    """Its totals, and what they do not cover."""
    if not (timing and timing.total):
        return None
    parts = [f"{name} {_move(time)}" for name, time in totals(timing)]
    parts += [f"wall time under the tracer {durations(*timing.wall)}"] if timing.wall else []
    missed = f" The run never launched {counted(timing.not_launched, 'changed kernel')}." if timing.not_launched else ""
    return f"{', '.join(parts)}.{missed}"


def totals(timing: Timing) -> list[tuple[str, Time]]:
    named = {"GPU time": timing.total, "copies": timing.copies, "regrouped kernels": timing.regrouped}
    return [(name, time) for name, time in named.items() if time]


def conditions(timing: Timing | None) -> str:
    """`MI210, 4 runs each`."""
    if timing and timing.identical:
        return "not run, since the builds are identical"
    if not (timing and timing.total):
        return ""
    base, head = len(timing.base), len(timing.head)
    runs = f"{counted(head, 'run')} each" if base == head else f"{base} and {head} runs"
    return f"{plain(timing.gpu, 100)}, {runs}" if timing.gpu else runs


def table(kernels: Sequence[TimedKernel], source: Callable[[Pair], str | None], most: int) -> Table:
    """`source` gives the address of a kernel's line."""
    shown = kernels[:most]
    names = [Cell(name, place=place(p.kernel), url=source(p)) if p else Cell(name) for name, _, p in shown]
    times = [one.time for one in shown]
    columns = [
        Column("Kernel", "kernel", names),
        Column("Time", "figure", list(map(time_cell, times))),
        column("Change", "figure", map(change, times)),
        column("Outcome", "text", map(outcome, times)),
        column("GPU time", "figure", (percent(time.share) for time in times)),
    ]
    if any(time.base_launches != time.head_launches for time in times):
        columns.append(column("Launches", "figure", map(launches, times)))
    return Table(columns, f"… and {len(kernels) - most:,} more not listed here." if kernels[most:] else "")


def time_cell(time: Time | None) -> Cell:
    return Cell(durations(time.base, time.head), _TONES.get(outcome(time), "")) if time else Cell(MISSING)


def change(time: Time) -> str:
    """In percent, or as a factor once it has doubled."""
    if not (time.base and time.head):
        return MISSING
    ratio = time.head / time.base
    return f"×{ratio:,.1f}" if ratio >= 2 else f"{ratio - 1:+.0%}" if abs(ratio - 1) >= 0.005 else "0%"


def launches(time: Time) -> str:
    return " → ".join(f"{count:,}" for count in dict.fromkeys((time.base_launches, time.head_launches)))


def plot(time: Time) -> RunsPlot:
    base, head = time.base_runs or (time.base,), time.head_runs or (time.head,)
    low = min(*base, *head, time.base * (1 - _LEAST_PLOTTED))
    high = max(*base, *head, time.base * (1 + _LEAST_PLOTTED))
    places = ([round((run - low) / (high - low or 1), 3) for run in runs] for runs in (base, head))
    spread = [
        f"{counted(len(runs), 'run')} from {duration(min(runs))} to {duration(max(runs))}" for runs in (base, head)
    ]
    description = f"The base: {spread[0]}. Head: {spread[1]}."
    return RunsPlot(next(places), next(places), duration(low), duration(high), time_cell(time).tone, description)


def _move(time: Time) -> str:
    """A change within the allowance is left to speak for itself."""
    remarks = [remark for remark in (change(time), outcome(time)) if remark not in (MISSING, "same")]
    return durations(time.base, time.head) + (f" ({', '.join(remarks)})" if remarks else "")


def _dots(places: Sequence[float], lane: int) -> str:
    """As an SVG path. Each run lies a little below the last, so that equal ones do not hide each other."""
    step = 7 / max(len(places) - 1, 3)
    top = lane - step * (len(places) - 1) / 2
    return "".join(f"M{40 + 212 * at:.1f} {top + step * number:.1f}h0" for number, at in enumerate(places))


def _saved(time: Time) -> float:
    return time.base - time.head if outcome(time) == "faster" else 0


def _located(kernel: TimedKernel) -> str:
    where = place(kernel.pair.kernel) if kernel.pair else ""
    return code(kernel.name) + (where and f" ({where})")
