"""The figures of a kernel. The policy, the reports and the CSV all read this table."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from kernelbot.model.snapshot import Kernel


class Metric(NamedTuple):
    key: str  # The field of `Kernel`, and the key in JSON.
    title: str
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
        return None if before is None or after is None else self.worsening(before, after)


OCCUPANCY = Metric("occupancy", "Waves/SIMD", allowance=0, more_is_worse=False)
VGPR = Metric("vgpr", "VGPR (incl. AGPR)")
AGPR = Metric("agpr", "AGPR")
SGPR = Metric("sgpr", "SGPR")
# Identical source has been seen to differ by 32 B.
SCRATCH = Metric("scratch", "Scratch", "B", allowance=32)
VGPR_SPILLS = Metric("vgpr_spills", "Spills", allowance=8)
# These can land in VGPRs and use no memory.
SGPR_SPILLS = Metric("sgpr_spills", "SGPR spills")
LDS = Metric("lds", "LDS", "B")
DYNAMIC_STACK = Metric("dynamic_stack", "Dynamic stack", allowance=0)
CODE_SIZE = Metric("code_size", "Code", "B")

COUNTERS = (OCCUPANCY, VGPR, AGPR, SGPR, SCRATCH, VGPR_SPILLS, SGPR_SPILLS, LDS, DYNAMIC_STACK)
"""A kernel is unchanged when all of these are equal."""

METRICS = {metric.key: metric for metric in (*COUNTERS, CODE_SIZE)}

counters: Callable[[Kernel], tuple[int | None, ...]] = attrgetter(*(metric.key for metric in COUNTERS))
