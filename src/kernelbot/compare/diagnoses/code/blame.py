"""What in a change brought a symptom about, as far as the evidence goes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from kernelbot.compare.diagnoses.code.change import Change, Sign
from kernelbot.compare.diagnoses.phrases import edit_at, flags_changed, listed, sentences
from kernelbot.model.regions import Edit
from kernelbot.model.result import FlagChange
from kernelbot.model.wording import code


class Hit(NamedTuple):
    position: int
    change: Change
    sign: Sign


class Culprit(NamedTuple):
    """At most one of these is set. With none, the cause is not known."""

    flags: tuple[FlagChange, ...] = ()
    edit: Edit | None = None
    own_lines: tuple[str | None, int | None] | None = None


def by_culprit(hits: Sequence[Hit], flag_changes: tuple[FlagChange, ...]) -> dict[Culprit, list[Hit]]:
    """In the order of the hits. Of the edits that reach a kernel, the one that reaches most of the others is taken."""
    reach = Counter(edit for hit in hits for edit in hit.change.pair.edited_through)
    grouped = defaultdict(list)
    for hit in hits:
        pair = hit.change.pair
        if hit.change.flags or pair.edited is False:
            culprit = Culprit(flags=hit.change.flags or flag_changes)
        elif pair.edited_through and not pair.edited_itself:
            culprit = Culprit(edit=max(pair.edited_through, key=reach.__getitem__))
        else:
            culprit = Culprit(own_lines=(pair.kernel.file, pair.kernel.line) if pair.edited else None)
        grouped[culprit].append(hit)
    return grouped


def cause(culprit: Culprit, hits: Sequence[Hit]) -> str:
    its, it = ("Their", "them") if len({hit.change.kernel.symbol for hit in hits}) > 1 else ("Its", "it")
    if culprit.edit:
        edits = dict.fromkeys([culprit.edit, *hits[0].change.pair.edited_through])
        return f"The change reaches {it} through {listed(map(edit_at, edits), most=2)}."
    unedited = all(hit.change.pair.edited is False for hit in hits)
    return sentences(f"{its} source is unchanged." if unedited else None, flags_changed(culprit.flags))


def fix(culprit: Culprit, first: Hit) -> str:
    if not culprit.flags:
        return first.sign.fix
    dropped, added = (listed(code(one.flag) for one in culprit.flags if one.dropped is way) for way in (True, False))
    undo = f"pass {dropped} again" if dropped else f"drop {added}"
    if dropped and added:
        undo = f"pass {dropped} in place of {added}"
    if first.change.flags:
        return f"Unless that was meant, {undo}."
    return f"To see whether the flags are the cause, {undo}. {first.sign.fix}"
