"""Findings from the runs: what is slower and why, and what could not be timed."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from kernelbot.compare.diagnoses import Note, advice, diagnosis
from kernelbot.compare.diagnoses.phrases import (
    MOST_EXPLAINED,
    flags_changed,
    introduce,
    kernel_at,
    kernel_name,
    listed,
    move,
    sentences,
)
from kernelbot.compare.survey import Survey
from kernelbot.compare.timing import added_share, allowance, gpus, is_changed, is_hidden, share, subject_of
from kernelbot.model.families import Template, template_of
from kernelbot.model.findings import KINDS
from kernelbot.model.metrics import COUNTERS
from kernelbot.model.result import Finding, Severity
from kernelbot.model.text import counted
from kernelbot.model.timing import (
    CONVINCING_RUNS,
    COPIES,
    LEAST_FAILING_SHARE,
    LEAST_RUNS,
    MOST_RUNS,
    REGROUPED,
    TOTAL,
    RunCause,
    RunFailure,
    Time,
    Timing,
    durations,
)

_NOTABLE = 1.05  # A ratio of launches, work-items or times that is worth a word.
_MOST_ALIKE = 3  # Kernels with one cause that still get a finding each.

_NEXT_STEPS: dict[RunCause, str] = {
    "failed": "Check that `run` works on this runner, and that the runner has a GPU.",
    "timeout": "Give `run` a shorter case.",
    "no-trace": "Check that the runner has a GPU, and that `run` uses it.",
    "bad-trace": "Make sure that the tracer can finish its files.",
    "no-tracer": "Put ROCm's `bin` on `PATH` in `setup`, or have `run` write its own traces to `$KERNELBOT_TRACE`.",
    "machine": "Mend that, and run the check again.",
}


class _Timed(NamedTuple):
    """A kernel that ran, once for all its pairs."""

    name: str  # In words.
    time: Time
    positions: tuple[int, ...] = ()
    subject: str = ""  # Where it has no pair.


class _Cause(NamedTuple):
    seen: str
    fix: str | None = None
    shared: Hashable = None  # Equal for the kernels of which one sentence can say it.


@diagnosis("slower")
def slower(survey: Survey) -> Iterator[Note]:
    """A kernel, a group of kernels, the copies or the whole run takes longer. What loses most time comes first."""
    timing = survey.comparison.timing
    if timing and timing.total:
        found = [*_slower_kernels(survey, timing), *_slower_wholes(survey, timing)]
        yield from (note for _, note in sorted(found, key=lambda each: -each[0]))


@diagnosis("run-failed")
def run_failed(survey: Survey) -> Iterator[Note]:
    """`run` works on the base, and fails on head."""
    if (timing := survey.comparison.timing) and (failure := _heads_fault(timing)):
        before = f" Head's {counted(len(timing.head), 'earlier run')} worked." if timing.head else ""
        fix = "Check that head still launches its kernels, and ends normally." if failure.cause == "no-trace" else None
        yield Note(
            f"The run works on the base and fails on head: {failure.summary}.{before}",
            fix or "Run it in a checkout of this change.",
            subject=failure.cause,
            log=failure.log,
        )


@diagnosis("not-timed")
def not_timed(survey: Survey) -> Iterator[Note]:
    """A run was asked for, and gave no answer for some or all of the kernels."""
    timing = survey.comparison.timing
    if timing is None or timing.identical or _heads_fault(timing):
        return
    if timing.not_timed:
        yield Note(f"Nothing was timed: {timing.not_timed}.", subject="not run")
    elif failure := timing.base_failure or timing.head_failure:
        side = "the base" if timing.base_failure else "head"
        extent = "Not every run was timed" if timing.total else "Nothing was timed"
        yield Note(
            f"{extent}. On {side}, {failure.summary}.", _NEXT_STEPS[failure.cause], failure.cause, log=failure.log
        )
    elif len(kinds := gpus(timing)) > 1:
        message = f"Nothing was compared, since the runs were on different GPUs: {listed(kinds)}."
        yield Note(message, "Run both sides on one kind.", "gpus")
    elif timing.total is None:
        yield Note("Nothing was timed, since a side has no run.", subject="not run")
    if timing.total:
        yield from _unanswered(survey, timing)


def _heads_fault(timing: Timing) -> RunFailure | None:
    failure = timing.head_failure
    base_works = timing.base and not timing.base_failure and not timing.not_timed
    return failure if failure and failure.is_its_own and base_works else None


def _kernels(survey: Survey, timing: Timing) -> list[_Timed]:
    """Those that the settings hold to an allowance. What loses most time comes first."""
    by_symbol = defaultdict(list)
    for at, pair in enumerate(survey.pairs):
        if pair.time and allowance(survey.policy, pair) is not None:
            by_symbol[pair.kernel.symbol, pair.time].append(at)
    found = [_Timed(kernel_at(survey.pairs[own[0]]), time, tuple(own)) for (_, time), own in by_symbol.items()]
    if allowance(survey.policy) is not None:
        found += [_Timed(kernel_name(name), time, subject=subject_of(name)) for name, time in timing.unscanned]
    return sorted(found, key=lambda kernel: kernel.time.base - kernel.time.head)


def _slower_kernels(survey: Survey, timing: Timing) -> Iterator[tuple[float, Note]]:
    alike = defaultdict(list)
    for kernel in _kernels(survey, timing):
        if kernel.time.status == "slower" and kernel.time.base and not kernel.time.regrouped:
            cause = _cause(survey, kernel)
            shared = (
                (template_of(survey.pairs[kernel.positions[0]].kernel) or cause.shared) if kernel.positions else None
            )
            alike[shared or kernel, _severity(kernel.time, timing)].append((kernel, cause))
    groups = []
    for (shared, _), same in alike.items():
        groups += [same] if len(same) > _MOST_ALIKE or isinstance(shared, Template) else [[one] for one in same]
    groups.sort(key=lambda group: -sum(kernel.time.lost for kernel, _ in group))
    # A subject stands for one kernel, so those that have no pair are never folded.
    folded = [kernel for group in groups[MOST_EXPLAINED:] for kernel, _ in group if kernel.positions]
    for number, group in enumerate(groups):
        if number < MOST_EXPLAINED or not group[0][0].positions:
            kernels = [kernel for kernel, _ in group]
            yield sum(kernel.time.lost for kernel in kernels), _slower_note(survey, timing, kernels, group[0][1])
    for severity in ("fail", "warn"):
        if rest := [kernel for kernel in folded if _severity(kernel.time, timing) == severity]:
            message = f"{counted(len(rest), 'more kernel is', 'more kernels are')} slower: {_together(rest)} together."
            yield 0, Note(message, pairs=_positions(rest), severity=_severity(rest[0].time, timing))


def _slower_note(survey: Survey, timing: Timing, kernels: Sequence[_Timed], cause: _Cause) -> Note:
    first, *others = kernels
    lead, message = _takes(f"{first.name} takes", first.time, timing)
    more = f"The same holds for {len(others):,} more kernels: {_together(others)} together." if others else None
    head = survey.pairs[first.positions[0]].kernel if first.positions else None
    if others and head and template_of(head):
        more = f"{counted(len(others), 'more instance is', 'more instances are')} slower: {_together(others)} in all."
    family = introduce(survey, _positions(kernels), by_time=True).family if head else None
    return Note(
        sentences(message, cause.seen, more, family),
        cause.fix,
        first.subject,
        _positions(kernels),
        head.file if head else None,
        head.line if head else None,
        lead=lead,
        severity=_severity(first.time, timing),
    )


def _slower_wholes(survey: Survey, timing: Timing) -> Iterator[tuple[float, Note]]:
    if allowance(survey.policy) is None:
        return
    kernels = _kernels(survey, timing)
    members = [kernel for kernel in kernels if kernel.time.regrouped]
    if (group := timing.regrouped) and group.status == "slower" and group.base and members:
        lead, message = _takes("The kernels that were split, merged or swapped take", group, timing)
        gained = _with_times([kernel for kernel in members if kernel.time.head > kernel.time.base])
        lost = _with_times([kernel for kernel in reversed(members) if kernel.time.head <= kernel.time.base])
        message = sentences(message, f"The time went to {gained}" + (f", from {lost}." if lost else "."))
        note = Note(message, None, REGROUPED, _positions(members), lead=lead, severity=_severity(group, timing))
        yield group.lost, note
    if (copies := timing.copies) and copies.status == "slower":
        lead, message = _takes("Copies take", copies, timing)
        cause = _copying(survey, copies)
        note = Note(sentences(message, cause.seen), cause.fix, COPIES, lead=lead, severity=_severity(copies, timing))
        yield copies.lost, note
    if (rest := timing.rest) and rest.status == "slower" and timing.total:
        yield rest.lost, _slower_total(survey, kernels, timing.total, rest)


def _slower_total(survey: Survey, kernels: Sequence[_Timed], total: Time, rest: Time) -> Note:
    lead = _as_long(rest)
    is_whole = durations(rest.base, rest.head) == durations(total.base, total.head)
    apart = "" if is_whole else ", apart from what got faster or is judged by itself"
    gaining = [kernel for kernel in kernels if kernel.time.head > kernel.time.base]
    new = [kernel for kernel in gaining if not kernel.time.base]
    others = [kernel for kernel in gaining if kernel.time.base]
    if sum(kernel.time.head for kernel in new) > rest.lost / 2:
        cause = f"Head also launches {_with_times(new)}."
    else:
        cause = f"It is spread over the kernels, of which {_with_times(others)} lose most." if others else ""
    return Note(
        sentences(
            f"The run's GPU work takes {lead}{apart}: {durations(rest.base, rest.head)}.",
            cause,
            flags_changed(survey.comparison.flag_changes),
        ),
        subject=TOTAL,
        lead=lead,
    )


def _takes(subject: str, time: Time, timing: Timing) -> tuple[str, str]:
    """The words that are to stand out, and the sentence."""
    lead = _as_long(time) if time.base else "time where the base had none"
    sentence = f"{subject} {lead}: {durations(time.base, time.head)}, {share(time)} of the run's GPU time."
    if _severity(time, timing) == "warn":
        sentence += f" That adds under {LEAST_FAILING_SHARE}% to the run, so it only warns."
    return lead, sentence


def _as_long(time: Time) -> str:
    ratio = time.head / time.base
    return f"{100 * (ratio - 1):.2g}% longer" if ratio < 1.5 else f"{_times(ratio)} as long"


def _times(ratio: float) -> str:
    return f"{ratio:,.0f} times" if ratio >= 10 else f"{ratio:.1f} times" if ratio >= 1.5 else f"{ratio:.2f} times"


def _severity(time: Time, timing: Timing) -> Severity:
    return "fail" if added_share(time, timing) >= LEAST_FAILING_SHARE else "warn"


def _positions(kernels: Sequence[_Timed]) -> tuple[int, ...]:
    return tuple(at for kernel in kernels for at in kernel.positions)


def _together(kernels: Sequence[_Timed]) -> str:
    return durations(sum(kernel.time.base for kernel in kernels), sum(kernel.time.head for kernel in kernels))


def _with_times(kernels: Sequence[_Timed]) -> str:
    return listed(f"{kernel.name} at {durations(kernel.time.base, kernel.time.head)}" for kernel in kernels)


def _cause(survey: Survey, kernel: _Timed) -> _Cause:
    """From the launches, and then from the code if they leave something to explain."""
    time = kernel.time
    launch_ratio, grid_ratio = time.head_launches / time.base_launches, time.grid_ratio or 1
    seen = []
    if launch_ratio > _NOTABLE:
        seen.append(f"It is launched {time.head_launches:,} times, where the base had {time.base_launches:,}.")
    if grid_ratio > _NOTABLE:
        seen.append(f"Its launches have {_times(grid_ratio)} as many work-items.")
    if seen and time.head / time.base <= launch_ratio * max(grid_ratio, 1) * _NOTABLE:
        fix = "Look at the host code that launches it, and at the case that `run` starts."
        return _Cause(sentences(*seen), fix, ("launches", round(launch_ratio, 1), round(grid_ratio, 1)))
    if time.workgroups:
        seen.append(f"Its workgroups went from {time.workgroups[0]:,} to {time.workgroups[1]:,} work-items.")
    if grid_ratio < 1 / _NOTABLE:
        seen.append(f"Its launches have {grid_ratio:.2g} times as many work-items.")
    in_code = _cause_in_code(survey, kernel.positions[0], bool(seen)) if kernel.positions else None
    cause = in_code or _Cause("It is in none of the compared binaries, so its code was not seen.")
    if time.by_sums:
        seen.append("Only some of its launches are slower.")
    return _Cause(sentences(*seen, cause.seen), cause.fix, None if seen else cause.shared)


def _cause_in_code(survey: Survey, at: int, launched_otherwise: bool) -> _Cause:
    pair = survey.judged[at]
    route = advice.route(survey, at)
    if finding := _finding_about(survey, at):
        if survey.pairs[finding.pairs[0]].kernel.symbol == pair.kernel.symbol:
            return _Cause(finding.message, finding.advice)
        return _Cause(f"The finding `{finding.code}` names it.", "Start with that.", finding.code)
    if pair.base and pair.breaches:
        reasons = advice.reasons(pair)[:2]
        fixes = dict.fromkeys(reason.fix for reason in reasons if pair.edited is not False)
        return _Cause(
            sentences(f"It {'. It also '.join(reason.seen for reason in reasons)}.", route), sentences(*fixes) or None
        )
    if pair.base and pair.head and not is_changed(pair):
        if launched_otherwise:
            return _Cause("Its code is unchanged.", "Look at the host code that launches it.")
        fix = "Look at the data that it is given, at where that lies, and at what runs before it."
        return _Cause("Its code is unchanged, and kernelbot knows no cause.", fix, "unchanged")
    moves = listed(
        move(each.key, pair.base, pair.kernel) for each in COUNTERS if pair.base and each.moved(pair.base, pair.kernel)
    )
    seen = f"Its code changed{f' ({moves})' if moves else ''}, but kernelbot knows no cause in it."
    return _Cause(sentences(seen, route))


def _finding_about(survey: Survey, at: int) -> Finding | None:
    """A warning about its code, or else mere advice, which the time has now borne out."""
    return survey.causes.get(at) or next(
        (each for each in survey.findings if KINDS[each.code].cause and at in each.pairs), None
    )


def _copying(survey: Survey, copies: Time) -> _Cause:
    moved = next((each for each in survey.findings if each.code == "data-movement"), None)
    if copies.head_launches > copies.base_launches * _NOTABLE:
        made = counted(copies.head_launches, "copy", "copies")
        seen = f"Head makes {made}, where the base made {copies.base_launches:,}."
    elif (copies.grid_ratio or 1) > _NOTABLE:
        seen = f"They are {_times(copies.grid_ratio or 1)} as large."
    else:
        seen = "" if moved else "There are no more of them, and kernelbot knows no cause."
    fix = moved.advice if moved else "Look at the change's `map` clauses, updates and calls that copy."
    return _Cause(sentences(seen, moved.message if moved else None), fix)


def _unanswered(survey: Survey, timing: Timing) -> Iterator[Note]:
    runs, kernels = min(len(timing.base), len(timing.head)), _kernels(survey, timing)
    if runs < LEAST_RUNS:
        yield Note(
            "One run cannot tell a slowdown from noise, so no time was judged.",
            f"Give each side {LEAST_RUNS} runs or more, as base, head, head, base.",
            "one run",
        )
        return
    if not any(pair.time for pair in survey.pairs):
        others = listed(kernel.name for kernel in kernels) or "others"
        yield Note(
            f"The run launched none of the compared kernels, but {others}.",
            "Check that it runs what was built, and that the tracer does not rename or truncate kernels.",
            "other kernels",
        )
    yield from _hidden(survey, timing, kernels, runs)
    shrunk = [kernel for kernel in kernels if _is_shrunk(survey, kernel, timing)]
    if shrunk:
        yield Note(
            f"Head's run gives less work to {_with_times(shrunk[::-1])}, so a slowdown there would not show.",
            "That is no speed-up. Check whether the change shrinks the case that `run` starts.",
            "less work",
        )


def _hidden(survey: Survey, timing: Timing, kernels: Sequence[_Timed], runs: int) -> Iterator[Note]:
    wholes = {"the copies": timing.copies, "the swapped kernels": timing.regrouped, "the whole run": timing.rest}
    candidates = [kernel for kernel in kernels if not kernel.time.regrouped]
    if allowance(survey.policy) is not None:
        candidates += [_Timed(name, time) for name, time in wholes.items() if time and time.base]
    hidden = [each for each in candidates if is_hidden(each.time, timing)]
    if not hidden:
        return
    hidden.sort(key=lambda each: each.time.base - each.time.head)
    fix = "Keep other jobs off the GPU, or raise `allow.time`."
    if timing.folders and runs < CONVINCING_RUNS:
        fix = f"Give each side {CONVINCING_RUNS} runs or more, in turns."
    elif not (timing.folders or timing.base_failure or timing.head_failure) and runs < MOST_RUNS:
        fix = "The runs took too long for more of them. Give `run` a shorter case."
    yield Note(
        f"After {runs} runs each, the noise hides whether these are slower: {_with_times(hidden)}.", fix, "noise"
    )


def _is_shrunk(survey: Survey, kernel: _Timed, timing: Timing) -> bool:
    time = kernel.time
    if not time.regrouped:
        return time.less_work and time.status == "unsure" and time.head < time.base
    # Head still has it, but launches neither it nor another in its place.
    pair = survey.pairs[kernel.positions[0]] if kernel.positions else None
    if not (pair and pair.head and timing.regrouped) or timing.regrouped.head:
        return False
    return is_changed(pair) or added_share(time, timing) <= -LEAST_FAILING_SHARE
