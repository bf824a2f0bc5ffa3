"""Findings about what the instructions do. Each is one function under `@symptom`, from a change to the sign in it."""

import re

from kernelbot.compare.diagnoses.advice import arrays_to_blame
from kernelbot.compare.diagnoses.phrases import kernel_names, listed
from kernelbot.compare.diagnoses.symptoms import Change, Sign, symptom
from kernelbot.model import symbols
from kernelbot.model.code import INLINE_THE_BODY, Facts, Function
from kernelbot.model.loops import DIVISIONS
from kernelbot.model.snapshot import LONGEST_STUB
from kernelbot.model.text import counted

# These bring code of their own into a kernel, with its calls, its atomics and its flat pointers.
_LIBRARIES = ("device-runtime-call", "device-heap", "host-call")
_RUNTIME = ("runtime", "execution-mode", *_LIBRARIES)

_SMALLEST_BODY = 48  # Bytes.
_MUCH_ARITHMETIC = 8
_GROWTH, _GROWTH_WITH_NEW_WORK = 3, 8
_LEAST_GROWTH, _LEAST_GROWTH_WITH_NEW_WORK = 512, 16 << 10  # Bytes.

_PRECISE_COST = 4  # The fewest operations by which a precise sequence is longer than the fast one.

# Outlined regions and the runtimes. Nobody can ask for these to be inlined.
_NOT_THE_USERS = re.compile(
    r"__(?:kmpc|omp|ockl|ocml|llvm|assert)_|_Fortran|_ZN4ompx|.*(?:omp_par|omp_outlined|_omp_fn)"
)
_COPY_SUFFIX = re.compile(r"\.(?:internalized|llvm\.\d+|specialized\.\d+|\d+)$")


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
    if change.kernel.always_traps and change.was.tree_fingerprint:
        return Sign(
            "now always ends in a trap, so a launch of it aborts the program",
            "Check the `#if` conditions and constants that choose its body for this target.",
        )
    before, after = base.code_size or change.was.code_size or 0, head.code_size or change.kernel.code_size or 0
    if head.open_calls or before <= after or change.added_size * 2 >= before - after:
        return None
    writes_nothing = _writes(base) and not (_writes(head) or head.lds_accesses)
    if (after <= LONGEST_STUB and before >= _SMALLEST_BODY) or writes_nothing:
        return Sign(
            f"no longer writes anything: its code fell from {before:,} to {after:,} B",
            "Check the `#if` conditions and constants around its body for this target, and that it stores its result.",
        )
    if head.math_loops:  # A loop that is no longer unrolled does any amount of work with a few instructions.
        return None
    # A simpler formula still reads its inputs, and an author who rewrites a kernel leaves it at work.
    unread = base.loaded_bytes > 0 and head.loaded_bytes * 4 <= base.loaded_bytes
    may_be_rewritten = change.is_rewritten or (change.pair.edited_itself is None and _arithmetic(head) > 0)
    unmeant = change.imposed or (unread and not (head.loads and may_be_rewritten))
    if unmeant and _arithmetic(base) >= max(_MUCH_ARITHMETIC, 10 * _arithmetic(head)) and after * 5 <= before * 4:
        return Sign(
            f"lost its arithmetic: {_arithmetic(base):,} → {counted(_arithmetic(head), 'floating-point operation')}, "
            f"and {base.loads:,} → {counted(head.loads, 'load')}",
            "If you did not remove that work, the compiler did. Look for an index past the end of an array, "
            "a variable that is read before it is set, or a condition that is now always false.",
        )
    return None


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
    "code-grew", "larger code", follows=(*_RUNTIME, "callee-regressed", "precise-math", "narrow-access", "matrix-lost")
)
def code_grew(change: Change) -> Sign | None:
    """A new formula alone can make a small kernel four times as large, so new work must grow it far more."""
    base, head = change.base, change.head
    same_work = _arithmetic(head) <= _arithmetic(base) and head.loads <= base.loads and _writes(head) <= _writes(base)
    factor, least = _GROWTH_WITH_NEW_WORK, _LEAST_GROWTH_WITH_NEW_WORK
    if same_work or change.imposed:
        factor, least = _GROWTH, _LEAST_GROWTH
    if base.code_size < _SMALLEST_BODY or head.code_size < max(factor * base.code_size, base.code_size + least):
        return None
    grown = f"has {head.code_size / base.code_size:.1f} times the code, {base.code_size:,} → {head.code_size:,} B,"
    if same_work and head.work >= 2 * base.work:
        fix = change.in_language(fortran=DIVISIONS.fix_in_fortran or DIVISIONS.fix, hip=DIVISIONS.fix)
        return Sign(f"{grown} all for integer work", f"Look for a division that is new, or wider. {fix}")
    more = {"floating-point operations": (_arithmetic(base), _arithmetic(head)), "loads": (base.loads, head.loads)}
    counts = listed(f"{old:,} → {new:,} {noun}" for noun, (old, new) in more.items() if new > old)
    return Sign(
        f"{grown} with {counts}" if counts else grown.removesuffix(","),
        "If the work did not grow as much, look for a loop that is now unrolled, or a function inlined many times.",
    )


