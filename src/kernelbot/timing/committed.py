"""The profile that a repository's settings name. Every clone carries it, so it has to be small."""

import os
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path

from kernelbot.compare.profile import Profile
from kernelbot.git.folders import scratch_folder
from kernelbot.git.repository import Repository
from kernelbot.model.errors import BadInput
from kernelbot.timing import traces
from kernelbot.timing.traces import MAX_BYTES


def profile(user: Repository, commit: str | None, name: str) -> Profile:
    """A file or a folder of `commit`, or of the working tree."""
    name = os.path.normpath(name)
    return traces.shares(_in_commit(user, commit, name) if commit else _in_working_tree(user.root, name))


def _in_working_tree(root: Path, name: str) -> traces.Durations:
    if not ((root / name).is_file() or (root / name).is_dir()):
        raise _absent(name, "the working tree")
    files = {file: os.path.relpath(file, root) for file in traces.files_at([root / name])}
    _refuse_large((file.stat().st_size for file in files), name)
    return traces.durations(files, name)


def _in_commit(user: Repository, commit: str, name: str) -> traces.Durations:
    """SQLite reads only from a file."""
    prefix = f"{name}/".removeprefix("./")
    inside = [] if user.size(commit, name) else [file for file in user.entries(commit).files if file.startswith(prefix)]
    names = traces.ranks(inside, name) if inside else [name]
    _refuse_large((user.size(commit, each) for each in names), name)
    with scratch_folder(None) as folder:
        copies = {folder / f"{number}{Path(each).suffix}": each for number, each in enumerate(names)}
        for copy, each in copies.items():
            if (data := user.read(commit, each)) is None:
                raise _absent(each, f"commit {commit[:7]}")
            copy.write_bytes(data)
        return traces.durations(copies, name)


def _refuse_large(sizes: Iterable[int], name: str) -> None:
    if any(total > MAX_BYTES for total in accumulate(sizes)):
        raise BadInput(
            f"{name} is larger than {MAX_BYTES >> 20} MiB. "
            f"Reduce it with `kernelbot profile {name} -o profile.csv`, and set `profile` to that."
        )


def _absent(name: str, where: str) -> BadInput:
    return BadInput(f"The profile {name} is not in {where}. Commit it, or pass --profile.")
