"""Finds and reads the binaries that a build made."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from kernelbot.binary.containers import recognises
from kernelbot.binary.scan import scan
from kernelbot.build.recipe import Recipe
from kernelbot.git.workspace import COMPILED, Checkout
from kernelbot.model.errors import BadInput
from kernelbot.model.snapshot import Snapshot

_LONG_AGO = 946_684_800


def age_leftovers(recipe: Recipe, checkout: Checkout) -> set[Path]:
    """Backdates the binaries and objects that came with the checkout, so that Make remakes them and it shows."""
    patterns = (*recipe.settings.binaries, *recipe.own_binaries)
    matched = [path for pattern in patterns for path in _expand(pattern, checkout.root)]
    candidates = {file for path in matched for file in (path.rglob("*") if path.is_dir() else [path])}
    leftovers = {path for path in candidates if _is_binary(path)}
    leftovers.update(checkout.root / file for file in checkout.files if file.endswith(COMPILED))
    inside = {real for path in leftovers if (real := path.resolve()).is_relative_to(checkout.root) and real.exists()}
    for path in inside:
        os.utime(path, (_LONG_AGO, _LONG_AGO))
    return inside


def read(recipe: Recipe, root: Path, leftovers: set[Path]) -> Snapshot:
    """Raises BadInput."""
    stale = {path for path in leftovers if path.exists() and path.stat().st_mtime == _LONG_AGO}

    def made(pattern: str) -> list[Path]:
        return [path for path in _products(pattern, root) if path.resolve() not in stale]

    patterns = list(recipe.settings.binaries)
    if recipe.own_binaries:
        # A side whose own settings name other binaries has renamed or removed one of the gate's, or predates it.
        kept = [pattern for pattern in patterns if pattern in recipe.own_binaries or made(pattern)]
        patterns = patterns if kept == patterns else list(dict.fromkeys([*kept, *recipe.own_binaries]))
    found = {pattern: made(pattern) for pattern in patterns}
    missing = [pattern for pattern, paths in found.items() if not paths]
    # The base may lack a binary that the change adds.
    if missing and (recipe.side == "head" or len(missing) == len(found)):
        raise BadInput(_nothing_matches(missing[0], root))
    snapshot = scan(sorted({path for paths in found.values() for path in paths}), root=root)
    fresh = tuple(binary for binary in snapshot.binaries if (root / binary.path).resolve() not in stale)
    if snapshot.binaries and not fresh:
        raise BadInput(_nothing_matches(patterns[0], root))
    old = {binary.path for binary in snapshot.binaries} - {binary.path for binary in fresh}
    return replace(
        snapshot, binaries=fresh, kernels=[kernel for kernel in snapshot.kernels if kernel.binary not in old]
    )


def _expand(pattern: str, root: Path) -> list[Path]:
    if (root / pattern).exists():
        return [root / pattern]
    # Only the `glob` module reads `**` and hidden files as a shell does.
    return [root / path for path in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207


def _products(pattern: str, root: Path) -> Sequence[Path]:
    """A wildcard passes over scripts and data. A file that is named outright must be readable."""
    paths = _expand(pattern, root)
    if paths == [root / pattern]:
        return paths
    return [path for path in paths if path.is_dir() or _is_binary(path) or _is_empty_program(path)]


def _is_binary(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return recognises(file.read(256))


def _is_empty_program(path: Path) -> bool:
    """What a failed link leaves behind."""
    return path.is_file() and not path.stat().st_size and os.access(path, os.X_OK)


def _nothing_matches(pattern: str, root: Path) -> str:
    if _products(pattern, root):
        return f"`{pattern}` came with the checkout, and the build did not write it. Check `build` and `binaries`."
    programs = sorted(str(path.relative_to(root)) for path in _programs(root))
    hint = f" The build left {', '.join(f'`{program}`' for program in programs[:3])}." if programs else ""
    return f"no binary matches `{pattern}`.{hint} Check `binaries`, which is relative to the repository's top."


def _programs(root: Path) -> Iterator[Path]:
    for path in root.rglob("*"):
        if "CMakeFiles" not in path.parts and os.access(path, os.X_OK) and _is_binary(path):
            yield path