@symptom(
    "double-precision",
    "double precision",
    dropped=r"-(?:f|cl-)single-precision-constant",
    added=r"-fdefault-real-8|-freal-4-real-8|-r8",
    follows=(*_LIBRARIES, "matrix-lost"),
)
def double_precision(change: Change) -> Sign | None:
    """Single-precision operations went and double ones came, on the same data."""
    base, head = change.base, change.head
    lost, gained = base.single - head.single, head.double - base.double
    if lost <= 0 or gained * 2 < lost:
        return None
    same_data = (head.loaded_bytes, head.stored_bytes) == (base.loaded_bytes, base.stored_bytes)
    promoted = head.widenings > base.widenings and (same_data or change.imposed)
    # The routines for double precision use a few single operations too, so it takes a base with no double at all.
    retyped = not base.double and head.single * 4 <= base.single
    if not (promoted or retyped):
        return None
    seen = (
        f"now computes in double precision: {base.single:,} → {head.single:,} single and "
        f"{base.double:,} → {head.double:,} double operations"
    )
    if head.widenings <= base.widenings:
        return Sign(seen, "Its data is now double too. If that was not meant, restore the type.")
    return Sign(
        seen,
        change.in_language(
            fortran="Look for a literal such as `0.5d0`, or a `real(8)` variable, in an expression of `real(4)`.",
            hip="Look for a literal without its `f`, as in `0.5` for `0.5f`, or for `sqrt` in place of `sqrtf`.",
        ),
    )


@symptom(
    "precise-math",
    "precise divisions",
    dropped=r"-Ofast|-f(?:fast-math|unsafe-math-optimizations|approx-func|reciprocal-math|fp-model=(?:fast|aggressive)"
    r"|no-hip-fp32-correctly-rounded-divide-sqrt|gpu-approx-transcendentals|openmp-target-fast)",
    added=r"-f(?:no-(?:fast-math|unsafe-math-optimizations|approx-func|reciprocal-math)|fp-model=(?:precise|strict)"
    r"|hip-fp32-correctly-rounded-divide-sqrt)",
    follows=(*_LIBRARIES, "double-precision"),
)
def precise_math(change: Change) -> Sign | None:
    """Logarithms and the like hold approximate reciprocals too, so an edit must have left the rest as it was."""
    base, head = change.base, change.head
    lost, gained = base.fast_math - head.fast_math, head.precise_math - base.precise_math
    if lost <= 0 or gained <= 0:
        return None
    same_work = (head.special, head.loaded_bytes) == (base.special, base.loaded_bytes)
    longer = _arithmetic(head) - _arithmetic(base) >= _PRECISE_COST * gained
    # One approximate reciprocal serves all the divisions by one value, so more may come than went.
    if not (change.imposed or change.flags or (same_work and longer and lost <= gained)):
        return None
    return Sign(
        f"now has {counted(gained, 'more precise division or square root', 'more precise divisions or square roots')}"
        f" in place of {counted(lost, 'fast one')}, and {_arithmetic(base):,} → {_arithmetic(head):,} operations",
        change.in_language(
            fortran="If the last bits do not matter here, compile it with `-ffast-math` or `-fapprox-func`.",
            openmp="If the last bits do not matter here, compile it with `-ffast-math` or `-fapprox-func`.",
            hip="If the last bits do not matter here, use `-ffast-math`, or `__fdividef` and `__frsqrt_rn`.",
        ),
    )


