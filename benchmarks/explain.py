"""How close `explain` comes to the compiler's counts, and how long it takes on a large library.

Run it from the repository's top as `python -m benchmarks.explain CORPUS WORK`, with the compilers on PATH and the
corpus from benchmarks/download.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.support import harmless
from tests.support.explained import every_side, of_many_shapes

KERNELBOT = Path(sys.executable).with_name("kernelbot")
ROCSPARSE_KERNELS = ("csrmv", "bsrmm", "csrgemm", "gtsv")


def accuracy(title: str, sides: list[dict]) -> None:
    shares = [side["peak"]["vgpr"] / side["kernel"]["vgpr"] for side in sides if side["kernel"]["vgpr"]]
    rests = [side["other_scratch"] for side in sides if side["kernel"]["scratch"]]
    print(
        f"{title}: {len(shares)} kernels on {len({side['target'] for side in sides})} targets. "
        f"The peak is at a median {statistics.median(shares):.0%} of the count, and at most {max(shares):.0%}. "
        f"{len(rests)} have scratch, of which the frames leave {min(rests, default=0)} to {max(rests, default=0)} B.",
        flush=True,
    )


def openmp_sides(work: Path, seeds: int) -> list[dict]:
    sides = []
    for language in "c", "fortran":
        for seed in range(seeds):
            sample, folder = harmless.sample(language, seed), work / f"{language}-{seed}"
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in sample.head.items():
                (folder / name).write_text(text)
            subprocess.run(sample.build, shell=True, cwd=folder, check=True)
            sides += every_side(
                folder / "app", [target for target in harmless.TARGETS[language] if target in sample.build]
            )
    return sides


def seconds(*arguments: object, runs: int) -> float:
    times = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        subprocess.run([KERNELBOT, *map(str, arguments)], stdout=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    library = options.corpus / "rocsparse"

    accuracy("HIP", every_side(of_many_shapes(options.work / "shapes")))
    accuracy("OpenMP in C and Fortran", openmp_sides(options.work, seeds=8))
    print(f"`scan` of rocSPARSE: {seconds('scan', library, runs=options.runs):.1f} s")
    for name in ROCSPARSE_KERNELS:
        print(f"`explain {name} --top 1`: {seconds('explain', name, library, '--top', 1, runs=options.runs):.1f} s")


if __name__ == "__main__":
    main()
