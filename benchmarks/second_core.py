"""Times `kernelbot scan` with and without its second process, and prints a Markdown table.

Needs two idle cores, and the corpus from benchmarks/download.
"""

import argparse
import shlex
import sys
import tempfile
from pathlib import Path

from scan_and_diff import measure, row

PROGRAM = "from kernelbot.binary import forking; forking.can_fork = lambda: {}; from kernelbot.cli import main; main()"


def scan(library: Path, forks: bool) -> str:
    return "exec " + shlex.join([sys.executable, "-c", PROGRAM.format(forks), "scan", str(library)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--runs", type=int, default=7)
    options = parser.parse_args()
    row("`scan`", "One process", "Two", "Time saved")
    row(*["---"] * 4)
    with tempfile.TemporaryDirectory() as work:
        for name in ("rocsparse", "ggml"):
            library = options.corpus.absolute() / name
            one, two = measure([scan(library, False), scan(library, True)], Path(work), options.runs)
            row(name, one, two, f"{1 - two.seconds / one.seconds:.0%}")


if __name__ == "__main__":
    main()
