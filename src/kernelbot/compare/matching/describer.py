"""Makes a pair of two kernels, with what their sources say."""

from collections import defaultdict

from kernelbot.compare.matching.edits import EditTracer
from kernelbot.compare.matching.evidence import Evidence
from kernelbot.model.launch import Collapse
from kernelbot.model.metrics import counters
from kernelbot.model.result import Pair, Status
from kernelbot.model.snapshot import Kernel, Snapshot
from kernelbot.model.source import RegionLoops


class Describer:
    def __init__(self, base: Snapshot, head: Snapshot, evidence: Evidence) -> None:
        self._evidence = evidence
        self._tracer = EditTracer(base, head)
        self._copies = _copies(base, evidence) | _copies(head, evidence)

    def matched(self, base: Kernel, head: Kernel) -> Pair:
        status: Status = "unchanged" if counters(base) == counters(head) else "changed"
        if head.line is None and not self._tracer.has_sources:
            return Pair(status, base, head)
        return self._with_sources(status, base, head, base)

    def added(self, head: Kernel, origin: Kernel | None = None) -> Pair:
        if origin:
            return self._with_sources("added", None, head, origin)
        region = self._evidence.head_region(head)
        return Pair(
            "added", None, head, directive=(region and region.directive) or None, copy=self._copies.get(id(head))
        )

    def removed(self, base: Kernel) -> Pair:
        return Pair("removed", base, None, copy=self._copies.get(id(base)))

    def _with_sources(self, status: Status, base: Kernel | None, head: Kernel, forebear: Kernel) -> Pair:
        old, new = self._evidence.base_region(forebear), self._evidence.head_region(head)
        was, directive = (region.directive if region else "" for region in (old, new))
        is_reworded = bool(was and directive) and "".join(was.lower().split()) != "".join(directive.lower().split())
        collapse = _collapse(old.nest, new.nest) if old and new else None
        is_shown = status != "unchanged" or is_reworded or forebear.execution_mode != head.execution_mode
        scratch_grew = (head.scratch or 0) > (forebear.scratch or 0)
        trace = self._tracer.trace(forebear, head)
        return Pair(
            status,
            base,
            head,
            edited=trace.edited,
            edited_itself=trace.itself,
            edited_through=trace.through,
            arrays=trace.arrays or (trace.kept_arrays if scratch_grew else ()),
            constructs=trace.constructs if is_shown else (),
            directive=directive if directive and is_shown else None,
            base_directive=was if is_reworded else None,
            copy=self._copies.get(id(head)),
            origin=None if base else forebear.symbol,
            collapse=collapse if base else None,
            edited_line=self._evidence.first_edited_line(old, new) if old and new and trace.itself else None,
        )


def _collapse(base: RegionLoops | None, head: RegionLoops | None) -> Collapse | None:
    """Only where a loop that was shared out is now serial. A reshaped nest may have as many iterations as before."""
    if base and head and len(head.shared) < len(base.shared) and set(base.shared) & set(head.serial) - {""}:
        return Collapse(len(base.shared), len(head.shared), head.is_do_concurrent)
    return None


def _copies(snapshot: Snapshot, evidence: Evidence) -> dict[int, str]:
    """Labels by `id`, for the kernels that share their procedure and line."""
    lines = defaultdict(list)
    regions = [(kernel, evidence.parse(kernel.symbol)) for kernel in snapshot.kernels if kernel.line is not None]
    shared = {symbol.line for _, symbol in regions if symbol.counter}
    for kernel, symbol in regions:
        if symbol.line in shared:
            lines[kernel.binary, kernel.target, symbol._replace(counter=0)].append((symbol.counter, kernel))
    labels = {}
    for copies in lines.values():
        ranks = {counter: rank for rank, counter in enumerate(sorted({counter for counter, _ in copies}), 1)}
        for counter, kernel in copies if len(ranks) > 1 else ():
            own = snapshot.graph.of(kernel.binary, kernel.symbol) if snapshot.graph else None
            values = f": {own.value}" if own and own.value else ""
            labels[id(kernel)] = f"copy {ranks[counter]} of {len(ranks)}{values}"
    return labels
