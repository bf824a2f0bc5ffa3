"""Compares seeded pairs of harmless edits, with and without their sources, and prints every false alarm.

Run it from the repository's top as `python -m benchmarks.harmless_edits WORK`, with the compilers on PATH.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

from tests.support import harmless

_PAIRS = {"hip": 190, "c": 70, "fortran": 50}
_GRID_FILES = {"hip": 6, "c": 2, "fortran": 4}
_GRIDS_IN_A_FILE = 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="keeps the builds, so that a second run only judges")
    for language in harmless.TARGETS:
        parser.add_argument(f"--{language}", type=int, metavar="FILES")
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--amd", action="store_true", help="link with AMD's LLVM, which leaves HIP out")
    parser.add_argument(
        "--grids",
        action="store_true",
        help=f"edit the indexing, tiles and launches of {_GRIDS_IN_A_FILE} kernels a file",
    )
    options = parser.parse_args()
    totals: Counter[str] = Counter()
    for language in ("c", "fortran") if options.amd else harmless.TARGETS:
        files = getattr(options, language)
        files = (_GRID_FILES if options.grids else _PAIRS)[language] if files is None else files
        for seed in range(options.first, options.first + files):
            if options.grids:
                sample = harmless.grid_sample(language, seed, _GRIDS_IN_A_FILE, capped=options.amd)
            else:
                sample = harmless.sample(language, seed, capped=options.amd)
            name = f"{language}-{seed}{'-grids' * options.grids}{'-amd' * options.amd}"
            totals["pairs"] += _GRIDS_IN_A_FILE if options.grids else 1
            for command, result in harmless.results(sample, options.work.absolute() / name):
                totals[f"kernels read by {command}"] += sum("code" in pair for pair in result["pairs"])
                for alarm in harmless.alarms(result):
                    totals["false alarms"] += 1
                    edits = [edit for edit in sample.edits if ":" not in edit or f"{edit.partition(':')[0]}`" in alarm]
                    print(f"{name} ({', '.join(edits)}), {command}: {alarm}", flush=True)
    print(", ".join(f"{count:,} {what}" for what, count in ({"false alarms": 0} | totals).items()))
    sys.exit(bool(totals["false alarms"]))


if __name__ == "__main__":
    main()
