"""What `kernelbot init` tells the user, as paragraphs."""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence

from kernelbot.git.origin import PLACEHOLDER_ACTION
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import counted
from kernelbot.onboard import workflows
from kernelbot.onboard.build_folders import WorkingBuild
from kernelbot.onboard.compilers import ASSUMED, NAME
from kernelbot.onboard.proposal import InitOptions, Proposal
from kernelbot.onboard.runner import LOADS_MODULES
from kernelbot.onboard.trial import TrialBuild
from kernelbot.onboard.writing import FileOutcome
from kernelbot.settings import file
from kernelbot.settings.schema import SETTINGS_FILE

_MOST_NAMED = 3
_BUILD_WORKFLOW = ".github/workflows/kernelbot.yml"
_NO_MPI = re.compile(
    r"(?i)\bmpif?\.h\b.*(not found|no such file)|module.* .mpi(_f08)?(\.mod)?\W"
    r"|could not find mpi|\bmpi\w+: (no such|not found|command not)"
)
_STEERS_A_BUILD = re.compile(r"(FPM_)?(F|FC|C|CXX|HIP|LD)FLAGS|(OMPI|MPICH)_(FC|CC|CXX)|CMAKE_PREFIX_PATH")

_PLACEHOLDER = (
    f"The workflows say `uses: {PLACEHOLDER_ACTION}`, which is a placeholder: it would run the code of whoever owns "
    "that name. Before you push, run `kernelbot init --action OWNER/REPO@REF` with the repository that you have "
    "kernelbot from. That changes nothing else."
)
NO_BUILD = (
    "No build was recognised. kernelbot knows CMake, fpm, Meson, autotools, Make and scripts such as build.sh. "
    "Pass the command that builds for the GPU: kernelbot init --try --build 'COMMAND'"
)
NEXT = (
    "The workflow builds on a `self-hosted` runner. Run `kernelbot doctor` there. "
    "Then commit these files, and require the check `kernelbot`."
)
_BUILD_IT = "Or build the project once in your own way, and run init again: it learns from the build folder."
_TIMING = f"If the runner has a GPU, set `run` in {SETTINGS_FILE} to a short case. Both builds are then timed too."


def on_working_builds(proposal: Proposal) -> Iterator[str]:
    builds = proposal.working_builds
    for build in builds[:1]:
        source = f"The command comes from its {build.record.file}" if build.record else "Nothing records its command"
        yield f"{_described(build)}. {source}."
    yield from proposal.draft.notes
    for build in [each for each in builds[1:] if each.record][:_MOST_NAMED]:
        path = os.path.relpath(proposal.project.repository.root / build.path)
        yield f"{_described(build)}. To take that one, pass --force --build-folder {shlex.quote(path)}."


def on_choices(proposal: Proposal) -> Iterator[str]:
    yield "The project can be built in several ways. Run the command for the one that you use on AMD GPUs:"
    for draft in proposal.choices:
        yield draft.title
        yield again(draft.build or "", proposal.options)
    if not proposal.working_builds:
        yield _BUILD_IT


def again(build: str, options: InitOptions) -> str:
    """In double quotes where that spares the reader the escapes."""
    plain = "'" in build and not set('"$`\\!') & set(build.replace('"$(nproc)"', ""))
    escaped = build.replace('"$(nproc)"', r"\$(nproc)")
    given = [(name, getattr(options, name)) for name in ("setup", "run", "target", "container", "action")]
    given += [("binaries", pattern) for pattern in options.binaries]
    flags = "".join(f" --{name} {shlex.quote(value)}" for name, value in given if value)
    return f"""    kernelbot init --try{flags} --build {f'"{escaped}"' if plain else shlex.quote(build)}"""


