"""Findings about a kernel's code as a whole."""

from kernelbot.compare.diagnoses.code.change import Change, Sign
from kernelbot.compare.diagnoses.code.symptoms import symptom
from kernelbot.compare.diagnoses.phrases import listed
from kernelbot.model.code import Facts
from kernelbot.model.wording import counted

# These bring code of their own into a kernel, with its calls, its atomics and its flat pointers.
LIBRARIES = ("device-heap", "host-call")
RUNTIME = ("runtime", "execution-mode", *LIBRARIES)

_SMALLEST_BODY = 48  # Bytes.
_MUCH_ARITHMETIC = 8
_GROWTH, _GROWTH_WITH_NEW_WORK = 3, 8
_LEAST_GROWTH, _LEAST_GROWTH_WITH_NEW_WORK = 512, 16 << 10  # Bytes.


def arithmetic(facts: Facts) -> int:
    return facts.half + facts.single + facts.double + facts.matrix


@symptom(
    "unoptimized",
    "code that is not optimized",
    dropped=r"-O(?:[1-4sz]|fast)?|.*BUILD_TYPE=Rel\w+",
    added=r"-O0|.*BUILD_TYPE=Debug",
)
def unoptimized(change: Change) -> Sign | None:
    """A function keeps every variable in memory, and none of its instructions has the short encoding."""
    base, head = change.base, change.head
    if base.unoptimized_size or not head.unoptimized_size:
        return None
    whole = head.unoptimized_size * 4 > head.code_size
    return Sign(
        f"{'now looks' if whole else 'now calls code that looks'} compiled at `-O0`, with its variables in memory: "
        f"{base.code_size:,} → {head.code_size:,} B of code",
        "Look for a lost `-O2` or `-O3`, a later `-O0`, or a debug build type"
        + change.in_language(fortran=".", hip=", and for `optnone`."),
    )


@symptom("code-vanished", "lost bodies", follows=("execution-mode",))
def code_vanished(change: Change) -> Sign | None:
    """The body is gone, or the arithmetic is gone along with the data that it worked on."""
    base, head = change.base, change.head
    before, after = base.code_size or change.was.code_size or 0, head.code_size or change.kernel.code_size or 0
    if head.open_calls or before <= after or change.added_size * 2 >= before - after:
        return None
    writes_nothing = _writes(base) and not (_writes(head) or head.lds_accesses)
    if (change.kernel.is_stub and before >= _SMALLEST_BODY) or writes_nothing:
        return Sign(
            f"no longer writes anything: its code fell from {before:,} to {after:,} B",
            "Check the `#if` conditions and constants around its body for this target, and that it stores its result.",
        )
    # A simpler formula still reads its inputs, and an author who deletes a loop leaves the rest at work.
    unread = base.loaded_bytes > 0 and head.loaded_bytes * 4 <= base.loaded_bytes
    idle = change.pair.edited_itself is False or not (arithmetic(head) and head.loads)
    unmeant = change.imposed or (unread and idle)
    if unmeant and arithmetic(base) >= max(_MUCH_ARITHMETIC, 10 * arithmetic(head)) and after * 5 <= before * 4:
        return Sign(
            f"lost its arithmetic: {arithmetic(base):,} → {counted(arithmetic(head), 'floating-point operation')}, "
            f"and {base.loads:,} → {counted(head.loads, 'load')}",
            "If you did not remove that work, the compiler did. Look for an index past the end of an array, "
            "a variable that is read before it is set, or a condition that is now always false.",
        )
    return None


def _writes(facts: Facts) -> int:
    return facts.stores + facts.atomics + facts.swap_loops


@symptom("matrix-lost", "lost matrix instructions", follows=("code-vanished",))
def matrix_lost(change: Change) -> Sign | None:
    base, head = change.base, change.head
    if not base.matrix or head.matrix or head.open_calls or change.added_size * 2 >= base.code_size:
        return None
    family = "MFMA" if change.kernel.target.startswith("gfx9") else "WMMA"
    return Sign(
        f"no longer uses the matrix cores: {counted(base.matrix, f'{family} instruction')} → 0",
        f"Check the macros and target conditions that choose the {family} path over the fallback.",
    )


@symptom(
    "code-grew", "larger code", follows=(*RUNTIME, "callee-regressed", "precise-math", "narrow-access", "matrix-lost")
)
def code_grew(change: Change) -> Sign | None:
    """A new formula alone can make a small kernel four times as large, so new work must grow it far more."""
    base, head = change.base, change.head
    same_work = arithmetic(head) <= arithmetic(base) and head.loads <= base.loads and _writes(head) <= _writes(base)
    factor, least = _GROWTH_WITH_NEW_WORK, _LEAST_GROWTH_WITH_NEW_WORK
    if same_work or change.imposed:
        factor, least = _GROWTH, _LEAST_GROWTH
    if base.code_size < _SMALLEST_BODY or head.code_size < max(factor * base.code_size, base.code_size + least):
        return None
    grown = f"has {head.code_size / base.code_size:.1f} times the code, {base.code_size:,} → {head.code_size:,} B,"
    if same_work and head.work >= 2 * base.work:
        wide = change.in_language(fortran="`integer(8)`", hip="`long` or `size_t`")
        return Sign(
            f"{grown} all for integer work",
            f"Look for a division or a remainder that is new, or that is now in {wide}: each is a long sequence.",
        )
    more = {"floating-point operations": (arithmetic(base), arithmetic(head)), "loads": (base.loads, head.loads)}
    counts = listed(f"{old:,} → {new:,} {noun}" for noun, (old, new) in more.items() if new > old)
    return Sign(
        f"{grown} with {counts}" if counts else grown.removesuffix(","),
        "If the work did not grow as much, look for a loop that is now unrolled, or a function inlined many times.",
    )
