"""Findings about the builds: why there is no comparison, or why it is weaker than it looks."""

from collections import Counter
from collections.abc import Iterator

from kernelbot.compare.diagnoses import Note, diagnosis
from kernelbot.compare.diagnoses.phrases import image_names, kernel_name, listed
from kernelbot.compare.survey import Survey
from kernelbot.model.result import Cause, Failure
from kernelbot.model.settings import SETTINGS_FILE
from kernelbot.model.wording import code, counted

NEAR_THE_CAP = 450  # Kernels in one image. AMD's compilers give up near 512.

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
        yield _failed(message, failure)


@diagnosis("build-failed")
def build_failed(survey: Survey) -> Iterator[Note]:
    if (failure := survey.comparison.head.failure) and failure.cause not in ("device-runtime-symbol", "unreadable"):
        yield _failed(f"Head did not build: {_sentence(failure)}", failure)


@diagnosis("base-build-failed")
def base_build_failed(survey: Survey) -> Iterator[Note]:
    """A change that mends a broken base must be able to merge. A time-out proves nothing of the kind."""
    if not (failure := survey.comparison.base.failure):
        return
    if failure.cause in _COMPILER_FAULTS:
        message = f"The base did not build, so head's kernels were compared with nothing: {_sentence(failure)}"
        yield Note(message, "Read head's figures yourself.", log=failure.log)
    else:
        problem = "could not be read" if failure.cause == "unreadable" else "did not build"
        message = f"The base {problem}: {_sentence(failure)}"
        yield Note(message, _OTHER_FAULTS.get(failure.cause), log=failure.log, severity="error")


def _failed(message: str, failure: Failure) -> Note:
    advice = (_COMPILER_FAULTS | _OTHER_FAULTS).get(failure.cause)
    return Note(message, advice, file=failure.file, line=failure.line, log=failure.log)


def _sentence(failure: Failure) -> str:
    return failure.summary.rstrip(".") + "."


def _place(failure: Failure) -> str:
    if failure.file:
        return f" ({code(failure.file + (f':{failure.line}' if failure.line else ''))})"
    return f" (line {failure.line})" if failure.line else ""


@diagnosis("not-measured")
def not_measured(survey: Survey) -> Iterator[Note]:
    comparison = survey.comparison
    if (failure := comparison.head.failure) and failure.cause == "unreadable":
        yield _failed(f"Head could not be read: {_sentence(failure)}", failure)
    unexplained = not comparison.base.failure or comparison.base.failure.cause in _COMPILER_FAULTS
    if not (survey.pairs or comparison.skipped or comparison.head.failure) and unexplained:
        empty = "Head has no" if comparison.base.failure else "Neither side has"
        yield Note(
            f"{empty} AMD GPU kernels, so nothing was compared.",
            "Check that the build passes `--offload-arch`, and that these are the linked programs or libraries.",
        )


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


@diagnosis("flag-missing-in-project")
def flag_missing_in_project(survey: Survey) -> Iterator[Note]:
    """A project that does not pass the flag itself ships another binary than the one measured."""
    comparison = survey.comparison
    if comparison.stabilize.head != "applied" or comparison.head.project_flag is not False:
        return
    grown = [name for name, image in survey.images.items() if image.head_count > max(image.base_count, NEAR_THE_CAP)]
    if comparison.base.project_flag:
        cause = "This change drops the stabilizing flag from the project's build"
    elif grown:
        largest = max(survey.images[name].head_count for name in grown)
        cause = f"An image grew to {largest:,} kernels ({image_names(grown)}), and only kernelbot passes the flag"
    else:
        return
    yield Note(
        f"{cause}. Near 512 kernels the real build can be several times slower than the one measured here.",
        f"Link the project with {code(f'-Xoffload-linker -mllvm -Xoffload-linker {comparison.stabilize.option}')}.",
        subject="dropped" if comparison.base.project_flag else "grown",
    )


@diagnosis("flag-not-applied")
def flag_not_applied(survey: Survey) -> Iterator[Note]:
    stabilize = survey.comparison.stabilize
    # A side with no kernels has no image to carry the proof.
    sides = ("the base", stabilize.base, survey.base_count), ("head", stabilize.head, survey.head_count)
    states = {name: state for name, state, count in sides if count}
    unguarded = [name for name, state in states.items() if state != "applied"]
    if "not-applied" in states.values() or 0 < len(unguarded) < len(states):
        yield Note(
            f"The stabilizing flag did not reach the device link of {listed(unguarded)}, "
            "so kernels may have moved for no reason in the sources.",
            "If the build clears its environment, put `$KERNELBOT_LINK_FLAGS` on its link line.",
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


@diagnosis("settings-edited")
def settings_edited(survey: Survey) -> Iterator[Note]:
    if survey.comparison.settings_edited:
        yield Note(
            f"This change edits {code(SETTINGS_FILE)}.",
            "Until it is merged, the policy, `paths` and `binaries` are those of the target branch, if it has any.",
        )
