"""Whose settings apply to what, and whether they can work. A change cannot loosen its gate, yet it can mend it."""

import difflib
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.builds import provenance
from kernelbot.compare.profile import Profile
from kernelbot.git.repository import Repository
from kernelbot.model.errors import BadInput, BadSettings
from kernelbot.model.result import Repair
from kernelbot.pipeline.gate import Gate
from kernelbot.pipeline.request import Request
from kernelbot.settings import paths
from kernelbot.settings.file import load, override, parse, read, salvage
from kernelbot.settings.schema import SETTINGS_FILE, Settings
from kernelbot.timing.profiles import committed_profile, read_profile

CHECKED = ("build", "binaries", "paths", "stabilize_option", "work_dir")

Broken = Mapping[str, str]
"""What is wrong with each setting, by its field."""

OWN_COMMANDS = ("build", "setup", "prepare", "compiler")
_HOW_TO_BUILD = (*OWN_COMMANDS, "launcher", "work_dir", "timeout", "binaries")
# Head's policy and profile could excuse head's own kernels, so the defaults stand in for those.
_MENDABLE = tuple(name for name in Settings.__struct_fields__ if name not in ("policy", "profile"))


def problems_with(settings: Settings, user: Repository, names: Iterable[str] = CHECKED) -> dict[str, str]:
    """By the field of each setting that is wrong."""
    found = {}
    for name in names:
        try:
            _CHECKS[name](settings, user)
        except BadSettings as error:
            found[name] = str(error)
    return found


def made_work_folder(settings: Settings, user: Repository) -> Path | None:
    """Makes it. None is the temporary folder."""
    if not settings.work_dir:
        return None
    text = os.path.expanduser(os.path.expandvars(settings.work_dir))  # noqa: PTH111
    if "$" in text:
        raise BadSettings(
            f"`work-dir` is `{settings.work_dir}`, which names a variable that is not set. Pass --work-dir."
        )
    folder = user.root / text
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise BadSettings(f"{folder} cannot be made or written: {error.strerror}. Set another `work-dir`.") from error
    return folder


def _unset(key: str, example: str) -> BadSettings:
    return BadSettings(
        f'`{key}` is not set. Pass --{key}, or write {key} = "{example}" in {SETTINGS_FILE}; '
        "`kernelbot init` writes that file."
    )


def _build(settings: Settings, user: Repository) -> None:
    if not settings.build:
        raise _unset("build", "make")
    for path in provenance.paths_under(user.root, [settings.build]):
        if user.ask("ls-files", "--", path):
            raise BadSettings(
                f"`build` names {path}, which is in your own checkout, so both sides would be built from the same "
                "files. Use a relative path, or `$PWD` in single quotes."
            )


def _binaries(settings: Settings, user: Repository) -> None:
    if not settings.binaries:
        raise _unset("binaries", "build/app")
    for pattern in (each for typed in settings.binaries for each in paths.alternatives(typed) or [typed]):
        if not pattern.strip() or pattern.startswith(("/", "~")) or ".." in Path(pattern).parts:
            raise BadSettings(
                f"`binaries` cannot be `{pattern}`. Each side is built in a checkout of its own, "
                "so give a path inside the repository, such as `build/app`."
            )


def _paths(settings: Settings, user: Repository) -> None:
    paths.affects_kernels(settings.paths, ())


def _stabilize_option(settings: Settings, user: Repository) -> None:
    option = settings.stabilize_option
    if not option.strip() or not all(word.startswith("-") for word in option.split()) or "-Xoffload" in option:
        raise BadSettings(
            f"`stabilize-option` cannot be `{option}`. Give the LLVM option alone, as `-name=value`, "
            "without `-Xoffload-linker` or `-mllvm`."
        )


_CHECKS: dict[str, Callable[[Settings, Repository], object]] = {
    "build": _build,
    "binaries": _binaries,
    "paths": _paths,
    "stabilize_option": _stabilize_option,
    "work_dir": made_work_folder,
}


class EffectiveSettings(NamedTuple):
    """Each side's own settings, with the request's laid over them."""

    gate: Gate
    base: Settings
    head: Settings
    head_problem: str | None = None  # Why head's settings could not become the gate.
    edited: bool = False
    from_head: bool = False  # The base is built with settings that the change wrote.

    def changed_by_head(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if getattr(self.head, name) != getattr(self.gate.settings, name)]

    def is_new(self, name: str) -> bool:
        """Whether merging would give the gate another value. A branch that is merely behind would not."""
        return getattr(self.head, name) not in (getattr(self.gate.settings, name), getattr(self.base, name))

    def mended(self, broken: Broken) -> "EffectiveSettings":
        """With head's values for the settings that fail on the target branch's own commit."""
        settings, values = self.gate.settings, {name: getattr(self.head, name) for name in broken}
        shared = {name: value for name, value in values.items() if getattr(self.base, name) == getattr(settings, name)}
        repairs = tuple(Repair(name.replace("_", "-"), problem) for name, problem in broken.items())
        gate = self.gate._replace(settings=replace(settings, **values), repairs=self.gate.repairs + repairs)
        return self._replace(gate=gate, base=replace(self.base, **shared), from_head=True)


