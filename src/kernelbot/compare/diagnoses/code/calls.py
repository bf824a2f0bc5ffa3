"""Findings about what a kernel calls, and about values that a whole wave must share."""

import re

from kernelbot.compare.diagnoses.code.body import RUNTIME, arithmetic
from kernelbot.compare.diagnoses.code.change import Change, Sign
from kernelbot.compare.diagnoses.code.symptoms import symptom
from kernelbot.compare.diagnoses.phrases import kernel_names
from kernelbot.model import symbols
from kernelbot.model.code import Function
from kernelbot.model.wording import counted

# Outlined regions and the runtimes. Nobody can ask for these to be inlined.
_NOT_THE_USERS = re.compile(
    r"__(?:kmpc|omp|ockl|ocml|llvm|assert)_|_Fortran|_ZN4ompx|.*(?:omp_par|omp_outlined|_omp_fn)"
)
_COPY_SUFFIX = re.compile(r"\.(?:internalized|llvm\.\d+|specialized\.\d+|\d+)$")


@symptom("device-heap", "heap allocations", dropped=r"-fstack-arrays", follows=("execution-mode",))
def device_heap(change: Change) -> Sign | None:
    by_argument = change.was.uses_heap is False and change.kernel.uses_heap
    by_code = change.head.allocates and not change.gained_runtime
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
    follows=("device-heap",),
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
        meant=not change.imposed,
    )


@symptom(
    "call-not-inlined",
    "calls that were inlined",
    dropped=r".*-amdgpu-(?:early-inline-all|function-calls=(?:false|0)).*|.*-inline-threshold.*|-finline-functions",
    added=r"-fno-inline(?:-functions)?|-O[1sz]|-fgpu-rdc",
    follows=RUNTIME,
)
def call_not_inlined(change: Change) -> Sign | None:
    """Work moved out of the functions that the base had, into one that it did not call."""
    base, head = change.base, change.head
    if base.more_functions or len(head.functions) <= len(base.functions):
        return None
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


def _identity(function: Function) -> str:
    return symbols.stable_name(_COPY_SUFFIX.sub("", function.name))


def _was_moved(change: Change, new: list[Function]) -> bool:
    """A new helper that does new work leaves its callers as large as they were."""
    base, head = change.base, change.head
    moved = sum(function.work for function in new)
    left = base.work - (head.work - moved)
    if change.imposed:
        return left > 0 or bool(change.flags)
    return moved > 0 and left * 2 >= moved and arithmetic(head) <= arithmetic(base)


@symptom("waterfall-loop", "waterfall loops", follows=RUNTIME)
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
