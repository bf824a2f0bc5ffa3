"""Turns the signs in single kernels into findings: one for each cause, however many kernels and targets it has."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.code import blame
from kernelbot.compare.diagnoses.code.blame import Culprit, Hit
from kernelbot.compare.diagnoses.code.change import Change, Sign
from kernelbot.compare.diagnoses.phrases import kernel_at, kernel_names, listed, sentences
from kernelbot.compare.survey import Survey
from kernelbot.model.findings import KINDS
from kernelbot.model.result import FlagChange
from kernelbot.model.snapshot import Image
from kernelbot.model.wording import counted

Detector = Callable[[Change], Sign | None]

_MOST_CAUSES = 3  # For one symptom. The last finding takes the rest.
_MOST_FOR_A_COMPILER = 3  # Warnings. Its further symptoms are advice.


class _Symptom(NamedTuple):
    code: str
    detect: Detector
    noun: str
    dropped: str
    added: str
    follows: tuple[str, ...]

    def flags_among(self, changes: Sequence[FlagChange]) -> tuple[FlagChange, ...]:
        """A flag that gave way to one of its like, as `-O2` to `-O3`, explains nothing."""
        replaced = any(re.fullmatch(self.dropped, change.flag) for change in changes if not change.dropped)
        return tuple(
            change
            for change in changes
            if re.fullmatch(self.dropped if change.dropped else self.added, change.flag)
            and not (change.dropped and replaced)
        )


_SYMPTOMS: dict[str, _Symptom] = {}


def symptom(
    code: str, noun: str, *, dropped: str = "", added: str = "", follows: tuple[str, ...] = ()
) -> Callable[[Detector], Detector]:
    """`dropped` and `added` match the flags that are known to give it.

    It `follows` from the findings that bring such code with them, and is not reported for a kernel that has one.
    Among them, "runtime" stands for more of the OpenMP runtime.
    """

    def register(detect: Detector) -> Detector:
        causes = () if code == "unoptimized" else ("unoptimized", *follows)
        _SYMPTOMS[code] = _Symptom(code, detect, noun, dropped, added, causes)
        diagnosis(code)(partial(_notes, _SYMPTOMS[code]))
        return detect

    return register


def _notes(symptom: _Symptom, survey: Survey) -> Iterator[Note]:
    hits = _hits(symptom, survey)
    sharing = cache(partial(_sharing, survey=survey))
    for meant in (False, True):
        groups = blame.by_culprit([hit for hit in hits if hit.sign.meant is meant], survey.comparison.flag_changes)
        told = [(culprit, its) for culprit, its in groups.items() if not _is_told(symptom, sharing(culprit))]
        if len(told) > _MOST_CAUSES:
            told[_MOST_CAUSES - 1 :] = [(Culprit(), [hit for _, its in told[_MOST_CAUSES - 1 :] for hit in its])]
        for culprit, its_hits in told:
            note = _note(symptom, culprit, its_hits, _other_symptoms(symptom, sharing(culprit)))
            yield note._replace(severity="advice") if meant or _is_one_too_many(symptom, survey) else note


def _hits(symptom: _Symptom, survey: Survey) -> list[Hit]:
    """The kernels that show it, the hottest and the largest first."""
    hits = []
    added = cache(partial(_added_size, survey))
    flags = symptom.flags_among(survey.comparison.flag_changes)
    for at in survey.recoded:
        pair = survey.pairs[at]
        assert pair.base
        assert pair.head
        # Most of a large library is past the budget, and then only these traits can show anything.
        if not (pair.code or pair.head.calls_host or pair.head.uses_heap or pair.head.is_stub):
            continue
        change = Change(pair, pair.base, flags, 0 if pair.edited is False else added(pair.kernel.image))
        # Next to no code, or code that was not optimized, all code looks strange.
        if change.base.unoptimized_size * 4 > change.base.code_size or pair.base.is_stub:
            continue
        if not (sign := symptom.detect(change)):
            continue
        if not survey.ignores(at) and not _is_explained(symptom, change, survey):
            hits.append(Hit(at, change, sign))
    return sorted(hits, key=lambda hit: (-(hit.change.pair.share or 0), -hit.change.base.code_size))


def _added_size(survey: Survey, image: Image) -> int:
    return sum(survey.pairs[at].kernel.code_size or 0 for at in survey.images[image].added)


def _fails(symptom: _Symptom, survey: Survey) -> bool:
    """Then nothing stands in for it."""
    return survey.policy.severity.get(symptom.code) == "fail"


def _is_explained(symptom: _Symptom, change: Change, survey: Survey) -> bool:
    def shows(code: str) -> bool:
        if code == "execution-mode":
            modes = {change.was.execution_mode, change.kernel.execution_mode}
            return len(modes - {None}) > 1
        if code == "runtime":
            return change.gained_runtime
        if code not in _SYMPTOMS:
            return change.pair.explained_by == code
        return survey.policy.severity.get(code) != "off" and bool(_SYMPTOMS[code].detect(change))

    return not _fails(symptom, survey) and any(map(shows, symptom.follows))


def _sharing(culprit: Culprit, survey: Survey) -> dict[str, list[Hit]]:
    """The symptoms that one change of flags warns of, in the order of their kinds."""
    found = {}
    for code in filter(_SYMPTOMS.__contains__, KINDS) if culprit.flags else ():
        if survey.policy.severity.get(code, KINDS[code].severity) == "warn":
            hits = [hit for hit in _hits(_SYMPTOMS[code], survey) if not hit.sign.meant]
            if its_hits := blame.by_culprit(hits, survey.comparison.flag_changes).get(culprit):
                found[code] = its_hits
    # The symptom that the flags are known for goes first.
    return dict(sorted(found.items(), key=lambda item: not item[1][0].change.flags))


def _is_told(symptom: _Symptom, sharing: dict[str, list[Hit]]) -> bool:
    return symptom.code in list(sharing)[1:]


def _other_symptoms(symptom: _Symptom, sharing: dict[str, list[Hit]]) -> dict[str, list[Hit]]:
    return {code: hits for code, hits in sharing.items() if code != symptom.code} if symptom.code in sharing else {}


def _is_one_too_many(symptom: _Symptom, survey: Survey) -> bool:
    """A new compiler is one cause, whatever it does to a library."""
    compilers = [({*base.compilers}, {*head.compilers}) for base, head in survey.binaries if base]
    if _fails(symptom, survey) or not any(old - new and new - old for old, new in compilers):
        return False
    return sum(one.code in _SYMPTOMS and one.severity == "warn" for one in survey.findings) >= _MOST_FOR_A_COMPILER


def _note(symptom: _Symptom, culprit: Culprit, hits: Sequence[Hit], others: dict[str, list[Hit]]) -> Note:
    first, kernel = hits[0], hits[0].change.kernel
    targets = dict.fromkeys(hit.change.kernel.target for hit in hits if hit.change.kernel.symbol == kernel.symbol)
    more = dict.fromkeys(hit.change.kernel.symbol for hit in hits if hit.change.kernel.symbol != kernel.symbol)
    parts = [f"On {kernel.target}, {kernel_at(first.change.pair)} {first.sign.seen}."]
    if len(targets) > 1:
        parts.append(f"The same shows on {listed(list(targets)[1:])}.")
    if more:
        parts.append(f"{counted(len(more), 'more kernel shows', 'more kernels show')} it: {kernel_names(more)}.")
    parts.append(blame.cause(culprit, hits))
    if others:
        effects = (
            f"{_SYMPTOMS[code].noun} in {kernel_names(hit.change.kernel.symbol for hit in its_hits)}"
            for code, its_hits in others.items()
        )
        parts.append(f"With that also came {listed(effects)}.")
    every = [*hits, *(hit for its_hits in others.values() for hit in its_hits)]
    where = culprit.edit or kernel
    return Note(
        sentences(*parts),
        blame.fix(culprit, first),
        subject=symptom.noun,
        pairs=tuple(dict.fromkeys(hit.position for hit in every)),
        file=where.file,
        line=where.line,
    )
