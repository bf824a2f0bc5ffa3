"""Each diagnosis is one function from a survey to its findings, with its advice beside it.

To add one, give its code a row in `model/findings.py` and a section in docs/findings.md, and list it in `judge.py`.
"""

from collections.abc import Callable, Iterable

from kernelbot.compare.survey import Survey
from kernelbot.model.result import Finding

Diagnosis = Callable[[Survey], Iterable[Finding]]
