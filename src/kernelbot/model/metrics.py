"""The figures of a kernel. The policy, the reports and the CSV all read this table."""

from collections.abc import Callable
from math import ceil
from operator import attrgetter
from typing import NamedTuple

from kernelbot.model.snapshot import Kernel


class Metric(NamedTuple):
    key: str  # The field of `Kernel`, and the key in JSON.
    title: str  # Of a column.
    noun: str = ""  # In a sentence.
    unit: str = ""
    allowance: int | None = None  # How far it may worsen under the default policy. None is any distance.
    more_is_worse: bool = True

    def of(self, kernel: Kernel) -> int | None:
        value: int | None = getattr(kernel, self.key)
        return value

    def worsening(self, before: int, after: int) -> int:
        """Positive when the value got worse, negative when it got better."""
        return after - before if self.more_is_worse else before - after

    def harm(self, base: Kernel, head: Kernel) -> int | None:
        """The worsening from one kernel to the other, or None unless both values are known."""
        before, after = self.of(base), self.of(head)
        if before is None or after is None:
            return None
        if self is OCCUPANCY and base.wave_size and head.wave_size:
            # The waves of head's size that would hold the base's work-items.
            before = ceil(before * base.wave_size / head.wave_size)
        return self.worsening(before, after)

    def gain(self, base: Kernel, head: Kernel) -> int:
        """How much better the value is known to have become. Beside a dynamic stack, scratch is a lower bound."""
        return 0 if self is SCRATCH and head.dynamic_stack else max(-(self.harm(base, head) or 0), 0)

    def moved(self, base: Kernel, head: Kernel) -> bool:
        """A value that one side lacks has not moved."""
        return len({self.of(base), self.of(head)} - {None}) > 1


OCCUPANCY = Metric("occupancy", "Waves/SIMD", "waves", allowance=0, more_is_worse=False)
VGPR = Metric("vgpr", "VGPR (incl. AGPR)", "VGPRs")
AGPR = Metric("agpr", "AGPR", "AGPRs")
SGPR = Metric("sgpr", "SGPR", "SGPRs")
# Identical source has been seen to differ by 32 B.
SCRATCH = Metric("scratch", "Scratch", "scratch", "B", allowance=32)
VGPR_SPILLS = Metric("vgpr_spills", "Spills", "VGPR spills", allowance=8)
# These can land in VGPRs and use no memory.
SGPR_SPILLS = Metric("sgpr_spills", "SGPR spills", "SGPR spills")
LDS = Metric("lds", "LDS", "LDS", "B")
DYNAMIC_STACK = Metric("dynamic_stack", "Dynamic stack", "dynamic stack", allowance=0)
CODE_SIZE = Metric("code_size", "Code", "code size", "B")

COUNTERS = (OCCUPANCY, VGPR, AGPR, SGPR, SCRATCH, VGPR_SPILLS, SGPR_SPILLS, LDS, DYNAMIC_STACK)
"""What a kernel needs of the hardware."""

METRICS = {metric.key: metric for metric in (*COUNTERS, CODE_SIZE)}

counters: Callable[[Kernel], tuple[int | None, ...]] = attrgetter(*(metric.key for metric in COUNTERS))


def counters_moved(base: Kernel | None, head: Kernel | None) -> bool:
    if base is None or head is None or counters(base) == counters(head):
        return False
    return any(old != new and None not in (old, new) for old, new in zip(counters(base), counters(head), strict=True))