def on_failure(proposal: Proposal, trial: TrialBuild, *, kept: bool) -> Iterator[str]:
    """Why the trial gave no kernels, and what to pass. An indented paragraph is a line to quote as it is."""
    draft, search, failure = proposal.draft, trial.search, trial.built.failure or trial.built.logged
    if failure and not trial.log.exists():
        yield f"The build did not start: {failure.summary}."
        return
    if failure:
        yield f"The trial gave no kernels: {failure.summary}."
        yield from (f"    {line}" for line in failure.log)
    elif made := search.patterns or search.without_kernels:
        yield (
            f"The build made {_some(made)}, with no AMD GPU kernel. It must turn on the project's GPU option, "
            "or compile and link with flags such as `-fopenmp --offload-arch=gfx90a`."
        )
    else:
        yield "The build ended well, but left no program or library with kernels inside the checkout."
        yield from (f"    {message}" for message in search.unreadable[:1])
    yield f"The whole log is {trial.log}."
    yield from _causes(proposal)
    if failure and _NO_MPI.search("\n".join(failure.log)):
        yield "It found no MPI for this compiler. Load one with --setup, or name its wrapper, as in FC=mpif90."
    if kept:
        yield f"Correct {SETTINGS_FILE}, or add --force to start afresh."
        return
    yield "Pass the command that builds for the GPU in a fresh checkout. This one was tried:"
    yield again(draft.build or "", proposal.options)
    if not proposal.working_builds:
        yield _BUILD_IT
    yield "FC, CC, CXX or HIPCXX names another compiler, --target another GPU, and --setup 'module load …' runs first."


def on_writing(proposal: Proposal, trial: TrialBuild | None, outcomes: Mapping[str, FileOutcome]) -> Iterator[str]:
    if "Kept" in outcomes.values() and "Updated" not in outcomes.values():
        yield "The files that were kept differ from what init would write. --force replaces them."
    if trial:
        yield from _on_success(proposal, trial)
        yield from _on_own_settings(proposal, trial)
    elif outcomes[SETTINGS_FILE] != "Kept":
        what = "build" if proposal.options.build else "draft"
        yield f"This {what} is untried. `kernelbot init --try` builds it once, and finds the binaries."
    if outcomes[SETTINGS_FILE] != "Kept" and not proposal.options.run:
        yield _TIMING
    if outcomes.get(_BUILD_WORKFLOW, "Kept") not in ("Kept", "Updated"):
        yield from _on_the_runner(proposal, trial)
    if ignored := proposal.project.repository.ask("check-ignore", "--", *outcomes):
        yield f"Git ignores {_some(ignored.splitlines())}. Add with `git add --force`."


def on_the_action(proposal: Proposal, *, tried: bool) -> Iterator[str]:
    """Warnings, since the workflows hand the action a token that can write."""
    if proposal.action is None:
        yield (
            "No workflow was written, because kernelbot was not installed from a repository on GitHub that they could "
            "run. Pass --action with the repository that you have kernelbot from, or with your own copy of it:"
        )
        yield f"    kernelbot init{' --try' if tried else ''} --action OWNER/REPO@REF"
    steps = (step for workflow in workflows.read(proposal.project.repository.root) for step in workflow.steps())
    if any(workflows.is_placeholder(step.action) for step in steps):
        yield _PLACEHOLDER


def _on_success(proposal: Proposal, trial: TrialBuild) -> Iterator[str]:
    built, options = trial.built, proposal.options
    targets = sorted({kernel.target for kernel in built.snapshot.kernels})
    is_ours = not (options.build or options.target) and NAME.search(proposal.draft.build or "")
    another = " --target chooses another GPU." if is_ours else ""
    yield f"The build has {counted(len(built.snapshot.kernels), 'kernel')} for {', '.join(targets)}.{another}"
    if options.target and not any(target.startswith(options.target.partition(":")[0]) for target in targets):
        yield f"The project chooses its own target, so --target {options.target} had no effect."
    for own in [] if options.target else proposal.working_builds[:1]:
        if _figures(own.found.kernels) != _figures(built.snapshot.kernels):
            yield (
                "Its kernels differ from those of your own build. If the sources have not changed since, "
                "the command may lack something of yours: compare the two with `kernelbot scan`."
            )
    if built.logged:
        yield f"The build exited 0, yet {built.logged.summary}. Some kernels may be missing: see {trial.log}."
    if left_out := trial.search.left_out:
        yield f"Tests and examples were left out of `binaries`: {_some(left_out)}."
    for message in trial.search.unreadable:
        if "holds only" not in message:
            yield f"This was left out of `binaries`: {message}"
    yield from _on_this_shell(options.setup or "")


