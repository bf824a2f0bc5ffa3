"""Turns the signs in single kernels into findings: one for each cause, however many kernels and targets it has.

It also says in which kernels no sign could be looked for.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.phrases import (
    are_one_family,
    edit_at,
    flags_changed,
    kernel_at,
    kernel_names,
    listed,
    sentences,
)
from kernelbot.compare.survey import Survey
from kernelbot.model import symbols
from kernelbot.model.code import Facts, Obstacle, Reading, Unread
from kernelbot.model.findings import KINDS
from kernelbot.model.result import FlagChange, Pair, count_kernels
from kernelbot.model.snapshot import Image, Kernel, code_differs
from kernelbot.model.source import Edit
from kernelbot.model.text import code, counted

ANY_FINDING = "any finding"

_UNREAD = Facts()
_MOST_CAUSES = 3  # For one symptom. The last finding takes the rest.
_MOST_FOR_A_COMPILER = 3  # Warnings. Its further symptoms are advice.

# For each obstacle to reading, the reason and the advice.
_WORDS: dict[Obstacle, tuple[str, str]] = {
    "no-disassembler": (
        "no `llvm-objdump` was found",
        "Put the toolchain's `llvm-objdump` on `PATH`, or set `ROCM_PATH`.",
    ),
    "disassembler-failed": ("{program} {detail}", "Check that {program} runs, or put another first on `PATH`."),
    "unknown-target": (
        "{program} or kernelbot does not know {targets}",
        "Use the `llvm-objdump` of the compiler that built it, and the latest kernelbot.",
    ),
    "saved-scan": ("a saved scan holds no code", "Compare the binaries themselves."),
    "objects-lost": (
        "the code objects of one side are no longer at hand",
        "To have them read, build both sides again with an empty cache.",
    ),
    "budget": (
        "reading stopped after {read}, at the budget for one comparison",
        "Hot, edited and much-changed kernels were read first. To read more, compare fewer binaries at a time.",
    ),
}


class Change(NamedTuple):
    """One kernel's change, as a symptom sees it."""

    pair: Pair
    was: Kernel
    flags: tuple[FlagChange, ...]  # The changes to the build that are known to give the symptom.
    added_size: int  # The code of the kernels that its image gained, and that may have been split from it.

    @property
    def base(self) -> Facts:
        """All zeros where the code was not read."""
        return self.pair.code.base if self.pair.code else _UNREAD

    @property
    def head(self) -> Facts:
        return self.pair.code.head if self.pair.code else _UNREAD

    @property
    def kernel(self) -> Kernel:
        return self.pair.kernel

    @property
    def imposed(self) -> bool:
        """It came from outside the kernel's source, so it is not work that the author added."""
        return self.pair.edited is False or (self.pair.edited is None and bool(self.flags))

    @property
    def is_rewritten(self) -> bool:
        """The change edits its statements, or those of a function that it calls."""
        return bool(self.pair.edited_itself) or any(edit.kind == "function" for edit in self.pair.edited_through)

    @property
    def gained_runtime(self) -> bool:
        """The OpenMP runtime keeps its state in LDS. Its general paths come with that."""
        more_lds = (self.kernel.lds or 0) > (self.was.lds or 0) or self.head.lds_accesses > self.base.lds_accesses
        return more_lds and self.language != "hip"

    @property
    def language(self) -> symbols.Language:
        return symbols.language(self.kernel.symbol, self.kernel.file)

    def in_language(self, *, fortran: str, hip: str, openmp: str | None = None) -> str:
        """OpenMP in C and C++ takes HIP's words, unless it has its own."""
        return {"fortran": fortran, "hip": hip, "openmp": openmp or hip}[self.language]


class Sign(NamedTuple):
    seen: str  # Continues a sentence that starts with the kernel's name.
    fix: str
    meant: bool = False  # It looks like work that the author added, so it is only advice.
    file: str | None = None  # Where it shows, if that is known better than the kernel's own place.
    line: int | None = None


