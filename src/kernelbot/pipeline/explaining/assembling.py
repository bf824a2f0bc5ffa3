"""From the chosen kernels and their builds to an explanation."""

from collections.abc import Iterator, Sequence

from kernelbot.compare.diagnoses.phrases import listed
from kernelbot.model.explanation import Explained, Explanation
from kernelbot.model.wording import code
from kernelbot.pipeline.explaining.aligning import aligned
from kernelbot.pipeline.explaining.answer import answer
from kernelbot.pipeline.explaining.choosing import Choice
from kernelbot.pipeline.explaining.reading import Build, Read, read


def explanation(choice: Choice, base: Build | None, head: Build, notes: Sequence[str] = ()) -> Explanation:
    heads = read(head, [subject.head for subject in choice.subjects])
    bases = read(base, [subject.base for subject in choice.subjects if subject.base]) if base else []
    waiting, kernels = iter(bases), []
    for subject, new in zip(choice.subjects, heads, strict=True):
        old = next(waiting, None) if subject.base else None
        before, after = old.dissected if old else None, new.dissected
        kernels.append(
            Explained(after.functions[0].name, answer(subject, before, after), before, after, *aligned(old, new))
        )
    unseen = [note for side in heads for note in _unseen(side, head.no_lines)]
    unseen += [note for side in bases if base for note in _unseen(side, base.no_lines)]
    return Explanation(kernels=tuple(kernels), others=choice.others, notes=(*notes, *dict.fromkeys(unseen)))


def _unseen(side: Read, no_lines: str) -> Iterator[str]:
    files = dict.fromkeys(line.file for line in side.dissected.pressure)
    if side.damaged_lines:
        yield "The debug information could not be read, so no line is named. Try `-gline-tables-only` in place of `-g`."
    elif not files and side.dissected.peak:
        yield no_lines
    missing = [file for file in files if side.project.lines(file) is None]
    if outdated := sorted(side.project.outdated):
        yield f"The text of {listed(map(code, outdated))} is left out, since it was edited after the binary was built."
    if absent := [file for file in missing if file not in outdated]:
        yield f"The text of {listed(map(code, absent))} is not at hand: the build wrote it, or it is somewhere else."
