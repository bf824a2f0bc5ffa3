"""Finds and reads the binaries that a build made."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from kernelbot.binary.scan import scan
from kernelbot.build import patterns
from kernelbot.build.leftovers import Leftovers
from kernelbot.build.measurement import Measurement
from kernelbot.build.recipe import Recipe
from kernelbot.model.errors import BadInput
from kernelbot.model.settings import SETTINGS_FILE
from kernelbot.model.snapshot import Snapshot


def read(recipe: Recipe, leftovers: Leftovers) -> Measurement:
    """Raises BadInput."""
    root, wanted = leftovers.root, _wanted(recipe, leftovers)
    missing = tuple(pattern for pattern in wanted if not _made(pattern, leftovers))
    # The base may lack a binary that the change adds.
    if missing and (recipe.side == "head" or len(missing) == len(wanted)):
        raise BadInput(_nothing_matches(missing[0], root))
    blanks = [path for path in patterns.files(wanted, root) if patterns.is_blank(path) and not leftovers.holds(path)]
    names = {path: str(path.relative_to(root)) for path in blanks}
    if program := next(filter(patterns.is_named_like_a_binary, blanks), None):
        raise BadInput(blank_program(names[program]))
    snapshot = _scan(wanted, leftovers)
    if recipe.side == "head" and not set(recipe.own_binaries) <= set(wanted):
        _try_own_binaries(recipe.own_binaries, leftovers, expect_kernels=bool(snapshot.kernels))
    return Measurement(snapshot=snapshot, unmatched=missing, blanks=tuple(names.values()))


def blank_program(name: str) -> str:
    return f"`{name}` is empty or holds only zeros. Check that its link finished, and that the disk has room."


def _wanted(recipe: Recipe, leftovers: Leftovers) -> Sequence[str]:
    """A side whose own settings name other binaries has renamed or removed one of the gate's, or predates it."""
    of_the_gate, own = recipe.settings.binaries, recipe.own_binaries
    kept = tuple(pattern for pattern in of_the_gate if pattern in own or not own or _made(pattern, leftovers))
    return kept if kept == of_the_gate else tuple(dict.fromkeys([*kept, *own]))


def _try_own_binaries(own: Sequence[str], leftovers: Leftovers, *, expect_kernels: bool) -> None:
    """Once the change is merged they are the gate, which then has to work."""
    try:
        if missing := next((pattern for pattern in own if not _made(pattern, leftovers)), None):
            raise BadInput(_nothing_matches(missing, leftovers.root))
        if not _scan(own, leftovers).kernels and expect_kernels:
            raise BadInput("none of them holds a GPU kernel. Name the binaries that do.")
    except BadInput as error:
        raise BadInput(f"the `binaries` that this change sets in {SETTINGS_FILE} do not work: {error}") from error


def _scan(wanted: Sequence[str], leftovers: Leftovers) -> Snapshot:
    root = leftovers.root
    snapshot = scan(sorted({path for pattern in wanted for path in _made(pattern, leftovers)}), root=root)
    old = {binary.path for binary in snapshot.binaries if _is_leftover(root / binary.path, leftovers)}
    if old and len(old) == len(snapshot.binaries):
        raise BadInput(_nothing_matches(wanted[0], root))
    return replace(
        snapshot,
        binaries=tuple(binary for binary in snapshot.binaries if binary.path not in old),
        kernels=[kernel for kernel in snapshot.kernels if kernel.binary not in old],
    )


def _made(pattern: str, leftovers: Leftovers) -> list[Path]:
    return [path for path in _products(pattern, leftovers.root) if not _is_leftover(path, leftovers)]


def _is_leftover(path: Path, leftovers: Leftovers) -> bool:
    return path.is_file() and leftovers.holds(path)


def _products(pattern: str, root: Path) -> Sequence[Path]:
    """A wildcard passes over scripts and data. A file that is named outright must be readable."""
    paths = patterns.expand(pattern, root)
    if paths == [root / pattern]:
        return paths
    return [path for path in paths if path.is_dir() or patterns.is_binary(path)]


def _nothing_matches(pattern: str, root: Path) -> str:
    if _products(pattern, root):
        return f"`{pattern}` was there before the build, which did not write it. Check `build` and `binaries`."
    if blank := next(filter(patterns.is_blank, patterns.expand(pattern, root)), None):
        return blank_program(str(blank.relative_to(root)))
    programs = sorted(str(path.relative_to(root)) for path in _programs(root))
    hint = f" The build left {', '.join(f'`{program}`' for program in programs[:3])}." if programs else ""
    return f"no binary matches `{pattern}`.{hint} Check `binaries`, which is relative to the repository's top."


def _programs(root: Path) -> Iterator[Path]:
    for path in root.rglob("*"):
        if "CMakeFiles" not in path.parts and os.access(path, os.X_OK) and patterns.is_binary(path):
            yield path