def _on_this_shell(setup: str) -> Iterator[str]:
    """The trial had it, and no runner will."""
    if (modules := os.environ.get("LOADEDMODULES")) and not LOADS_MODULES.search(setup):
        yield "The trial had this shell's modules. If the build needs them, use `container: none` and this setting:"
        loading = f"module load {modules.replace(':', ' ')}; {setup}".removesuffix("; ")
        yield f"    setup = {json.dumps(loading)}"
    given = (name for name, value in sorted(os.environ.items()) if value and _STEERS_A_BUILD.fullmatch(name))
    if names := ", ".join(name for name in given if f"{name}=" not in setup):
        yield f"The trial had {names} from this shell. If the build needs that, export it in `setup`."


def _on_own_settings(proposal: Proposal, trial: TrialBuild) -> Iterator[str]:
    own = file.load(proposal.project.repository.root / SETTINGS_FILE)
    found = {"binaries": trial.search.patterns, "compiler": proposal.settings((), tried=True).compiler}
    if lacking := [key for key in found if found[key] and not getattr(own, key)]:
        yield f"{SETTINGS_FILE} names no {' or '.join(lacking)}. Add this above its first table:"
        yield from (f"    {key} = {json.dumps(found[key], ensure_ascii=False)}" for key in lacking)


def _on_the_runner(proposal: Proposal, trial: TrialBuild | None) -> Iterator[str]:
    container, toolchain, obstacle = proposal.runner(trial)
    if obstacle and container != "none":
        yield (
            f"The workflow will fail in its container: {obstacle}. "
            "Pass --container none, or give the action `packages` or an `image`."
        )
    elif obstacle and not proposal.options.container:
        yield (
            f"The workflow has `container: none`, because {obstacle}. So a pull request's build runs on the runner "
            "itself. To confine it, give the action a `container`, with `packages` or an `image` for the build."
        )
    elif trial and container != "none":
        yield (
            f"The workflow builds under {container}, and the trial did not. The image has ROCm from the runner, and "
            "the usual build tools. If the build needs more, give the action `packages`."
        )
    if toolchain:
        yield f"The workflow's `toolchain` expects {', '.join(toolchain)} on the runner too."


def _causes(proposal: Proposal) -> Iterator[str]:
    draft = proposal.draft
    for tool in proposal.tools:
        if not proposal.machine.which(tool):
            yield f"`{tool}` is not on PATH. Install it, or load it with --setup."
    for compiler in draft.compilers[:1]:
        language = compiler.language
        if compiler.reason == ASSUMED:
            yield (
                f"No {language.name} compiler on PATH or in ROCm's folder could build a tiny kernel. "
                f"Name yours in {language.variable}, or load it with --setup."
            )
        elif not compiler.works:
            yield f"`{compiler.command}`, {compiler.reason}, could not build a tiny kernel for an AMD GPU."
    script = proposal.project.repository.root / (draft.file or "")
    if script.suffix in (".sh", ".bash") and b"\r\n" in script.read_bytes():
        yield f"{draft.file} has Windows line ends (CRLF), which bash cannot run. Save it with LF."


def _described(build: WorkingBuild) -> str:
    where = "among the sources" if build.path == "." else f"in {build.path}/"
    return f"Your build {where} has {counted(len(build.found.kernels), 'kernel')} for {', '.join(build.targets)}"


def _figures(kernels: Iterable[Kernel]) -> set[tuple[object, ...]]:
    """An OpenMP kernel has another name in each checkout."""
    return {(kernel.target, kernel.vgpr, kernel.sgpr, kernel.scratch, kernel.lds) for kernel in kernels}


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
