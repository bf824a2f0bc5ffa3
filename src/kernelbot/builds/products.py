"""Finds and reads the binaries that a build made, and never those that an earlier one left."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePath, PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.binary.containers import recognises
from kernelbot.binary.scan import BUILT_HOST_CODE, scan
from kernelbot.builds.recipe import Measurement, Recipe
from kernelbot.git.workspace import BUILD_FOLDER_SIGNS, COMPILED, Checkout
from kernelbot.model.errors import BadInput
from kernelbot.model.snapshot import Snapshot
from kernelbot.settings.paths import alternatives
from kernelbot.settings.schema import SETTINGS_FILE

LONG_AGO = 946_684_800
A_YEAR_LATER = LONG_AGO + 365 * 86400

_HEAD = 256
_LIBRARY_NAME = re.compile(r"\.(so(\.\d+)*|a|co|hsaco|hipfb|out|exe|x)$")
_BUILD_FOLDER_NAME = re.compile(r"[._]?(cmake-)?(build|obj|objs|out)([-_.].*)?", re.IGNORECASE)


class Leftovers(NamedTuple):
    root: Path
    products: set[Path]  # Those that came with the checkout, by their real paths.
    cleared: float  # When, by the file system's clock.

    def holds(self, path: Path) -> bool:
        """Whether the build left this file as it found it, in the checkout or behind a link that leads out of it."""
        real, modified = path.resolve(), path.stat().st_mtime
        if real.is_relative_to(self.root):
            return real in self.products and modified == LONG_AGO
        return modified < self.cleared


def clear(recipe: Recipe, checkout: Checkout) -> Leftovers:
    """Make goes by age. What may be a product becomes older than what may be its source, and sources stay new."""
    root, wanted = checkout.root, recipe.all_binaries
    _cut_links(checkout, wanted)
    products = {path for path in matched_files(wanted, root) if is_binary(path)}
    files = [root / file for file in checkout.files]
    programs = (path for path in files if is_named_like_a_binary(path) and is_binary(path))
    _backdate(programs, A_YEAR_LATER, root)
    for rank, path in enumerate((root / file for file in checkout.untracked), 1):
        if path in products or (not path.suffix and is_binary(path)):
            path.unlink()
        else:
            _backdate([path], LONG_AGO + rank, root)
    _backdate([*products, *(path for path in files if path.suffix in COMPILED)], LONG_AGO, root)
    return Leftovers(root, {path.resolve() for path in products}, (root / ".git/HEAD").stat().st_mtime)


def read(recipe: Recipe, leftovers: Leftovers) -> Measurement:
    """Raises BadInput."""
    root, wanted = leftovers.root, _wanted(recipe, leftovers)
    missing = tuple(pattern for pattern in wanted if not _made(pattern, leftovers))
    # The base may lack a binary that the change adds.
    if missing and (recipe.side == "head" or len(missing) == len(wanted)):
        raise BadInput(_nothing_matches(missing[0], root))
    blanks = [path for path in matched_files(wanted, root) if is_blank(path) and not leftovers.holds(path)]
    names = {path: str(path.relative_to(root)) for path in blanks}
    if program := next(filter(is_named_like_a_binary, blanks), None):
        raise BadInput(blank_program(names[program]))
    snapshot = _scan(wanted, leftovers)
    if recipe.side == "head" and not set(recipe.own_binaries) <= set(wanted):
        _try_own_binaries(recipe.own_binaries, leftovers, expect_kernels=bool(snapshot.kernels))
    return Measurement(snapshot=snapshot, unmatched=missing, blanks=tuple(names.values()))


def blank_program(name: str) -> str:
    return f"`{name}` is empty or holds only zeros. Check that its link finished, and that the disk has room."


def expand(pattern: str, root: Path) -> list[Path]:
    if (root / pattern).exists():
        return [root / pattern]
    # Only the `glob` module reads `**` and hidden files as a shell does.
    found = (glob.glob(each, root_dir=root, recursive=True) for each in alternatives(pattern))  # noqa: PTH207
    return [root / path for paths in found for path in paths]


def matched_files(patterns: Iterable[str], root: Path) -> Iterator[Path]:
    """Those that the patterns match, and those in the folders that they match."""
    for path in (path for pattern in patterns for path in expand(pattern, root)):
        yield from filter(Path.is_file, path.rglob("*") if path.is_dir() else [path])


def leads_to(path: str, patterns: Iterable[str]) -> bool:
    """Whether a pattern names `path`, a folder above it or something below it."""
    parts = PurePosixPath(path).parts
    spelt_out = (PurePosixPath(each).parts for pattern in patterns for each in alternatives(pattern))
    return any(steps and steps[0] != "**" and all(map(fnmatchcase, parts, steps)) for steps in spelt_out)


def is_binary(path: Path) -> bool:
    return recognises(_head(path) or b"")


def is_named_like_a_binary(path: Path) -> bool:
    return os.access(path, os.X_OK) or bool(_LIBRARY_NAME.search(path.name))


def is_blank(path: Path) -> bool:
    """Empty or filled with zeros, as a failed link or a full disk leaves a file."""
    head = _head(path)
    return head is not None and not head.strip(b"\0")


def _head(path: Path) -> bytes | None:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return None
    with path.open("rb") as file:
        return file.read(_HEAD)


def _backdate(paths: Iterable[Path], time: int, root: Path) -> None:
    for path in paths:
        if path.exists() and path.resolve().is_relative_to(root):
            os.utime(path, (time, time))


def _cut_links(checkout: Checkout, wanted: Sequence[str]) -> None:
    """Through a link that leads out of the checkout, both sides would build in one folder. Links to inputs stay."""
    root = checkout.root
    for file in checkout.files:
        link = root / file
        if not link.is_symlink() or link.resolve().is_relative_to(root):
            continue
        target = link.resolve()
        if target.is_file():
            if is_binary(target) and leads_to(file, wanted):
                link.unlink()
        elif any(PurePath(pattern).is_relative_to(file) for pattern in wanted) or _is_build_folder(link):
            link.unlink()
            if file not in wanted or target.is_dir():
                link.mkdir()


def _is_build_folder(folder: Path) -> bool:
    has_products = any(any(folder.glob(sign)) for sign in (*BUILD_FOLDER_SIGNS, "*.o"))
    return has_products or bool(_BUILD_FOLDER_NAME.fullmatch(folder.name))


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
    paths = sorted({path for pattern in wanted for path in _made(pattern, leftovers)})
    snapshot = scan(paths, root=root, host_code=BUILT_HOST_CODE)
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
    paths = expand(pattern, root)
    if paths == [root / pattern]:
        return paths
    return [path for path in paths if path.is_dir() or is_binary(path)]


def _nothing_matches(pattern: str, root: Path) -> str:
    if _products(pattern, root):
        return f"`{pattern}` was there before the build, which did not write it. Check `build` and `binaries`."
    if blank := next(filter(is_blank, expand(pattern, root)), None):
        return blank_program(str(blank.relative_to(root)))
    programs = sorted(str(path.relative_to(root)) for path in _programs(root))
    hint = f" The build left {', '.join(f'`{program}`' for program in programs[:3])}." if programs else ""
    return f"no binary matches `{pattern}`.{hint} Check `binaries`, which is relative to the repository's top."


def _programs(root: Path) -> Iterator[Path]:
    for path in root.rglob("*"):
        if "CMakeFiles" not in path.parts and os.access(path, os.X_OK) and is_binary(path):
            yield path
