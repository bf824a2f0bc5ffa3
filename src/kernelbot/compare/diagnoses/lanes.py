"""Findings about how addresses move from lane to lane.

A gated build has no line tables, so the line that they give is that of the edit. `explain` has those of the accesses.
"""

import re
from collections.abc import Sequence

from kernelbot.compare.diagnoses.phrases import listed
from kernelbot.compare.diagnoses.symptoms import Change, Sign, symptom
from kernelbot.model.lanes import Access
from kernelbot.model.symbols import Language
from kernelbot.model.text import code, counted, place

_SCHEDULE = re.compile(r"(?<!_)schedule\s*\([^()]*(?:\([^()]*\)[^()]*)*\)", re.IGNORECASE)
_ONE_BY_ONE = re.compile(r".*,\s*1\s*\)")
_LARGEST_RECORD = 128  # Bytes. A longer constant stride is rather a row than a structure.
_CAUSES = ("execution-mode", "device-heap", "host-call", "code-vanished")


@symptom("strided-access", "strided accesses", follows=_CAUSES)
def strided_access(change: Change) -> Sign | None:
    pair = change.pair
    found = pair.code.lanes.strided if pair.code and pair.code.lanes else ()
    if not found or (pair.collapse and pair.collapse.is_grave):  # That has a finding of its own, and is the cause.
        return None
    schedule = _new_schedule(pair.base_directive, pair.directive)
    if schedule:
        fix = f"{code(schedule)} gives each thread a run of iterations. Write `schedule(static, 1)`, or no schedule."
    else:
        fix = stride_fix(found[0], change.language, pair.directive)
    count = counted(len(found), "strided access", "strided accesses")
    return _at_the_edit(change, f"now has {count} where it had contiguous ones: {stride_in_words(found)}", fix)


@symptom("bank-conflicts", "bank conflicts", follows=_CAUSES)
def bank_conflicts(change: Change) -> Sign | None:
    pair = change.pair
    found = pair.code.lanes.conflicting if pair.code and pair.code.lanes else ()
    if not found:
        return None
    return _at_the_edit(
        change, f"now has LDS bank conflicts: {conflict_in_words(found)}", conflict_fix(change.language)
    )


def stride_in_words(found: Sequence[Access]) -> str:
    distances = dict.fromkeys(one.distance for one in sorted(found, key=lambda one: not (one.stride or one.subscript)))
    return f"neighbouring lanes {_verbs(found)} {' or '.join(list(distances)[:2])} apart"


def conflict_in_words(found: Sequence[Access]) -> str:
    worst = max(found, key=lambda one: one.ways or 0)
    cost = f"which makes the banks take at least {worst.ways} times as long"
    return f"neighbouring lanes {_verbs(found)} {worst.distance} apart, {cost}"


def stride_fix(access: Access, language: Language, directive: str | None = None) -> str:
    is_record = access.stride is not None and access.stride <= _LARGEST_RECORD
    if language == "fortran" and "concurrent" in (directive or "").lower():
        return "Reorder the ranges of the `do concurrent`, so that the lanes get the one over the first subscript."
    if language == "fortran":
        other = ", or make each component an array of its own" if is_record else ""
        return f"Make the loop over the first subscript the innermost of the parallel ones{other}."
    other = ", or give each field an array of its own" if is_record else ""
    if language == "openmp":
        return f"Make the loop over the last subscript the innermost of the parallel ones{other}."
    return f"Let `threadIdx.x` run over the last subscript, one element at a time{other}, or go through a tile in LDS."


def conflict_fix(language: Language) -> str:
    if language == "fortran":
        return "Pad the first dimension of the team's array by one element, or run the lanes over that dimension."
    return "Pad each row of the shared array by one element, as in `tile[N][N + 1]`, or run the lanes along a row."


def _verbs(found: Sequence[Access]) -> str:
    return listed(sorted("write" if one.stores else "read" for one in found))


def _new_schedule(before: str | None, after: str | None) -> str | None:
    """The base's directive is known only where it differs."""
    old, new = (_SCHEDULE.search(directive or "") for directive in (before, after))
    return new[0] if before and new and not (old and old[0] == new[0]) and not _ONE_BY_ONE.fullmatch(new[0]) else None


def _at_the_edit(change: Change, seen: str, fix: str) -> Sign:
    file, line = change.kernel.file, change.pair.edited_line
    if file and line and line != change.kernel.line:
        return Sign(f"{seen}. The edit is at {place(file, line)}", fix, file=file, line=line)
    return Sign(seen, fix)
