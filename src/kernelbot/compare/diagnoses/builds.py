"""Findings about the builds: why a comparison is weaker than it looks."""

from collections import Counter
from collections.abc import Iterator

from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.phrases import kernel_names, listed
from kernelbot.compare.survey import Survey
from kernelbot.model.result import Pair
from kernelbot.model.wording import code, counted


@diagnosis("loop-serialized")
def loop_serialized(survey: Survey) -> Iterator[Note]:
    """The compiler runs some `do concurrent` loops serially, with only a warning."""
    base, head = survey.comparison.base.serialized, survey.comparison.head.serialized
    grown = Counter(warning.file for warning in head) - Counter(warning.file for warning in base)
    # A renamed file takes its warnings along, so the total has to grow too.
    if len(head) > len(base):
        new = [warning for warning in head if warning.file in grown and warning not in base] or list(head)
        places = listed(code(f"{warning.file}:{warning.line}") for warning in new if warning.file)
        yield Note(
            f"The compiler serialized {counted(len(head) - len(base), 'more `do concurrent` loop')} than in the base"
            + (f": {places}." if places else "."),
            "Nest the loops perfectly, or merge their ranges into one `do concurrent`.",
            subject=str(sorted(grown.items(), key=str)),
            file=new[0].file,
            line=new[0].line,
            log=(new[0].message,),
        )


@diagnosis("flag-not-applied")
def flag_not_applied(survey: Survey) -> Iterator[Note]:
    stabilize = survey.comparison.stabilize
    # A side with no kernels has no image to carry the proof.
    sides = ("the base", stabilize.base, survey.base_count), ("head", stabilize.head, survey.head_count)
    states = {name: state for name, state, count in sides if count}
    unguarded = [name for name, state in states.items() if state != "applied"]
    if stabilize.needed and ("not-applied" in states.values() or 0 < len(unguarded) < len(states)):
        required = stabilize.required and stabilize.head != "applied"
        yield Note(
            f"The stabilizing flag did not reach the device link of {listed(unguarded)}, "
            + ("and `stabilize` is `require`." if stabilize.required else "so kernels may have moved for no reason."),
            "If the build clears its environment, put `$KERNELBOT_LINK_FLAGS` on its link line.",
            subject=listed(unguarded),
            severity="error" if required else "fail" if stabilize.required else None,
        )


@diagnosis("toolchain-differs")
def toolchain_differs(survey: Survey) -> Iterator[Note]:
    """A compiler alone can double a kernel's registers."""
    old: set[str] = set()
    new: set[str] = set()
    for base, head in survey.binaries:
        # A device library brings the line of its own compiler, which comes and goes with what the kernels call.
        if base and (went := {*base.compilers} - {*head.compilers}) and (came := {*head.compilers} - {*base.compilers}):
            old, new = old | went, new | came
    if old:
        before, after = (listed(map(_version, sorted(side))) for side in (old, new))
        if before == after:
            before, after = (listed(map(code, sorted(side))) for side in (old, new))
        yield Note(
            f"The base was compiled by {before}, and head by {after}. Any difference here may be the compiler's.",
            "To judge the sources, build both sides with one compiler.",
        )


def _version(compiler: str) -> str:
    """Without the repository and commit that follow in brackets."""
    return code(compiler.partition(" (")[0])


@diagnosis("edit-without-effect")
def edit_without_effect(survey: Survey) -> Iterator[Note]:
    """For HIP, this is the only sign that both sides were built from the same files."""
    reading = survey.comparison.reading
    edited = [at for at, pair in enumerate(survey.pairs) if pair.edited and pair.kernel.fingerprint]
    if not edited or reading is None or reading.unread or not all(map(_has_equal_code, survey.pairs)):
        return
    kernels = [survey.pairs[at].kernel for at in edited]
    yield Note(
        f"The source of {kernel_names(kernel.symbol for kernel in kernels)} was edited, and no machine code changed.",
        "If it should have, check that the build compiles the files of its own checkout.",
        subject="no code changed",
        pairs=tuple(edited),
        file=kernels[0].file,
        line=kernels[0].line,
    )


def _has_equal_code(pair: Pair) -> bool:
    return pair.status == "unchanged" and pair.code is None
