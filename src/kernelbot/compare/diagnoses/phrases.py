"""The wording that findings share."""

from collections.abc import Iterable, Sequence

from kernelbot.model import names
from kernelbot.model.metrics import DYNAMIC_STACK, METRICS, Metric
from kernelbot.model.snapshot import Image, Kernel
from kernelbot.model.wording import code, counted

NOUNS = {
    "occupancy": "waves",
    "vgpr": "VGPRs",
    "agpr": "AGPRs",
    "sgpr": "SGPRs",
    "scratch": "scratch",
    "vgpr_spills": "VGPR spills",
    "sgpr_spills": "SGPR spills",
    "lds": "LDS",
    "dynamic_stack": "dynamic stack",
    "code_size": "code size",
}
_MOST_LISTED = 3


def listed(items: Iterable[str], most: int = _MOST_LISTED) -> str:
    """`a`, `a and b`, or `a, b, c and 4 more`."""
    distinct = list(dict.fromkeys(items))
    shown = [*distinct[:most], f"{len(distinct) - most:,} more"] if len(distinct) > most else distinct
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def kernel_name(symbol: str) -> str:
    return code(names.short_names([symbol])[symbol])


def kernel_names(symbols: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(symbols))
    shown = listed(map(code, names.short_names(distinct[:_MOST_LISTED]).values()))
    more = len(distinct) - _MOST_LISTED
    return f"{shown.replace('` and `', '`, `')} and {more:,} more" if more > 0 else shown


def image_names(images: Sequence[Image]) -> str:
    return f"{listed(code(image.binary) for image in images)}, {listed(image.target for image in images)}"


def amount(metric: Metric, number: int) -> str:
    """`8 VGPRs` or `512 B of LDS`."""
    if metric is DYNAMIC_STACK:
        return "a dynamic stack"
    noun = NOUNS[metric.key]
    return f"{number:,} B of {noun}" if metric.unit else counted(number, noun.removesuffix("s"))


def move(key: str, base: Kernel, head: Kernel) -> str:
    """`scratch 28 → 140 B`."""
    metric = METRICS[key]
    if metric is DYNAMIC_STACK:
        return "a dynamic stack appeared" if head.dynamic_stack else "the dynamic stack went"
    return f"{NOUNS[key]} {metric.of(base):,} → {metric.of(head):,} {metric.unit}".rstrip()
