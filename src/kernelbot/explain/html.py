"""An explanation as one page, with the live registers drawn along the source."""

from typing import NamedTuple

from kernelbot.explain import listing
from kernelbot.explain.listing import Shown
from kernelbot.explain.outline import Outline, others, outline
from kernelbot.model.explanation import Explained, Explanation
from kernelbot.model.metrics import VGPR
from kernelbot.model.occupancy import savings
from kernelbot.model.text import plain
from kernelbot.report.html import page

_SOURCE_LINES = 5000
_OTHERS = 200


class _Drawn(NamedTuple):
    kernel: Explained
    report: Outline
    source: dict[str, list[Shown]]
    scale: int  # The VGPRs of a full bar.
    goal: int | None  # The VGPRs with which another wave fits.
    has_base: bool  # The base has lines too.


def html(explanation: Explanation) -> str:
    return page(
        "explain.html",
        title=plain(explanation.kernels[0].name, 100),
        styles=["explain.css"],
        kernels=list(map(_drawn, explanation.kernels)),
        others=others(explanation.others, _OTHERS),
        notes=explanation.notes,
        listing=listing,
    )


def _drawn(kernel: Explained) -> _Drawn:
    head = kernel.head.kernel
    too_many = savings(head, head.occupancy + 1).get(VGPR) if head.occupancy else None
    goal = head.vgpr - too_many if head.vgpr and too_many else None
    return _Drawn(
        kernel,
        outline(kernel),
        listing.source(kernel, _SOURCE_LINES),
        max(listing.fullest(kernel), goal or 0),
        goal,
        any(row.base_vgpr is not None for row in kernel.source),
    )
