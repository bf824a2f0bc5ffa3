"""What reading machine code costs, as a Markdown table.

Needs Linux, gpu-clang and llvm-objdump on PATH, and the corpus from benchmarks/download. docs/figures.md has the
method.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import time
from pathlib import Path

import many_kernels
from scan_and_diff import KERNELBOT, kernelbot, measure, row

from kernelbot import isa
from kernelbot.binary.objects import store
from kernelbot.binary.scan import scan
from kernelbot.compare.matching.match import match
from kernelbot.model import documents
from kernelbot.model.result import Result

LIBRARIES = (
    ("bitsandbytes 0.49.2, ROCm 6.2 to 7.2", "bnb-0.49.2-rocm62", "bnb-0.49.2"),
    ("JAX 0.11.2 to 0.12.0", "jax-0.11.2", "jax-0.12.0"),
)


def one_edit(work: Path, runs: int) -> None:
    """What `compare` does beyond the counters when its base is cached: it stores head's code, and reads both."""
    base, head = many_kernels.build(500, work)
    before, after = scan([base]), scan([head])
    pairs, cached = match(before, after), store(work, before, work / "base.code")
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        disassembler = isa.find_disassembler(None, os.environ)
        inspected, reading = isa.inspect(pairs, cached, store(work, after, work / "head.code"), disassembler)
        times.append(time.perf_counter() - start)
    read = f"{sum(bool(pair.code) for pair in inspected)} kernels, {reading.bytes_read:,} B"
    row("One file's edit in 500 OpenMP kernels", f"adds {statistics.median(times):.2f} s", "", read, "")


def library(title: str, sides: list[Path], work: Path, runs: int, other: Path | None) -> None:
    commands = [
        kernelbot("diff", *sides),
        *([f"exec {shlex.join(map(str, [other, 'diff', *sides]))}"] if other else []),
    ]
    ours, *others = measure(commands, work, runs)
    stored = work / "result.json"
    subprocess.run([KERNELBOT, "diff", *sides, "-o", stored], stdout=subprocess.DEVNULL, check=False)
    report = subprocess.run([KERNELBOT, "render", stored, "--format", "markdown"], capture_output=True, text=True)
    result = documents.decode(stored.read_bytes(), Result, str(stored))
    assert result.reading
    read = sum(bool(pair.code) for pair in result.pairs)
    changed = read + sum(len(unread.pairs) for unread in result.reading.unread)
    row(
        title,
        ours,
        others[0] if others else "",
        f"{read:,} of {changed:,} kernels, {result.reading.bytes_read / 1e6:.1f} MB",
        f"{sum(finding.severity == 'warn' for finding in result.findings)} warnings, {len(report.stdout):,} characters",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("work", type=Path, help="keeps the generated binaries, and needs 1 GB free")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--beside", type=Path, metavar="KERNELBOT", help="an earlier release, to time in turn")
    options = parser.parse_args()
    corpus, work = options.corpus.absolute(), options.work.absolute()
    work.mkdir(parents=True, exist_ok=True)

    row("Comparison", "Cost", "Release 1.0, which reads no code", "Read", "Report")
    row(*["---"] * 5)
    one_edit(work, options.runs)
    for title, *names in LIBRARIES:
        library(title, [corpus / name for name in names], work, options.runs, options.beside)


if __name__ == "__main__":
    main()