@symptom(
    "atomic-emulated",
    "compare-and-swap loops",
    dropped=r"-munsafe-fp-atomics|-fatomic-ignore-denormal-mode|-fno-atomic-(?:fine-grained|remote)-memory",
    added=r"-mno-unsafe-fp-atomics|-fno-atomic-ignore-denormal-mode|-fatomic-(?:fine-grained|remote)-memory",
    follows=_RUNTIME,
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


@symptom("system-scope", "cache flushes", follows=_RUNTIME)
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


@symptom("flat-access", "flat accesses", follows=(*_RUNTIME, "call-not-inlined"))
def flat_access(change: Change) -> Sign | None:
    """A function that is called gets flat pointers anyway, so new functions do not count."""
    base, head = change.base, change.head
    lost, gained = base.direct - head.direct, head.flat - base.flat
    if gained <= 0 or len(head.functions) > len(base.functions):
        return None
    # Fetching the pointers takes accesses that are not flat, and so may hide those that went.
    same_work = lost == 0 and _arithmetic(head) == _arithmetic(base) > 0
    hidden = not base.flat and head.stores <= base.stores and (same_work or head.flat_stores > 0)
    matters = gained * 4 >= base.direct + base.flat or (change.imposed and not base.flat)
    # Where most accesses were flat already, new ones are flat too, and only those that were swapped say anything.
    swapped = lost * 4 >= gained if base.flat <= base.direct or change.imposed else lost >= gained
    if not (matters and (swapped or hidden)):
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
    follows=(*_RUNTIME, "call-not-inlined", "matrix-lost", "flat-access"),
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


@symptom("device-heap", "heap allocations", dropped=r"-fstack-arrays", follows=("device-runtime-call",))
def device_heap(change: Change) -> Sign | None:
    mode = change.kernel.execution_mode or ""
    if mode.startswith("generic") and mode != change.was.execution_mode:  # That brings the runtime's own.
        return None
    by_argument = change.was.uses_heap is False and change.kernel.uses_heap
    by_code = change.head.allocates and not (change.gained_runtime and change.pair.edited is False)
    if change.base.allocates or not (by_code or by_argument):
        return None
    return Sign(
        "now allocates from the device's heap, for which all its threads contend",
        change.in_language(
            fortran="Look for an array expression that needs a temporary, as when both sides overlap, and write it as "
            "a loop. An `allocate`, or an array sized at run time, does the same.",
            openmp="Look for `malloc` or `new`. Allocate before the region.",
            hip="Look for `malloc` or `new`. Allocate before the launch, and pass the buffer in.",
        ),
    )


@symptom(
    "host-call",
    "calls to the host",
    dropped=r"-DNDEBUG(?:=.*)?|.*BUILD_TYPE=Rel\w+",
    added=r"-UNDEBUG|-fsanitize=.*|-fopenmp-target-debug.*",
    follows=("device-runtime-call", "device-heap"),
)
def host_call(change: Change) -> Sign | None:
    if change.was.calls_host is not False or not change.kernel.calls_host:
        return None
    return Sign(
        "can now call the host, as `printf` and `assert` do",
        change.in_language(
            fortran="Look for a `print`, `write` or `stop` in the region, and set a flag for the host to test instead.",
            hip="Look for a `printf` or an `assert` that it reaches. `-DNDEBUG` removes the asserts.",
        ),
        meant=not (change.imposed or change.flags),
    )


@symptom(
    "call-not-inlined",
    "calls that were inlined",
    dropped=r".*-amdgpu-(?:early-inline-all|function-calls=(?:false|0)).*|.*-inline-threshold.*|-finline-functions"
    r"|.*-openmp-opt-inline-device",
    added=r"-fno-inline(?:-functions)?|-O[1sz]|-fgpu-rdc",
    follows=_RUNTIME,
)
def call_not_inlined(change: Change) -> Sign | None:
    """Work moved out of the functions that the base had, into one that it did not call."""
    base, head = change.base, change.head
    if base.more_functions or len(head.functions) <= len(base.functions):
        return None
    if head.calls_its_body and not any(symbols.is_outlined(function.name) for function in base.functions[1:]):
        return _body_not_inlined(change)
    known = {_identity(function) for function in base.functions[1:]}
    new = [function for function in head.functions[1:] if _identity(function) not in known]
    named = [function.name for function in new if function.name and not _NOT_THE_USERS.match(function.name)]
    if not new or not _was_moved(change, new):
        return None
    # Flang calls a copy of the function, which has no symbol, and may differ from the original.
    edited = [edit.name for edit in change.pair.edited_through if edit.kind == "function"]
    if change.pair.edited_itself and edited:  # The author wrote both the call and the function.
        return None
    if named:
        callee = kernel_names(_COPY_SUFFIX.sub("", name) for name in named)
    elif all(function.name for function in new):
        return None
    else:
        callee = kernel_names(edited) if len(edited) == len(new) == 1 else "a function without a symbol"
    return Sign(
        f"now calls {callee}, which the base had inlined",
        change.in_language(
            fortran="Put `!dir$ forceinline` before the call, and remove any `!dir$ noinline`.",
            hip="Mark it `__forceinline__`, and remove any `noinline`.",
            openmp="Mark it `__attribute__((always_inline))`, and remove any `noinline`.",
        ),
    )


def _body_not_inlined(change: Change) -> Sign:
    """A body that outgrew the inliner at no cost in its figures, or that has an array to blame, is only advice."""
    pair = change.pair
    return Sign(
        "no longer has its loop body inlined: it stores what the body needs, and calls it",
        INLINE_THE_BODY,
        meant=not change.imposed and (not pair.breaches or bool(arrays_to_blame(pair))),
    )


@symptom("waterfall-loop", "waterfall loops", follows=_RUNTIME)
def waterfall_loop(change: Change) -> Sign | None:
    """A new array that each lane indexes for itself may bring such a loop too, though nothing was uniform."""
    base, head = change.base, change.head
    if head.waterfalls <= base.waterfalls or not (change.imposed or head.uniform_uses < base.uniform_uses):
        return None
    return Sign(
        f"now serves its lanes one value at a time: {base.waterfalls:,} → {counted(head.waterfalls, 'waterfall loop')}",
        change.in_language(
            fortran="The index of a small private array now differs between threads. Index it by a loop's counter.",
            hip="A buffer descriptor, a function pointer or the index of a small array is no longer known to be the "
            "same in all lanes. If it is, pass it through `__builtin_amdgcn_readfirstlane`.",
        ),
    )


def _arithmetic(facts: Facts) -> int:
    return facts.half + facts.single + facts.double + facts.matrix


def _writes(facts: Facts) -> int:
    return facts.stores + facts.atomics + facts.swap_loops


def _identity(function: Function) -> str:
    return symbols.stable_name(_COPY_SUFFIX.sub("", function.name))


def _was_moved(change: Change, new: list[Function]) -> bool:
    """A new helper that does new work leaves its callers as large as they were."""
    base, head = change.base, change.head
    moved = sum(function.work for function in new)
    left = base.work - (head.work - moved)
    if change.imposed:
        return left > 0 or bool(change.flags)
    return moved > 0 and left * 2 >= moved and _arithmetic(head) <= _arithmetic(base)
