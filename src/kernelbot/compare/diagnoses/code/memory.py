"""Findings about loads, stores and atomics."""

from kernelbot.compare.diagnoses.code.body import RUNTIME, arithmetic
from kernelbot.compare.diagnoses.code.change import Change, Sign
from kernelbot.compare.diagnoses.code.symptoms import symptom
from kernelbot.model.wording import counted


@symptom(
    "atomic-emulated",
    "compare-and-swap loops",
    dropped=r"-munsafe-fp-atomics|-fatomic-ignore-denormal-mode|-fno-atomic-(?:fine-grained|remote)-memory",
    added=r"-mno-unsafe-fp-atomics|-fno-atomic-ignore-denormal-mode|-fatomic-(?:fine-grained|remote)-memory",
    follows=RUNTIME,
)
def atomic_emulated(change: Change) -> Sign | None:
    base, head = change.base, change.head
    lost, gained = base.atomics - head.atomics, head.swap_loops - base.swap_loops
    floating = head.float_atomics < base.float_atomics
    if lost <= 0 or gained <= 0 or not (floating or change.imposed or lost == gained):
        return None
    if floating:
        flag = change.in_language(fortran="-fatomic-ignore-denormal-mode", hip="-munsafe-fp-atomics")
        fix = f"If its data is in ordinary device memory, pass `{flag}`, and keep the type and operation that it had."
    else:
        fix = "Restore the type, the operation and the scope that the atomic had: the hardware has no such one."
    return Sign(f"now has {counted(gained, 'compare-and-swap loop')} in place of {counted(lost, 'native atomic')}", fix)


@symptom("system-scope", "cache flushes", follows=RUNTIME)
def system_scope(change: Change) -> Sign | None:
    base, head = change.base, change.head
    # OpenMP orders an atomic by putting a fence beside it.
    ordered = change.language != "hip" and 0 < base.device_syncs == head.device_syncs and base.direct == head.direct
    widened = head.device_syncs < base.device_syncs or ordered
    if head.system_flushes <= base.system_flushes or not (widened or (change.imposed and not base.system_flushes)):
        return None
    unless = "Unless the host or another GPU reads the data while the kernel runs"
    openmp = f"{unless}, drop `seq_cst`, `acquire` and `release` from the atomic."
    return Sign(
        f"now synchronizes with the whole system: {base.system_flushes:,} → "
        f"{counted(head.system_flushes, 'flush', 'flushes')} of the L2 cache",
        change.in_language(
            fortran=openmp,
            openmp=openmp,
            hip=f"{unless}, use `__HIP_MEMORY_SCOPE_AGENT`, and the atomics and fences without `_system`.",
        ),
    )


@symptom("flat-access", "flat accesses", follows=(*RUNTIME, "call-not-inlined"))
def flat_access(change: Change) -> Sign | None:
    """A function that is called gets flat pointers anyway, so new functions do not count."""
    base, head = change.base, change.head
    lost, gained = base.direct - head.direct, head.flat - base.flat
    if gained <= 0 or len(head.functions) > len(base.functions):
        return None
    # Fetching the pointers takes accesses that are not flat, and so may hide those that went.
    same_work = lost == 0 and arithmetic(head) == arithmetic(base) > 0
    hidden = not base.flat and head.stores <= base.stores and (same_work or head.flat_stores > 0)
    matters = gained * 4 >= base.direct + base.flat or (change.imposed and not base.flat)
    if not (matters and (lost * 4 >= gained or hidden)):
        return None
    return Sign(
        f"now goes through flat addresses: {base.flat:,} → {head.flat:,} flat, and {base.direct:,} → "
        f"{counted(head.direct, 'global or LDS access', 'global or LDS accesses')}",
        "The compiler no longer knows which memory a pointer is in. "
        + change.in_language(
            fortran="Use plain arrays in the region, in place of pointers and components of derived types.",
            hip="Pass the pointer as an argument, and do not load it from memory or choose it between LDS and global.",
            openmp="Use the pointer itself in the region, and do not load it from a table or a mapped struct.",
        ),
    )


@symptom(
    "narrow-access",
    "narrow loads",
    added=r"-fno-(?:slp-vectorize|unroll-loops|strict-aliasing)|-O[1sz]",
    follows=(*RUNTIME, "call-not-inlined", "matrix-lost", "flat-access"),
)
def narrow_access(change: Change) -> Sign | None:
    """The same bytes take far more loads. A harmless branch can split one wide load in three."""
    base, head = change.base, change.head
    if not base.loads or not base.loaded_bytes * 3 <= head.loaded_bytes * 4 <= base.loaded_bytes * 4:
        return None
    if head.loads < min(max(2 * base.loads, base.loads + 4), 4 * base.loads):
        return None
    return Sign(
        f"now loads {head.loaded_bytes:,} B in {head.loads:,} pieces, where {base.loaded_bytes:,} B took "
        f"{counted(base.loads, 'load')}",
        "Loads merge only where they are adjacent, with no condition or store between them. Test the bounds once, "
        "outside the loop, and "
        + change.in_language(
            fortran="run it over the first index of a `contiguous` array.",
            hip="keep the pointers aligned and `__restrict__`.",
        ),
    )
