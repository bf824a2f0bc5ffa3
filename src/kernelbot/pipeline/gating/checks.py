"""What can be seen to be wrong with settings before a build takes hours."""

import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from kernelbot.builds import provenance
from kernelbot.git.repository import Repository
from kernelbot.model.errors import BadSettings
from kernelbot.settings import paths
from kernelbot.settings.schema import SETTINGS_FILE, Settings

CHECKED = ("build", "binaries", "paths", "stabilize_option", "work_dir")


def problems(settings: Settings, user: Repository, names: Iterable[str] = CHECKED) -> dict[str, str]:
    """By the field of each setting that is wrong."""
    found = {}
    for name in names:
        try:
            _CHECKS[name](settings, user)
        except BadSettings as error:
            found[name] = str(error)
    return found


def work_folder(settings: Settings, user: Repository) -> Path | None:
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
    "work_dir": work_folder,
}
