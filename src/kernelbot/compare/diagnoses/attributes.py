"""Whether an attribute that the change added, dropped or gave another value is why a kernel's allocation moved."""

from typing import NamedTuple

from kernelbot.compare.diagnoses.phrases import listed, located
from kernelbot.model.constructs import Construct
from kernelbot.model.metrics import OCCUPANCY, SCRATCH, VGPR, VGPR_SPILLS
from kernelbot.model.occupancy import vgpr_limit
from kernelbot.model.result import Pair
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import code

_ADDRESSABLE_VGPRS = 256
_WIDEST_GRANULE = 24


class Blame(NamedTuple):
    seen: str  # A sentence without its full stop.
    fix: str


def blame(pair: Pair) -> Blame | None:
    """An attribute is blamed only where the figures or the machine code show its effect."""
    base, head = pair.base, pair.kernel
    assert base
    limits, inlining = (
        [one for one in pair.constructs if one.kind == kind and one.fate != "kept"]
        for kind in ("register-limit", "inlining")
    )
    if _is_squeezed(pair, base, head):
        figures = f"{head.vgpr} VGPRs, where it had {base.vgpr}"
        if limits:
            return Blame(f"{_changes(limits)}, which holds it to {figures}", _undo(limits))
        if pair.edited is None and _spills_below_its_bound(base, head):
            return Blame(
                f"It is held to {figures}, though its workgroups would allow more",
                "Look for `amdgpu_waves_per_eu`, `amdgpu_num_vgpr`, or a second argument of `__launch_bounds__`.",
            )
    if pair.code is None:
        return None
    before, after = pair.code.base, pair.code.head
    if inlining and before.function_count != after.function_count:
        return Blame(f"{_changes(inlining)}, and so what is inlined", _undo(inlining))
    if (
        limits
        and OCCUPANCY.key in pair.breaches
        and base.lds == head.lds
        and 8 * abs(after.work - before.work) <= before.work
    ):
        return Blame(f"Its arithmetic is much as it was, but {_changes(limits, 'the')}", _undo(limits))
    return None


def _is_squeezed(pair: Pair, base: Kernel, head: Kernel) -> bool:
    """It spills more from fewer registers. More work alone would first take all that it may."""
    spills = (VGPR_SPILLS.harm(base, head) or 0) > 0 and not {SCRATCH.key, VGPR_SPILLS.key}.isdisjoint(pair.breaches)
    return spills and VGPR.gain(base, head) > 0


def _spills_below_its_bound(base: Kernel, head: Kernel) -> bool:
    """More LDS lowers no limit, and another bound has a finding of its own."""
    allowed = min(vgpr_limit(head) or 0, _ADDRESSABLE_VGPRS)
    return base.max_workgroup == head.max_workgroup and (head.vgpr or 0) + _WIDEST_GRANULE <= allowed


def _changes(attributes: list[Construct], article: str = "The") -> str:
    """`The change adds X (a.hip:3) in place of Y`."""
    added, revalued, dropped = (_having(attributes, fate) for fate in ("added", "revalued", "dropped"))
    instead = f" in place of {listed(code(one.text) for one in dropped)}" if dropped else ""
    clauses = [f"adds {listed(map(_named, added))}{instead}"] if added else []
    clauses += [f"drops {listed(_named(one, is_placed=False) for one in dropped)}"] if dropped and not added else []
    clauses += [f"edits a value of {listed(map(_named, revalued))}"] if revalued else []
    return f"{article} change {' and '.join(clauses)}"


def _undo(attributes: list[Construct]) -> str:
    if dropped := _having(attributes, "dropped"):
        return f"Write {listed(code(one.text) for one in dropped)} again."
    if added := _having(attributes, "added"):
        return f"Drop {listed(code(one.text) for one in added)}{', or relax it' * (added[0].kind == 'register-limit')}."
    return "Give the attribute the value that it had."


def _having(attributes: list[Construct], fate: str) -> list[Construct]:
    return [one for one in attributes if one.fate == fate]


def _named(attribute: Construct, is_placed: bool = True) -> str:
    name = located(attribute.text, attribute.file, attribute.line) if is_placed else code(attribute.text)
    return f"{code(attribute.attribute)} through {name}" if attribute.attribute else name
