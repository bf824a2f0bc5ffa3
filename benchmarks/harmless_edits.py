"""Compares seeded pairs of harmless edits, with and without their sources, and prints every false alarm.

Run it from the repository's top as `python -m benchmarks.harmless_edits WORK`, with the compilers on PATH.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

from tests.support import harmless


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="keeps the builds, so that a second run only judges")
    for language, count in (("hip", 190), ("c", 70), ("fortran", 50)):
        parser.add_argument(f"--{language}", type=int, default=count, metavar="PAIRS")
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--amd", action="store_true", help="link with AMD's LLVM, which leaves HIP out")
    options = parser.parse_args()
    totals: Counter[str] = Counter()
    for language in ("c", "fortran") if options.amd else harmless.TARGETS:
        for seed in range(options.first, options.first + getattr(options, language)):
            sample = harmless.sample(language, seed, capped=options.amd)
            folder = options.work.absolute() / f"{language}-{seed}{'-amd' * options.amd}"
            totals["pairs"] += 1
            for command, result in harmless.results(sample, folder):
                totals[f"kernels read by {command}"] += sum("code" in pair for pair in result["pairs"])
                for alarm in harmless.alarms(result):
                    totals["false alarms"] += 1
                    print(f"{language} {seed} ({', '.join(sample.edits)}), {command}: {alarm}", flush=True)
    print(", ".join(f"{count:,} {what}" for what, count in ({"false alarms": 0} | totals).items()))
    sys.exit(bool(totals["false alarms"]))


if __name__ == "__main__":
    main()
