"""Each diagnosis is one function from a survey to what it has to say, with its advice beside it.

To add a finding, give it a row in `model/findings.py`, write its function under `@diagnosis` in any module here, and
describe it in `docs/findings.md`.
"""

import importlib
import pkgutil
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from kernelbot.compare.survey import Survey
from kernelbot.model.findings import KINDS, Kind
from kernelbot.model.result import Severity


class Note(NamedTuple):
    """A `Finding` before the judge gives it its code and its severity."""

    message: str
    advice: str | None = None
    subject: str = ""
    pairs: tuple[int, ...] = ()
    file: str | None = None
    line: int | None = None
    log: tuple[str, ...] = ()
    lead: str = ""
    metric: str | None = None
    counted: tuple[int, ...] = ()
    # Where the evidence makes it graver or milder than its kind. The settings cannot raise a milder one.
    severity: Severity | None = None


Diagnosis = Callable[[Survey], Iterable[Note]]

_found: dict[str, list[Diagnosis]] = {code: [] for code in KINDS}


def diagnosis(code: str) -> Callable[[Diagnosis], Diagnosis]:
    def register(function: Diagnosis) -> Diagnosis:
        _found[code].append(function)
        return function

    return register


@cache
def in_order() -> list[tuple[Kind, Diagnosis]]:
    """Each sees what those before it found."""
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        importlib.import_module(module.name)
    kinds = sorted(KINDS.values(), key=lambda kind: (not kind.cause, not kind.wide))
    return [(kind, diagnose) for kind in kinds for diagnose in _found[kind.code]]
