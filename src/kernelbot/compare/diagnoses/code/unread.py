"""Says which of the changed machine code was not read."""

from collections.abc import Iterator

from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.phrases import listed
from kernelbot.compare.survey import Survey
from kernelbot.model.code import Obstacle, Reading, Unread
from kernelbot.model.findings import KINDS
from kernelbot.model.wording import code, counted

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


@diagnosis("code-not-read")
def code_not_read(survey: Survey) -> Iterator[Note]:
    """The counters still gate, but a finding that must fail cannot pass for not having been looked for."""
    reading = survey.comparison.reading
    unread = [(one, positions) for one in reading.unread if (positions := _heeded(survey, one))] if reading else []
    if not reading or not unread:
        return
    positions = [at for _, its_positions in unread for at in its_positions]
    reasons, fixes = zip(*(_words(survey, reading, *each) for each in unread), strict=True)
    message = f"The machine code of {counted(len(positions), 'changed kernel')} was not read: {listed(reasons)}."
    if read := sum(pair.code is not None for pair in survey.pairs):
        message += f" That of {read:,} more was."
    chosen = survey.policy.severity
    gates = [kind.code for kind in KINDS.values() if kind.disassembled and chosen.get(kind.code) == "fail"]
    if gates:
        message += f" The settings make {listed(map(code, gates))} fail, which could not be looked for."
    else:
        message += " The counters were compared all the same."
    yield Note(
        message,
        " ".join(dict.fromkeys(fixes)),
        subject="not read",
        pairs=tuple(positions),
        severity="fail" if gates else None,
    )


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
