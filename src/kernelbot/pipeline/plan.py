"""Decides which two commits are compared, and whose settings apply to what."""

import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.build.recipe import Recipe, SideName
from kernelbot.git.repository import GitError, Repository
from kernelbot.model import settings_file
from kernelbot.model.errors import BadSettings
from kernelbot.model.settings import SETTINGS_FILE, Settings

_OWN_COMMANDS = ("build", "setup", "prepare", "compiler")
_LOCAL_TO_THE_MACHINE = ("launcher", "work_dir", "parallel", "profile")


@dataclass(frozen=True)
class Request:
    repository: Path  # Any folder of the user's checkout.
    base: str
    head: str | None = None  # None is the working tree.
    overrides: Mapping[str, object] = field(default_factory=dict)  # By the fields of `Settings`.
    config: Path | None = None  # Stands in for every commit's settings file.
    exact_base: bool = False  # `base` is the commit to build, and not a branch to find the merge base with.
    gate: str | None = None  # The commit whose settings judge the change. By default `base`.
    cache: Path | None = None
    handover: Path | None = None  # Where the steps of one run leave outcomes for each other.
    store_base: bool = True  # Whether `compare` may write to the cache.
    logs: Path | None = None


class Plan(NamedTuple):
    base: Recipe
    head: Recipe
    gate: Settings
    gate_commit: str
    base_follows_head: bool  # The base is built with settings that the change wrote.
    settings_edited: bool
    broken_settings: str | None  # What is wrong with head's file.


def make_plan(request: Request, user: Repository, store: Repository, head: str) -> Plan:
    """`head` is a commit in `store`."""
    base = _base_commit(request, user)
    gate_commit = user.commit(request.gate or request.base)
    broken = None
    gate_file: Settings | None
    base_file: Settings | None
    head_file: Settings | None
    if request.config:
        gate_file = base_file = head_file = settings_file.load(request.config)
    else:
        gate_file = _settings_at(user, gate_commit, request.gate or request.base)
        base_file = _unless_broken(user, base)[0]
        head_file, broken = _unless_broken(store, head)
    if gate_file is None:
        gate_commit = head
    # A commit that has no file, or a broken one, borrows the gate's.
    fallback = gate_file or head_file or Settings()
    gate = settings_file.override(fallback, request.overrides)

    def recipe(side: SideName, commit: str, file: Settings | None) -> Recipe:
        own = settings_file.override(file or fallback, request.overrides)
        commands = {name: getattr(own, name) for name in _OWN_COMMANDS}
        return Recipe(side, commit, store.tree(commit), replace(gate, **commands), own.binaries)

    return Plan(
        base=recipe("base", base, base_file),
        head=recipe("head", head, head_file),
        gate=gate,
        gate_commit=gate_commit,
        base_follows_head=gate_file is None and head_file is not None,
        settings_edited=store.read(base, SETTINGS_FILE) != store.read(head, SETTINGS_FILE),
        broken_settings=broken,
    )


def work_dir(request: Request, user: Repository) -> Path | None:
    """Needed before the plan, since the copy of the working tree is kept there."""
    if flag := request.overrides.get("work_dir"):
        return Path(str(flag))
    gate = request.gate or request.base
    file = settings_file.load(request.config) if request.config else _settings_at(user, user.commit(gate), gate)
    if file is None and request.head:
        file = _unless_broken(user, user.commit(request.head))[0]
    elif file is None:
        with suppress(BadSettings):
            file = settings_file.load(user.root / SETTINGS_FILE)
    if not (file and file.work_dir):
        return None
    folder = os.path.expanduser(os.path.expandvars(file.work_dir))  # noqa: PTH111
    if "$" in folder:
        raise BadSettings(f"`work-dir` is `{file.work_dir}`, which names a variable that is not set. Pass --work-dir.")
    return user.root / folder


def check(recipe: Recipe, user: Repository) -> None:
    """Refuses settings that a build would need, before it takes hours."""
    settings = recipe.settings
    for key, value, example in (("build", settings.build, "make"), ("binaries", settings.binaries, "build/app")):
        if not value:
            raise BadSettings(
                f"`{key}` is not set for the {recipe.side}. Pass --{key}, or write "
                f'{key} = "{example}" in {SETTINGS_FILE}; `kernelbot init` writes that file.'
            )
    for pattern in (*settings.binaries, *recipe.own_binaries):
        if not pattern.strip() or pattern.startswith(("/", "~")) or ".." in Path(pattern).parts:
            raise BadSettings(
                f"`binaries` cannot be `{pattern}`. Each side is built in a checkout of its own, "
                "so give a path inside the repository, such as `build/app`."
            )
    for path in re.findall(rf"{re.escape(str(user.root))}(?:/[\w./+-]*)?(?![\w.+-])", settings.build or ""):
        if user.ask("ls-files", "--", path):
            raise BadSettings(
                f"`build` names {path}, which is in your own checkout, so both sides would be built from the same "
                "files. Use a relative path, or `$PWD` in single quotes."
            )
    option = settings.stabilize_option
    if not option.strip() or not all(word.startswith("-") for word in option.split()) or "-Xoffload" in option:
        raise BadSettings(
            f"`stabilize-option` cannot be `{option}`. Give the LLVM option alone, as `-name=value`, "
            "without `-Xoffload-linker` or `-mllvm`."
        )


def reproduce(request: Request, plan: Plan) -> str:
    """The command that repeats the comparison in a clone."""
    words = ["kernelbot", "compare", "--base", plan.base.commit[:12]]
    words += ["--head", plan.head.commit[:12]] if request.head else []
    words += ["--config", str(request.config)] if request.config else []
    for name, value in request.overrides.items():
        flag = name.replace("_", "-")
        if name in _LOCAL_TO_THE_MACHINE or value in (None, ""):
            continue
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
            continue
        for item in value if isinstance(value, list | tuple) else [value]:
            words += [f"--{flag}={item}"] if str(item).startswith("-") else [f"--{flag}", str(item)]
    return shlex.join(words)


def _base_commit(request: Request, user: Repository) -> str:
    tip = user.commit(request.base)
    if request.exact_base:
        return tip
    heads = [user.commit(request.head or "HEAD")]
    if request.head is None and user.has("MERGE_HEAD"):  # The working tree already holds the other branch's work.
        heads.append(user.commit("MERGE_HEAD"))
    if merge_base := user.ask("merge-base", tip, *heads):
        return merge_base
    if tip in user.parents(heads[0]):
        return tip
    raise GitError(
        f"`{request.base}` and `{request.head or 'HEAD'}` have no common ancestor here. "
        "If the clone is shallow, run `git fetch --unshallow`."
    )


def _settings_at(repository: Repository, commit: str, name: str) -> Settings | None:
    data = repository.read(commit, SETTINGS_FILE)
    return None if data is None else settings_file.parse(data, f"{SETTINGS_FILE} of {name}")


def _unless_broken(repository: Repository, commit: str) -> tuple[Settings | None, str | None]:
    data = repository.read(commit, SETTINGS_FILE)
    try:
        return None if data is None else settings_file.parse(data), None
    except BadSettings as error:
        return None, str(error)
