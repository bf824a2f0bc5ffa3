"""Findings about floating-point arithmetic."""

from kernelbot.compare.diagnoses.code.body import LIBRARIES, arithmetic
from kernelbot.compare.diagnoses.code.change import Change, Sign
from kernelbot.compare.diagnoses.code.symptoms import symptom
from kernelbot.model.wording import counted

_PRECISE_COST = 4  # The fewest operations by which a precise sequence is longer than the fast one.


@symptom(
    "double-precision",
    "double precision",
    dropped=r"-(?:f|cl-)single-precision-constant",
    added=r"-fdefault-real-8|-freal-4-real-8|-r8",
    follows=(*LIBRARIES, "matrix-lost"),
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
    follows=(*LIBRARIES, "double-precision"),
)
def precise_math(change: Change) -> Sign | None:
    """Logarithms and the like hold approximate reciprocals too, so an edit must have left the rest as it was."""
    base, head = change.base, change.head
    lost, gained = base.fast_math - head.fast_math, head.precise_math - base.precise_math
    if lost <= 0 or gained <= 0:
        return None
    same_work = (head.special, head.loaded_bytes) == (base.special, base.loaded_bytes)
    longer = arithmetic(head) - arithmetic(base) >= _PRECISE_COST * gained
    # One approximate reciprocal serves all the divisions by one value, so more may come than went.
    if not (change.imposed or change.flags or (same_work and longer and lost <= gained)):
        return None
    return Sign(
        f"now has {counted(gained, 'more precise division or square root', 'more precise divisions or square roots')}"
        f" in place of {counted(lost, 'fast one')}, and {arithmetic(base):,} → {arithmetic(head):,} operations",
        change.in_language(
            fortran="If the last bits do not matter here, compile it with `-ffast-math` or `-fapprox-func`.",
            openmp="If the last bits do not matter here, compile it with `-ffast-math` or `-fapprox-func`.",
            hip="If the last bits do not matter here, use `-ffast-math`, or `__fdividef` and `__frsqrt_rn`.",
        ),
    )
