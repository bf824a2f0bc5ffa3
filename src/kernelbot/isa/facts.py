"""Adds up the functions of a call tree, and shares out the kernel's scratch among them."""

from collections import Counter
from collections.abc import Sequence

from kernelbot.isa.counting import Tally
from kernelbot.isa.spellings import Dialect
from kernelbot.isa.trees import Routine
from kernelbot.model.code import Facts, Function
from kernelbot.model.snapshot import Kernel

_MOST_FUNCTIONS = 24


def facts_of(kernel: Kernel, dialect: Dialect, tree: Sequence[Routine], tallies: Sequence[Tally]) -> Facts:
    counts = sum((tally.counts for tally in tallies), Counter[str]())
    own, *callees = functions_of(kernel, dialect, tree, tallies)
    heaviest = set(sorted(callees, key=lambda one: (one.deepest, one.frame, one.code_size))[-_MOST_FUNCTIONS:])
    listed = [callee for callee in callees if callee in heaviest][:_MOST_FUNCTIONS]
    both = list(zip(tree, tallies, strict=True))
    by_llvm = kernel.scratch is not None  # What GCC optimized can look like LLVM's `-O0`.
    return Facts(
        functions=(own, *listed),
        more_functions=len(callees) - len(listed),
        code_size=sum(len(routine.code) for routine in tree),
        unoptimized_size=sum(len(routine.code) for routine, tally in both if tally.unoptimized and by_llvm),
        allocates=any(routine.allocates for routine in tree),
        open_calls=bool(kernel.dynamic_stack) and any(tally.counts["calls"] and not one.callees for one, tally in both),
        **{name: count for name, count in counts.items() if name in Facts.__struct_fields__},
    )


def functions_of(kernel: Kernel, dialect: Dialect, tree: Sequence[Routine], tallies: Sequence[Tally]) -> list[Function]:
    frames = _frames(kernel, dialect, tree, tallies)
    deepest = _deepest_chain(tree, frames)
    spills = [min(tally.stack.spilled, frame) for tally, frame in zip(tallies, frames, strict=True)]
    if kernel.vgpr_spills is not None:  # The metadata counts those of the kernel's own function.
        spills[0] = min(spills[0], 4 * kernel.vgpr_spills)
    return [
        Function(routine.name, len(routine.code), frames[at], spills[at], at in deepest, tallies[at].counts["work"])
        for at, routine in enumerate(tree)
    ]


def _frames(kernel: Kernel, dialect: Dialect, tree: Sequence[Routine], tallies: Sequence[Tally]) -> list[int]:
    scratch = kernel.scratch or 0
    if len(tree) == 1 or kernel.scratch is None:  # GCC keeps its stack elsewhere.
        return [scratch] * len(tree)
    lanes = (kernel.wave_size or 64) if dialect.buffer_stack else 1
    uses = [tally.stack for tally in tallies]
    frames = [use.reached if use.stated is None else use.stated // lanes for use in uses]
    # Only the total tells the size of an array in a function that calls nothing. Of several such, it cannot tell which.
    unsized = [at for at, use in enumerate(uses) if use.stated is None and use.indexed]
    if len(unsized) == 1 and scratch > sum(frames[at] for at in _deepest_chain(tree, frames)):
        [leaf] = unsized
        frames[leaf] = scratch
        frames[leaf] = scratch - sum(frames[at] for at in _deepest_chain(tree, frames) if at != leaf)
    return frames


def _deepest_chain(tree: Sequence[Routine], frames: Sequence[int]) -> list[int]:
    """From the kernel down. A recursive call is not followed."""
    chains: dict[int, tuple[int, list[int]]] = {}
    path, entered = [0], {0}
    while path:
        at = path[-1]
        if (callee := next((callee for callee in tree[at].callees if callee not in entered), None)) is not None:
            path.append(callee)
            entered.add(callee)
            continue
        depth, below = max((chains[callee] for callee in tree[at].callees if callee in chains), default=(0, []))
        chains[path.pop()] = frames[at] + depth, [at, *below] if depth else [at]
    return chains[0][1]
