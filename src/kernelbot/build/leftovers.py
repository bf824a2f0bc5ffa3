"""Makes sure that nothing from an earlier build lets this one skip its work, or passes for what it made."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from kernelbot.build import patterns
from kernelbot.build.recipe import Recipe
from kernelbot.git.working_tree import BUILD_FOLDER_SIGNS, COMPILED
from kernelbot.git.workspace import Checkout

LONG_AGO = 946_684_800
A_YEAR_LATER = LONG_AGO + 365 * 86400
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
    root, wanted = checkout.root, (*recipe.settings.binaries, *recipe.own_binaries)
    _cut_links(checkout, wanted)
    products = {path for path in patterns.files(wanted, root) if patterns.is_binary(path)}
    files = [root / file for file in checkout.files]
    programs = (path for path in files if patterns.is_named_like_a_binary(path) and patterns.is_binary(path))
    _backdate(programs, A_YEAR_LATER, root)
    for rank, path in enumerate((root / file for file in checkout.untracked), 1):
        if path in products or (not path.suffix and patterns.is_binary(path)):
            path.unlink()
        else:
            _backdate([path], LONG_AGO + rank, root)
    _backdate([*products, *(path for path in files if path.suffix in COMPILED)], LONG_AGO, root)
    return Leftovers(root, {path.resolve() for path in products}, (root / ".git/HEAD").stat().st_mtime)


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
            if patterns.is_binary(target) and patterns.leads_to(file, wanted):
                link.unlink()
        elif any(PurePath(pattern).is_relative_to(file) for pattern in wanted) or _is_build_folder(link):
            link.unlink()
            if file not in wanted or target.is_dir():
                link.mkdir()


def _is_build_folder(folder: Path) -> bool:
    has_products = any(any(folder.glob(sign)) for sign in (*BUILD_FOLDER_SIGNS, "*.o"))
    return has_products or bool(_BUILD_FOLDER_NAME.fullmatch(folder.name))
