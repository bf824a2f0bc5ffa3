"""The files of a folder, each once."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from kernelbot.binary.reading import blaming


def files_in(folder: Path) -> list[str]:
    """Relative and sorted. Links are followed, and a file that is also reached without one goes by its own name."""
    top = folder.resolve()
    # A link up the tree would bring in the folder's neighbours.
    seen = {str(path) for path in (top, *top.parents)}
    links: deque[str] = deque()

    def walk(prefix: str, real_folder: str) -> Iterator[str]:
        with blaming(folder / prefix), os.scandir(real_folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if entry.is_symlink():
                links.append(prefix + entry.name)
            elif entry.name != ".git":
                yield from visit(prefix + entry.name, entry)

    def visit(name: str, real: os.DirEntry[str] | Path) -> Iterator[str]:
        if os.fspath(real) not in seen:
            seen.add(os.fspath(real))
            if real.is_dir():
                yield from walk(f"{name}/", os.fspath(real))
            elif real.is_file():
                yield name

    files = list(walk("", str(top)))
    while links:
        link = links.popleft()
        with blaming(folder / link):
            files += visit(link, Path(os.path.realpath(folder / link)))
    return sorted(files)
