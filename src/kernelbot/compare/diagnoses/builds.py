"""Findings about the builds: why there is no comparison, or why it is weaker than it looks."""

from collections import Counter
from collections.abc import Iterator

from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.phrases import kernel_name, listed, located
from kernelbot.compare.survey import Survey
from kernelbot.model.result import Cause, Failure
from kernelbot.model.text import code, counted, place

_COMPILER_FAULTS: dict[Cause, str] = {
    "device-runtime-symbol": "The device has no Fortran runtime. Write the operation out with plain arithmetic and "
    "loops, or link `-lflang_rt.hostdevice` where the compiler ships it.",
    "dynamic-stack-allocation": "Give the kernel's arrays and temporaries a size that is known at compile time, "
    "or allocate them outside the region.",
    "compiler-crash": "Rewrite the construct that the log names, and report the crash to the compiler's makers.",
    "not-implemented": "This compiler lacks the construct: rewrite it, or use a newer compiler.",
    "device-libraries": "Set `ROCM_PATH` in `setup`, or pass `--rocm-path` to the compiler.",
    "compile-error": "The build log has the rest.",
    "link-error": "The build log has the rest.",
}
# The reason why binaries are unreadable comes with its own advice.
_OTHER_FAULTS: dict[Cause, str] = {
    "timeout": "Raise `timeout`, or run the job again if the machine was busy.",
    "killed": "That is consistent with too little memory, or a job's time limit. Try fewer parallel jobs.",
    "unknown": "The build log has the rest.",
}


@diagnosis("device-runtime-symbol")
def device_runtime_symbol(survey: Survey) -> Iterator[Note]:
    if (failure := survey.comparison.head.failure) and failure.cause == "device-runtime-symbol":
        caller = kernel_name(failure.kernel) if failure.kernel else "A kernel"
        callee = code(failure.missing_symbol) if failure.missing_symbol else "the Fortran runtime"
        message = f"Head did not link: {caller}{_place(failure)} calls {callee}, which the device image lacks."
        note = _failed(message, failure)
        if failure.clause:
            advice = (
                f"The compiler copies an array in {code(failure.clause)} with that call. If the kernel only reads it, "
                "drop the clause and map the array. Else make it `private`, and fill it in a loop."
            )
            note = note._replace(advice=advice)
        elif statements := failure.statements:
            copies = listed(located(one.text, one.file, one.line) for one in statements)
            advice = f"The compiler copies arrays with that call. Write {copies} as a loop over the elements."
            note = note._replace(advice=advice, file=statements[0].file, line=statements[0].line)
        yield note


@diagnosis("build-failed")
def build_failed(survey: Survey) -> Iterator[Note]:
    if (failure := survey.comparison.head.failure) and failure.cause not in ("device-runtime-symbol", "unreadable"):
        yield _failed(f"Head did not build: {_sentence(failure)}", failure)


@diagnosis("not-measured")
def not_measured(survey: Survey) -> Iterator[Note]:
    comparison = survey.comparison
    if (failure := comparison.head.failure) and failure.cause == "unreadable":
        yield _failed(f"Head could not be read: {_sentence(failure)}", failure)
    if (failure := comparison.base.failure) and _is_wrong_input(failure):
        yield _failed(f"The base could not be read: {_sentence(failure)}", failure)
    if comparison.shipped and (failure := comparison.shipped.head_failure):
        message = f"Head did not build without the stabilizing flag, as the project ships it: {_sentence(failure)}"
        advice = 'Mend that build, or pass the flag in the project. `as-shipped = "never"` leaves that build out.'
        yield _failed(message, failure)._replace(advice=advice)
    unexplained = not comparison.base.failure or _is_the_bases_fault(comparison.base.failure)
    if not (survey.pairs or comparison.skipped or comparison.head.failure) and unexplained:
        empty = "Head has no" if comparison.base.failure else "Neither side has"
        yield Note(
            f"{empty} AMD GPU kernels, so nothing was compared.",
            "Check that the build passes `--offload-arch`, and that these are the linked programs or libraries.",
        )