Detector = Callable[[Change], Sign | None]


class _Hit(NamedTuple):
    position: int
    change: Change
    sign: Sign


class _Culprit(NamedTuple):
    """At most one of these is set. With none, the cause is not known."""

    flags: tuple[FlagChange, ...] = ()
    edit: Edit | None = None
    own_lines: tuple[str | None, int | None] | None = None


class _Symptom(NamedTuple):
    code: str
    detect: Detector
    noun: str
    dropped: str
    added: str
    follows: tuple[str, ...]
    any_flag: bool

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
    code: str, noun: str, *, dropped: str = "", added: str = "", follows: tuple[str, ...] = (), any_flag: bool = False
) -> Callable[[Detector], Detector]:
    """`dropped` and `added` match the flags that are known to give it. With `any_flag`, all that changed are named.

    It `follows` from the findings that bring such code with them, and is not reported for a kernel that has one.
    Among them, "runtime" stands for more of the OpenMP runtime, and `ANY_FINDING` for a breach or an earlier finding.
    """

    def register(detect: Detector) -> Detector:
        causes = () if code == "unoptimized" else ("unoptimized", *follows)
        _SYMPTOMS[code] = _Symptom(code, detect, noun, dropped, added, causes, any_flag)
        diagnosis(code)(partial(_notes, _SYMPTOMS[code]))
        return detect

    return register


@diagnosis("code-not-read")
def code_not_read(survey: Survey) -> Iterator[Note]:
    """The counters still gate, but a finding that must fail cannot pass for not having been looked for."""
    reading = survey.comparison.reading
    unread = [(one, positions) for one in reading.unread if (positions := _heeded(survey, one))] if reading else []
    if not reading or not unread:
        return
    positions = [at for _, its_positions in unread for at in its_positions]
    reasons, fixes = zip(*(_words(survey, reading, *each) for each in unread), strict=True)
    pairs = [survey.judged[at] for at in positions]
    message = f"The machine code of {counted(count_kernels(pairs), 'changed kernel')} was not read: {listed(reasons)}."
    missed = {pair.kernel.symbol for pair in pairs}
    read = {pair.kernel.symbol for pair in survey.pairs if pair.code}
    if in_part := len(read & missed):
        message += f" That of {in_part:,} of them was read for another target or binary."
    if whole := len(read - missed):
        message += f" That of {whole:,} more was read."
    chosen = survey.policy.severity
    gates = [kind.code for kind in KINDS.values() if kind.disassembled and chosen.get(kind.code) == "fail"]
    if gates:
        message += f" The settings make {listed(map(code, gates))} fail, which could not be looked for."
    else:
        message += " The figures were compared all the same."
    yield Note(
        message,
        " ".join(dict.fromkeys(fixes)),
        subject="not read",
        pairs=tuple(positions),
        severity="fail" if gates else "advice" if all(map(_has_equal_fingerprints, pairs)) else None,
    )


def _notes(symptom: _Symptom, survey: Survey) -> Iterator[Note]:
    hits = _hits(symptom, survey)
    sharing = cache(partial(_sharing, survey=survey))
    for meant in (False, True):
        groups = _by_culprit([hit for hit in hits if hit.sign.meant is meant], survey.comparison.flag_changes)
        told = [(culprit, its) for culprit, its in groups.items() if not _is_told(symptom, sharing(culprit))]
        if len(told) > _MOST_CAUSES:
            told[_MOST_CAUSES - 1 :] = [(_Culprit(), [hit for _, its in told[_MOST_CAUSES - 1 :] for hit in its])]
        for culprit, its_hits in told:
            note = _note(symptom, culprit, its_hits, _other_symptoms(symptom, sharing(culprit)))
            if symptom.any_flag and not culprit.flags:
                note = note._replace(message=sentences(note.message, flags_changed(survey.comparison.flag_changes)))
            yield note._replace(severity="advice") if meant or _is_one_too_many(symptom, survey) else note