class _Version(NamedTuple):
    """The files of one commit, or of the working tree."""

    user: Repository
    commit: str | None

    def settings(self) -> bytes | None:
        if self.commit:
            return self.user.read(self.commit, SETTINGS_FILE)
        return read(file) if (file := self.user.root / SETTINGS_FILE).is_file() else None

    def profile(self, name: str | None) -> Profile | None:
        if not name or Path(name).is_absolute():
            return read_profile(Path(name)) if name else None
        return committed_profile(self.user, self.commit, name)


def effective_settings(request: Request, user: Repository, base_commit: str, *, runs_head: bool) -> EffectiveSettings:
    """Unless this process `runs_head`'s code anyway, head's settings cannot have a file of the machine read."""
    target_name = request.gate or request.base
    target, base = _Version(user, user.commit(target_name)), _Version(user, base_commit)
    head = _Version(user, user.commit(request.head) if request.head else None)
    target_data, base_data, head_data = target.settings(), base.settings(), head.settings()
    edited = base_data != head_data
    if request.config:
        settings = override(load(request.config), request.overrides)
        profile = _given_profile(request) or (read_profile(user.root / settings.profile) if settings.profile else None)
        return EffectiveSettings(Gate(settings, profile, target.commit), settings, settings, edited=edited)

    head_file, head_problem = _unless_broken(head_data)
    if head_file and not runs_head and Path(head_file.profile or "").is_absolute():
        head_file = replace(head_file, profile=None)
    broken: Broken = {}
    if target_data is None:
        gate_file, mended = head_file or Settings(), {}
    else:
        gate_file, broken = salvage(target_data, f"{SETTINGS_FILE} of {target_name}")
        if broken and head_data is not None and head_file is None:
            raise BadSettings(next(iter(broken.values())) if head_data == target_data else head_problem)
        names = [name for key in broken for name in _meant_by(key, gate_file)]
        mended = {name: getattr(head_file, name) for name in names if head_file and name in _MENDABLE}
    base_file = gate_file if base_data is None else salvage(base_data).settings
    shared = {name: value for name, value in mended.items() if getattr(base_file, name) == getattr(gate_file, name)}
    gate_file, base_file = replace(gate_file, **mended), replace(base_file, **shared)
    of_gate, of_base, of_head = (
        override(file, request.overrides) for file in (gate_file, base_file, head_file or gate_file)
    )
    problems = dict(broken)
    profile = _given_profile(request)
    if profile is None:
        profile, of_profile = _profile(head if target_data is None else target, of_gate, head, of_head)
        problems |= {"profile": of_profile} if of_profile else {}
        head_problem = head_problem or _new_profile_problem(base, of_base, head, of_head)
    gate = Gate(of_gate, profile, target.commit, tuple(Repair(*problem) for problem in problems.items()))
    from_head = bool(mended) or (target_data is None and head_file is not None)
    return EffectiveSettings(gate, of_base, of_head, head_problem, edited, from_head)


def _unless_broken(data: bytes | None) -> tuple[Settings | None, str | None]:
    try:
        return None if data is None else parse(data), None
    except BadSettings as error:
        return None, str(error)


def _meant_by(key: str, salvaged: Settings) -> list[str]:
    """The settings that were lost with a broken key. A line that is no TOML could have held any."""
    unset = [name for name in _MENDABLE if getattr(salvaged, name) == getattr(Settings(), name)]
    if not key:
        return [name for name in unset if name in _HOW_TO_BUILD]
    return difflib.get_close_matches(key.replace("-", "_"), unset, n=1, cutoff=0.75)


def _given_profile(request: Request) -> Profile | None:
    return read_profile(Path(request.overrides["profile"])) if request.gives("profile") else None


def _profile(owner: _Version, gate: Settings, head: _Version, own: Settings) -> tuple[Profile | None, str | None]:
    """The gate's profile, or else what is wrong with it, provided that head's works."""
    try:
        return owner.profile(gate.profile), None
    except BadInput as error:
        if _problem_with_profile(head, own):
            raise
        return None, str(error)


def _new_profile_problem(base: _Version, of_base: Settings, head: _Version, own: Settings) -> str | None:
    """A fault that the base has too is not the change's."""
    problem = _problem_with_profile(head, own)
    return None if problem and own.profile == of_base.profile and _problem_with_profile(base, of_base) else problem


def _problem_with_profile(version: _Version, settings: Settings) -> str | None:
    try:
        version.profile(settings.profile)
    except BadInput as error:
        return str(error)
    return None