@diagnosis("base-build-failed")
def base_build_failed(survey: Survey) -> Iterator[Note]:
    """A change that mends a broken base must be able to merge. One bad day of the machine proves nothing."""
    comparison = survey.comparison
    if not (failure := comparison.base.failure) or _is_wrong_input(failure):
        return
    unmeasured = "so head's kernels were compared with nothing"
    if failure.cause in ("timeout", "killed") and failure.repeated is not None:
        message = f"The base did not build under the limits that head did, {unmeasured}: {_sentence(failure)}"
        advice = f"{_OTHER_FAULTS[failure.cause]} If this change mends the base, read head's figures and accept it."
        yield Note(message, advice, subject=failure.cause, log=failure.log, severity="fail")
    elif _is_the_bases_fault(failure):
        twice = " twice" if failure.repeated else ""
        problem = "could not be read" if failure.cause == "unreadable" else f"failed to build{twice}"
        message = f"The base {problem}, {unmeasured}: {_sentence(failure)}"
        yield Note(message, "Read head's figures yourself.", subject=failure.cause, log=failure.log)
    elif failure.repeated is False:
        message = f"The base failed twice, in two different ways. The second time, {_sentence(failure)}"
        yield Note(message, "That points to the machine. Run the job again.", log=failure.log, severity="error")
    else:
        message = f"The base did not build: {_sentence(failure)}"
        yield Note(message, _OTHER_FAULTS.get(failure.cause), log=failure.log, severity="error")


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


@diagnosis("edit-without-effect")
def edit_without_effect(survey: Survey) -> Iterator[Note]:
    """Equal machine code alone proves nothing, since many an edit changes only a name or what the host passes."""
    if copies := survey.comparison.read_elsewhere:
        file, copy = min(copies.items())
        others = f" The same holds for {listed(map(code, sorted(copies)[1:]))}." if len(copies) > 1 else ""
        yield Note(
            f"The change edits {code(file)}, but the compiler read {code(copy)} in its place.{others}",
            "So that edit was not measured. Make the build compile the files of its own checkout, by relative paths.",
            subject=str(sorted(copies)),
            file=file,
        )


@diagnosis("code-not-read")
def runtime_compiled(survey: Survey) -> Iterator[Note]:
    """A kernel that is compiled when the program runs is in no binary."""
    if sources := survey.comparison.runtime_sources:
        yield Note(
            f"The change edits device code for hipRTC, in {listed(place(one.file, one.line) for one in sources)}. "
            "That is compiled when the program runs, so neither its figures nor its code were read.",
            "To have them compared, also compile that code in the build, as with `hipcc --genco`, "
            "and add the output to `binaries`.",
            subject=str(sorted((one.file, one.checksum) for one in sources)),
            file=sources[0].file,
            line=sources[0].line,
        )


def _version(compiler: str) -> str:
    """Without the repository and commit that follow in brackets."""
    return code(compiler.partition(" (")[0])


def _is_wrong_input(failure: Failure) -> bool:
    """No build failed, and none was repeated to show that the base never makes its binaries."""
    return failure.cause == "unreadable" and failure.repeated is None


def _is_the_bases_fault(failure: Failure) -> bool:
    """A result that records no second build goes by the cause."""
    return failure.cause in _COMPILER_FAULTS if failure.repeated is None else failure.repeated


def _failed(message: str, failure: Failure) -> Note:
    advice = (_COMPILER_FAULTS | _OTHER_FAULTS).get(failure.cause)
    return Note(message, advice, file=failure.file, line=failure.line, log=failure.log)


def _sentence(failure: Failure) -> str:
    return failure.summary.rstrip(".") + "."


def _place(failure: Failure) -> str:
    if failure.file:
        return f" ({code(failure.file + (f':{failure.line}' if failure.line else ''))})"
    return f" (line {failure.line})" if failure.line else ""