def _hits(symptom: _Symptom, survey: Survey) -> list[_Hit]:
    """The kernels that show it, the hottest and the largest first."""
    hits = []
    added = cache(partial(_added_size, survey))
    flags = symptom.flags_among(survey.comparison.flag_changes)
    named = _named(symptom, survey) if ANY_FINDING in symptom.follows and not _fails(symptom, survey) else set()
    for at in survey.recoded:
        pair = survey.pairs[at]
        if pair.kernel.symbol in named:
            continue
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
            hits.append(_Hit(at, change, sign))
    return sorted(hits, key=lambda hit: (-(hit.change.pair.share or 0), -hit.change.base.code_size))


def _named(symptom: _Symptom, survey: Survey) -> set[str]:
    """The kernels that break the policy or are in another finding so far, on any target."""
    others = (one for one in survey.findings if (one.code, one.subject) != (symptom.code, symptom.noun))
    breaking = (at for at, pair in enumerate(survey.pairs) if pair.breaches)
    return {survey.pairs[at].kernel.symbol for at in chain(breaking, *(finding.pairs for finding in others))}


def _by_culprit(hits: Sequence[_Hit], flag_changes: tuple[FlagChange, ...]) -> dict[_Culprit, list[_Hit]]:
    """In the order of the hits. Of the edits that reach a kernel, the one that reaches most of the others is taken."""
    reach = Counter(edit for hit in hits for edit in hit.change.pair.edited_through)
    grouped = defaultdict(list)
    for hit in hits:
        pair = hit.change.pair
        if hit.change.flags or pair.edited is False:
            culprit = _Culprit(flags=hit.change.flags or flag_changes)
        elif pair.edited_through and not pair.edited_itself:
            culprit = _Culprit(edit=max(pair.edited_through, key=reach.__getitem__))
        else:
            culprit = _Culprit(own_lines=(pair.kernel.file, pair.kernel.line) if pair.edited else None)
        grouped[culprit].append(hit)
    return grouped


def _cause(culprit: _Culprit, hits: Sequence[_Hit]) -> str:
    its, it = ("Their", "them") if len({hit.change.kernel.symbol for hit in hits}) > 1 else ("Its", "it")
    if culprit.edit:
        edits = dict.fromkeys([culprit.edit, *hits[0].change.pair.edited_through])
        return f"The change reaches {it} through {listed(map(edit_at, edits), most=2)}."
    unedited = all(hit.change.pair.edited is False for hit in hits)
    return sentences(f"{its} source is unchanged." if unedited else None, flags_changed(culprit.flags))


def _fix(culprit: _Culprit, first: _Hit) -> str:
    if not culprit.flags:
        return first.sign.fix
    dropped, added = (listed(code(one.flag) for one in culprit.flags if one.dropped is way) for way in (True, False))
    undo = f"pass {dropped} again" if dropped else f"drop {added}"
    if dropped and added:
        undo = f"pass {dropped} in place of {added}"
    if first.change.flags:
        return f"Unless that was meant, {undo}."
    return f"To see whether the flags are the cause, {undo}. {first.sign.fix}"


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


def _sharing(culprit: _Culprit, survey: Survey) -> dict[str, list[_Hit]]:
    """The symptoms that one change of flags warns of, in the order of their kinds."""
    found: dict[str, list[_Hit]] = {}
    for name in filter(_SYMPTOMS.__contains__, KINDS) if culprit.flags else ():
        if survey.policy.severity.get(name, KINDS[name].severity) == "warn":
            hits = [hit for hit in _hits(_SYMPTOMS[name], survey) if not hit.sign.meant]
            if ANY_FINDING in _SYMPTOMS[name].follows:
                shown = {hit.change.kernel.symbol for others in found.values() for hit in others}
                hits = [hit for hit in hits if hit.change.kernel.symbol not in shown]
            if its_hits := _by_culprit(hits, survey.comparison.flag_changes).get(culprit):
                found[name] = its_hits
    # The symptom that the flags are known for goes first.
    return dict(sorted(found.items(), key=lambda item: not item[1][0].change.flags))


