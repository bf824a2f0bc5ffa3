"""Findings about how a kernel is launched: its waves, its workgroups and teams, and what it copies."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.compare.diagnoses import Note, advice, diagnosis
from kernelbot.compare.diagnoses.phrases import (
    are_one_family,
    at_the_launch,
    kernel_at,
    kernels_at,
    listed,
    move,
    of_worse_group,
    sentences,
    worst_first,
)
from kernelbot.compare.launches import launches_of
from kernelbot.compare.survey import Survey
from kernelbot.compare.timing import answer
from kernelbot.model.families import is_slower
from kernelbot.model.launch import AS_MANY_AS_FIT, Maps, values_of
from kernelbot.model.metrics import OCCUPANCY
from kernelbot.model.result import Pair, Severity
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import code, counted

_FEW_TEAMS = 64  # Every Instinct GPU since the MI100 has more compute units than this.
_ALWAYS = re.compile(r"\bmap\s*\([^():]*\balways\b[^():]*:((?:[^()]|\([^()]*\))*)\)", re.IGNORECASE)


class _Change(NamedTuple):
    """Kernels of which the same can be said share a finding."""

    seen: str  # A sentence, with `{}` for the kernels.
    fix: str
    kind: str
    severity: Severity | None = None


@diagnosis("waves-lost")
def waves_lost(survey: Survey) -> Iterator[Note]:
    """Occupancy is all that got worse, and by little, or only at some sizes of a launch that is unknown."""
    by_doubt = defaultdict(list)
    for at in survey.breaking:
        if (pair := survey.pairs[at]).waiver == "slight" and not pair.explained_by:
            by_doubt[bool(pair.waves and pair.waves.losing_sizes), _has_graver_relative(survey, at)].append(at)
    for (is_in_doubt, _), positions in by_doubt.items():
        pairs = [survey.judged[at] for at in positions]
        head, time = pairs[0].kernel, answer(survey.comparison, pairs[0])
        if is_in_doubt:
            why = "Its block size is not a constant, so this only warns. With `run` or `profile`, its real size counts."
        else:
            why = time or "A fall of under a third seldom costs time, so this only warns. Set `run` to have it timed."
        if not head.execution_mode and (not pairs[0].waves or pairs[0].waves.head_launch.lds is None):
            why += " Any dynamic LDS of its launch is unknown, and was not counted."
        assert pairs[0].base
        seen = advice.reasons(pairs[0])[0].seen.replace(at_the_launch(pairs[0].base, head), "")
        is_last_named = survey.count(positions) == 1 or (
            are_one_family(pairs) and not _has_graver_relative(survey, positions[0])
        )
        cause = f"{'It' if is_last_named else kernel_at(pairs[0])} {seen}."
        yield Note(
            sentences(of_worse_group(survey, positions, _fewer_waves), cause, advice.route(survey, positions[0])),
            why,
            subject="unknown launch" if is_in_doubt else "slight",
            pairs=tuple(positions),
            file=head.file,
            line=head.line,
        )


def _has_graver_relative(survey: Survey, at: int) -> bool:
    """Then the finding about that instance speaks for the whole family, and reports leave this one out."""
    family = survey.families.of(at)
    return family is not None and (family.worse[0].waiver is None or is_slower(family.worse[0]))


def _fewer_waves(who: str, pair: Pair) -> str:
    assert pair.base
    figure = move(OCCUPANCY.key, pair.base, pair.kernel)
    if pair.waves and (sizes := pair.waves.losing_sizes):
        threads = f"{sizes[0]:,} to {sizes[-1]:,}" if sizes[1:] else f"{sizes[0]:,}"
        return f"{who} lost waves on {pair.kernel.target}, if launched with {threads} threads: {figure}."
    return f"{who} lost waves on {pair.kernel.target}: {figure}."


@diagnosis("less-parallel")
def less_parallel(survey: Survey) -> Iterator[Note]:
    """Fewer iterations run at once. A kernel that fell to a slower mode has that for its finding."""
    fallen = {at for finding in survey.findings if finding.code == "execution-mode" for at in finding.pairs}
    return _notes(survey, _less_parallel, fallen)


def _less_parallel(pair: Pair, base: Kernel, head: Kernel) -> _Change | None:
    return _fewer_teams(pair, base, head) or _idle_lanes(pair, base, head) or _smaller_collapse(pair)


def _fewer_teams(pair: Pair, base: Kernel, head: Kernel) -> _Change | None:
    if not (head.execution_mode and values_of(base.launches, "groups") and values_of(head.launches, "groups")):
        return None
    before, after = ({launch.groups or 0 for launch in kernel.launches} for kernel in (base, head))
    teams = max(after)
    if AS_MANY_AS_FIT in after or teams > _FEW_TEAMS or 0 < min(before) < 2 * teams:
        return None
    was = f"it had {min(before):,}" if min(before) else "the runtime chose enough to fill the GPU"
    if pair.directive and "teams" not in pair.directive.lower():
        fix = "Write `target teams distribute` again, unless the loop is short."
    else:
        fix = "Drop `num_teams`, or give it several teams for each compute unit."
    seen = f"{{}} will now run in {counted(teams, 'team')}, where {was}. A team keeps only one compute unit busy."
    return _Change(seen, fix, f"{teams} teams")


def _idle_lanes(pair: Pair, base: Kernel, head: Kernel) -> _Change | None:
    # OpenMP's runtime shrinks the teams of a short loop by itself, so there a trace says nothing of the change.
    sides = launches_of(replace(pair, time=None) if head.execution_mode else pair, base, head)
    if not (head.wave_size and all(values_of(launches, "workgroup") for launches in sides)):
        return None
    before, after = (max(launch.workgroup or 0 for launch in launches) for launches in sides)
    if after >= min(before, head.wave_size):
        return None
    setting = "`thread_limit` and `num_threads`" if head.execution_mode else "the block size"
    return _Change(
        f"The workgroups of {{}} went from {before:,} to {counted(after, 'thread')}, "
        f"which leaves {head.wave_size - after} of a wave's {head.wave_size} lanes idle on {head.target}.",
        f"Make {setting} a multiple of {head.wave_size}.",
        f"{after} threads",
    )


def _smaller_collapse(pair: Pair) -> _Change | None:
    if not pair.collapse or pair.collapse.is_do_concurrent:
        return None
    before, after = pair.collapse.base, pair.collapse.head
    return _Change(
        f"The `collapse` of {{}} fell from {before} loops to {after}, so each thread now runs the "
        f"{_others(before - after)} by itself.",
        f"Write {code(f'collapse({before})')} again, unless what is left has enough iterations to fill the GPU.",
        f"collapse {after}",
        None if pair.collapse.is_grave else "advice",
    )


@diagnosis("loop-serialized")
def concurrent_nest_split(survey: Survey) -> Iterator[Note]:
    """Flang runs every `do concurrent` but the outermost serially, and LLVM 22 does not say so."""
    logged = {finding.file for finding in survey.findings if finding.code == "loop-serialized"}
    return (note for note in _notes(survey, _nest_split) if note.file not in logged)


def _nest_split(pair: Pair, base: Kernel, head: Kernel) -> _Change | None:
    if not pair.collapse or not pair.collapse.is_do_concurrent:
        return None
    before, after = pair.collapse.base, pair.collapse.head
    return _Change(
        f"The outermost `do concurrent` of {{}} went from {before} ranges to {after}. "
        f"Only that construct can be shared out, so each thread runs the {_others(before - after)} by itself.",
        "Merge the ranges into one `do concurrent`, which leaves the compiler free to run them all at once.",
        f"{after} ranges",
        None if pair.collapse.is_grave else "advice",
    )


def _others(count: int) -> str:
    return "other loop" if count == 1 else f"other {count} loops"


@diagnosis("data-movement")
def data_movement(survey: Survey) -> Iterator[Note]:
    """A launch copies more than it did, or its procedure now allocates on the device each time."""
    return _notes(survey, lambda pair, base, head: _copies_more(pair, base, head) or _allocates(base, head))


def _copies_more(pair: Pair, base: Kernel, head: Kernel) -> _Change | None:
    """A kernel that only uses one more array maps it too, and that is no finding."""
    before, after = _maps(base), _maps(head)
    names = [name for name in _always_mapped(pair.directive) if name not in _always_mapped(pair.base_directive)]
    if not (before and after):
        return _always(listed(map(code, names))) if names and pair.base_directive else None
    same_variables = before.variables == after.variables
    if (gained := after.always - before.always) > 0 and (same_variables or names):
        return _always(listed(map(code, names)) or counted(gained, "more variable"))
    if not same_variables:
        return None
    if (gained := after.descriptors - before.descriptors) > 0:
        return _Change(
            f"Each launch of {{}} now copies {counted(gained, 'more array descriptor')} to the device, "
            "even if the arrays are there already.",
            "Assumed-shape, allocatable and pointer arrays have descriptors. If the kernel is short and runs often, "
            "pass its arrays with explicit shapes, as in `x(n)`.",
            f"{after.descriptors} descriptors",
        )
    if (gained := after.mappers - before.mappers) > 0:
        return _Change(
            f"Each launch of {{}} now runs a mapper for {counted(gained, 'more variable')}, "
            "which maps its members one by one.",
            "Map it once with `target enter data`, and give the kernel only the members that it uses.",
            f"{after.mappers} mappers",
        )
    # What had to be on the device already is not copied, whatever its direction.
    is_reworded = pair.base_directive or pair.edited is None
    return _new_directions(before, after) if is_reworded and before.present == after.present else None


def _always(what: str) -> _Change:
    return _Change(
        f"Each launch of {{}} now copies {what}: with `always`, a map copies even what is on the device already.",
        "Drop `always`, and copy with `target update` only where the other side needs the values.",
        f"always {what}",
    )


def _new_directions(before: Maps, after: Maps) -> _Change | None:
    gains = {"to the device": after.to_device - before.to_device, "back": after.from_device - before.from_device}
    if sum(gains.values()) <= 0:
        return None
    copied = listed(f"{counted(gain, 'more variable')} {way}" for way, gain in gains.items() if gain > 0)
    return _Change(
        f"Each launch of {{}} now copies {copied}, unless an enclosing `target data` holds the data.",
        "Map what the kernel only reads with `to`, and what it only writes with `from`.",
        f"{after.to_device} to, {after.from_device} from",
    )


def _allocates(base: Kernel, head: Kernel) -> _Change | None:
    """A procedure that is inlined has its launch in its callers too, among their allocations."""
    if not (_maps(base) and _maps(head)):
        return None
    before, after = (min(launch.allocations for launch in kernel.launches) for kernel in (base, head))
    if after <= before:
        return None
    return _Change(
        f"The procedure that launches {{}} now allocates {counted(after - before, 'more variable')} on the device, "
        "and frees that again, on every call.",
        "If it is called often, allocate once at start-up.",
        f"{after} allocations",
        "advice",
    )


def _maps(kernel: Kernel) -> Maps | None:
    return kernel.launches[0].maps if len(values_of(kernel.launches, "maps") or ()) == 1 else None


def _always_mapped(directive: str | None) -> list[str]:
    """The variables' names, without their sections."""
    lists = (re.sub(r"\([^()]*\)|\[[^\]]*\]", "", found[1]) for found in _ALWAYS.finditer(directive or ""))
    return [name.strip() for each in lists for name in each.split(",")]


def _notes(
    survey: Survey, find: Callable[[Pair, Kernel, Kernel], _Change | None], but: Container[int] = ()
) -> Iterator[Note]:
    by_change = defaultdict(list)
    for at, base, head in survey.differing:
        if at not in but and (change := find(survey.pairs[at], base, head)) and not survey.ignores(at):
            by_change[change].append(at)
    for change, found in by_change.items():
        positions = worst_first(survey, found)
        pairs = [survey.judged[at] for at in positions]
        yield Note(
            change.seen.replace("{}", kernels_at(pairs), 1),
            change.fix,
            subject=change.kind,
            pairs=tuple(positions),
            file=pairs[0].kernel.file,
            line=pairs[0].kernel.line,
            severity=change.severity,
        )
