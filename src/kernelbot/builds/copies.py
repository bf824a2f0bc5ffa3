"""Finds the edited files that a build passed over for a copy outside its checkout, such as an installed header."""

from collections import defaultdict
from collections.abc import Sequence
from posixpath import basename

from xxhash import xxh3_128_hexdigest

from kernelbot.builds.recipe import Measurement
from kernelbot.git.changes import FileChange
from kernelbot.git.repository import Repository


def read_elsewhere(store: Repository, changes: Sequence[FileChange], head: Measurement) -> dict[str, str]:
    """The copy that head's compilers read, for each such file.

    A name alone is no evidence, so a copy also has the file's folders or the base's text. One with head's text is as
    good as the file.
    """
    namesakes = defaultdict(list)
    for path, digest in sorted((head.outside or {}).items()):
        namesakes[basename(path)].append((path, digest))
    graph = head.snapshot.graph
    read = graph.evidence.branches if graph and graph.evidence else {}
    copies = {}
    for change in changes:
        file = change.head_path
        if file and change.base_path and file not in read and basename(file) in namesakes:
            old, new = map(xxh3_128_hexdigest, change.contents(store))
            for path, digest in namesakes[basename(file)]:
                if digest != new and (digest == old or ("/" in file and path.endswith(f"/{file}"))):
                    copies[file] = path
    return copies