def _is_told(symptom: _Symptom, sharing: dict[str, list[_Hit]]) -> bool:
    return symptom.code in list(sharing)[1:]


def _other_symptoms(symptom: _Symptom, sharing: dict[str, list[_Hit]]) -> dict[str, list[_Hit]]:
    return {code: hits for code, hits in sharing.items() if code != symptom.code} if symptom.code in sharing else {}


def _is_one_too_many(symptom: _Symptom, survey: Survey) -> bool:
    """A new compiler is one cause, whatever it does to a library."""
    compilers = [({*base.compilers}, {*head.compilers}) for base, head in survey.binaries if base]
    if _fails(symptom, survey) or not any(old - new and new - old for old, new in compilers):
        return False
    return sum(one.code in _SYMPTOMS and one.severity == "warn" for one in survey.findings) >= _MOST_FOR_A_COMPILER


def _note(symptom: _Symptom, culprit: _Culprit, hits: Sequence[_Hit], others: dict[str, list[_Hit]]) -> Note:
    first, kernel = hits[0], hits[0].change.kernel
    targets = dict.fromkeys(hit.change.kernel.target for hit in hits if hit.change.kernel.symbol == kernel.symbol)
    more = {one.symbol: one for one in (hit.change.kernel for hit in hits) if one.symbol != kernel.symbol}
    parts = [f"On {kernel.target}, {kernel_at(first.change.pair)} {first.sign.seen}."]
    if len(targets) > 1:
        parts.append(f"The same shows on {listed(list(targets)[1:])}.")
    if more and are_one_family([hit.change.pair for hit in hits]):
        parts.append(f"{counted(len(more), 'more instance shows', 'more instances show')} it.")
    elif more:
        parts.append(
            f"{counted(len(more), 'more kernel shows', 'more kernels show')} it: {kernel_names(more.values())}."
        )
    parts.append(_cause(culprit, hits))
    if others:
        effects = (
            f"{_SYMPTOMS[code].noun} in {kernel_names(hit.change.kernel for hit in its_hits)}"
            for code, its_hits in others.items()
        )
        parts.append(f"With that also came {listed(effects)}.")
    every = [*hits, *(hit for its_hits in others.values() for hit in its_hits)]
    where = first.sign if first.sign.file and first.sign.line else culprit.edit or kernel
    return Note(
        sentences(*parts),
        _fix(culprit, first),
        subject=symptom.noun,
        pairs=tuple(dict.fromkeys(hit.position for hit in every)),
        file=where.file,
        line=where.line,
    )


def _has_equal_fingerprints(pair: Pair) -> bool:
    base, head = pair.base, pair.head
    if base is None or head is None:
        return False
    differs = code_differs(base, head)
    return bool(base.fingerprint) and base.fingerprint == head.fingerprint if differs is None else not differs


def _heeded(survey: Survey, unread: Unread) -> list[int]:
    positions = [at for at in unread.pairs if 0 <= at < len(survey.pairs)]
    if not any(rule.ignore for rule in survey.policy.rules):
        return positions
    return [at for at in positions if not survey.ignores(at)]


def _words(survey: Survey, reading: Reading, unread: Unread, positions: list[int]) -> tuple[str, str]:
    read = reading.bytes_read
    words = {
        "program": code(reading.disassembler or "llvm-objdump"),
        "detail": unread.detail,
        "targets": listed(survey.pairs[at].kernel.target for at in positions),
        "read": f"{read / 1e6:.1f} MB" if read >= 1e6 else f"{read:,} B",
    }
    reason, fix = _WORDS[unread.obstacle]
    return reason.format(**words), fix.format(**words)
