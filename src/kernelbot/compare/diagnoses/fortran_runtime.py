"""A statement on arrays that the compiler leaves to the Fortran runtime, which costs a kernel far more than a loop."""

import re
from collections.abc import Sequence

from kernelbot.compare.diagnoses.phrases import listed, located
from kernelbot.compare.diagnoses.symptoms import Change, Sign, symptom
from kernelbot.model import names
from kernelbot.model.code import Facts
from kernelbot.model.constructs import Construct
from kernelbot.model.text import code

# Input, output and `stop` are calls to the host. Where a link inlines an entry point, only its helpers have symbols.
_ENTRY = re.compile(r"_FortranA(?!io|Stop|Report|Abort|Exit)(\w+)|_ZNK?7Fortran7runtime\d+(Assign)")
_INTRINSIC = re.compile(r"(\w+) *\(")


@symptom("device-runtime-call", "calls to the Fortran runtime")
def device_runtime_call(change: Change) -> Sign | None:
    """A base with too many functions to list may have had the call."""
    before, after = _entries(change.base), _entries(change.head)
    new = {routine: symbol for routine, symbol in after.items() if routine not in before}
    if not new or (change.base.more_functions and before):
        return None
    routine = next((routine for routine in new if routine.startswith("Assign")), next(iter(new)))
    seen = f"now calls the Fortran runtime's {code(names.function(new[routine]))}"
    statements = _callers(routine, change.pair.constructs)
    if not statements:
        what = "an assignment to an array or a section" if routine.startswith("Assign") else "that intrinsic"
        return Sign(seen, f"Look for {what}, and write it as a loop.")
    first = statements[0]
    named = listed(located(one.text, one.file, one.line) for one in statements)
    if first.kind == "firstprivate":
        fix = "If the kernel only reads the array, map it instead. Else make it `private`, and fill it in a loop."
    else:
        fix = f"Write {'each' if statements[1:] else 'that statement'} as a loop over the elements."
    return Sign(f"{seen}, for {'one or more of ' * bool(statements[1:])}{named}", fix, file=first.file, line=first.line)


def _entries(facts: Facts) -> dict[str, str]:
    """The symbols, by the names of their routines, such as `Assign` or `SumReal8`."""
    found = filter(None, (_ENTRY.match(function.name) for function in reversed(facts.functions)))
    return {entry[1] or entry[2]: entry.string for entry in found}


def _callers(routine: str, constructs: Sequence[Construct]) -> list[Construct]:
    """The new statements that fit the routine. Failing those, any new one on arrays, or else the old ones that fit."""
    statements = [one for one in constructs if one.kind in ("array-copy", "array-expression", "firstprivate")]
    if routine.startswith("Assign"):
        fitting = [one for one in statements if one.kind != "array-expression"]
    else:
        fitting = [one for one in statements if routine.lower().startswith(_intrinsics(one))]
    new = [one for one in statements if one.fate == "added"]
    return [one for one in fitting if one in new] or new or fitting


def _intrinsics(statement: Construct) -> tuple[str, ...]:
    """Arrays look alike, but have short names or other ones."""
    return tuple(name.replace("_", "") for name in _INTRINSIC.findall(statement.text.lower()) if len(name) > 2)
