"""The files of a folder, each once."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from kernelbot.binary.reading import blaming


def files_in(folder: Path) -> list[Path]:
    """Sorted. Links are followed, and a file that is also reached without one goes by its own name."""
    top = folder.resolve()
    # A link up the tree would bring in the folder's neighbours.
    seen = {top, *top.parents}
    links: deque[Path] = deque()

    def walk(parent: Path, real_parent: Path) -> Iterator[Path]:
        with blaming(parent), os.scandir(parent) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if entry.is_symlink():
                links.append(parent / entry.name)
            elif entry.name != ".git":
                yield from visit(parent / entry.name, real_parent / entry.name, entry)

    def visit(path: Path, real: Path, kind: "os.DirEntry[str] | Path") -> Iterator[Path]:
        if real not in seen:
            seen.add(real)
            if kind.is_dir():
                yield from walk(path, real)
            elif kind.is_file():
                yield path

    files = list(walk(folder, top))
    while links:
        link = links.popleft()
        with blaming(link):
            files += visit(link, Path(os.path.realpath(link)), link)
    return sorted(files)
