"""What one pass of a loop costs. Each class of cost is a row, which both the estimate and the finding read."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct


class CostClass(NamedTuple):
    key: str  # In the counts of a loop.
    noun: str  # Plural.
    slots: int  # Roughly what one costs, where a plain vector instruction costs 1. For a cheap form, what it saves.
    fix: str
    fix_in_fortran: str | None = None
    least: int = 2  # A smaller difference is chance.
    gives_way_to: str | None = None  # A cheap form is one that can be lost, and then this count rises.


# A cause comes before the classes that it brings along.
COST_CLASSES = (
    SPILLS := CostClass(
        "spills",
        "spills and reloads",
        8,
        "The loop needs more registers than the kernel may have. Keep fewer values live across it, or unroll it less.",
    ),
    CostClass(
        "atomics",
        "atomics",
        20,
        "Add up in a private variable, and use one atomic after the loop. In OpenMP, a `reduction` does that.",
        "Use a `reduction` clause, which needs no atomic in the loop.",
        least=1,
    ),
    CostClass(
        "fences", "cache flushes", 20, "Fence once, outside the loop, and give its atomics relaxed order.", least=1
    ),
    DIVISIONS := CostClass(
        "divisions",
        "integer divisions",
        20,
        "A `/` or `%` by a value that is known only at run time is a long sequence, above all in `long` or `size_t`. "
        "Make the divisor a constant, or divide once and carry the result along.",
        "A `/` or `mod` by a value that is known only at run time is a long sequence, above all in `integer(8)`. "
        "Make the divisor a `parameter`, or divide once and carry the result along.",
        least=1,
    ),
    DIVISIONS._replace(key="long_divisions", noun="64-bit integer divisions", slots=60),
    CostClass(
        "multiplications",
        "integer multiplications",
        4,
        "Those of 32 bits are slow. Multiply in floating point, use `__mul24`, or move them out of the loop.",
        "Those of 32 bits are slow. Multiply in floating point, or move them out of the loop.",
    ),
    CostClass(
        "shuffles",
        "shuffles through LDS (`ds_bpermute`)",
        5,
        "Each has the latency of LDS. Where the lane is a fixed distance away, DPP moves the value for free.",
    ),
    CostClass(
        "scalar_loads",
        "scalar loads",
        10,
        "A scalar load serves the whole wave. It needs an address that all lanes share, and data that no store can "
        "reach: mark the pointers `__restrict__`.",
        "A scalar load serves the whole wave. It needs an address that all lanes share, and data that no store can "
        "reach: use plain arrays in place of pointers, or read the value before the region.",
        least=1,
        gives_way_to="loads",
    ),
    CostClass(
        "packed_forms",
        "packed operations",
        1,
        "A packed instruction does two operations. Compute on a vector type, such as `float2` or `half2`.",
        "A packed instruction does two operations. It needs the same one on two neighbouring elements.",
        gives_way_to="arithmetic",
    ),
    CostClass(
        "fused_forms",
        "fused multiply-adds",
        1,
        "Fusing needs `-ffp-contract=fast`, and a product whose only use is the sum. A call of `fma` always fuses.",
        "Fusing needs `-ffp-contract=fast`, and a product without parentheses around it.",
        gives_way_to="arithmetic",
    ),
    CostClass(
        "waits",
        "waits for memory",
        20,
        "Fewer loads are in flight at once. Load first and compute afterwards, with no store or condition between "
        "the loads, or ask for `#pragma unroll`.",
        "Fewer loads are in flight at once. Load first and compute afterwards, with no store or condition between "
        "the loads, or ask for `!dir$ unroll`.",
        least=1,
    ),
    CostClass(
        "addressing",
        "instructions that form addresses",
        1,
        "Look for an index that became unsigned or 64 bits wide, so that constant offsets no longer fold.",
        "Look for an array that is no longer known to be `contiguous`.",
        least=8,
    ),
)


class LoopChange(Struct, frozen=True, omit_defaults=True, gc=False):
    """A loop that costs more than its partner in the base. A kernel's body counts as its outermost loop."""

    # The counts for the same traffic to memory, without those of inner loops.
    base: dict[str, int]
    head: dict[str, int]
    percent: int  # What it adds to a rough estimate for the whole kernel.
    is_body: bool = False
    # How many passes move that much data. They differ where one side is unrolled further.
    base_passes: int = 1
    head_passes: int = 1


def cost(counts: Mapping[str, int]) -> float:
    """An estimate that only serves to compare two sides. Scalar instructions run beside other waves' vector ones."""
    dear = sum((row.slots - 1) * counts.get(row.key, 0) for row in COST_CLASSES if not row.gives_way_to)
    return counts.get("instructions", 0) - counts.get("scalar", 0) / 2 + dear
