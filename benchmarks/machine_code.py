"""What reading machine code costs, as a Markdown table.

Needs Linux, gpu-clang, gpu-hip and llvm-objdump on PATH, and the corpus from benchmarks/download. docs/figures.md
has the method.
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
from kernelbot.binary.objects import scanned_at, store
from kernelbot.binary.scan import scan
from kernelbot.compare.matching.match import match
from kernelbot.model import documents
from kernelbot.model.result import Result

LIBRARIES = (
    ("bitsandbytes 0.49.2, ROCm 6.2 to 7.2", "bnb-0.49.2-rocm62", "bnb-0.49.2"),
    ("JAX 0.11.2 to 0.12.0", "jax-0.11.2", "jax-0.12.0"),
)

_STAGES = 40
_STAGED = """struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
__attribute__((global)) void staged(const float *x, float *y, const int *m, int n) {
int i = __builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x();
float s = 1;
%s}
"""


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


def one_large_kernel(work: Path, runs: int) -> None:
    """Its loops and its addresses all change, so both sides are followed through the whole of it."""
    costs, sizes = [], []
    for stages in (_STAGES, 10 * _STAGES):
        base, head = (_staged(work / f"staged-{stages}-{stride}", stages, stride) for stride in ("1", "n"))
        pairs, times = match(scan([base]), scan([head])), []
        for _ in range(runs):
            start = os.times()
            _, reading = isa.inspect(pairs, scanned_at(base), scanned_at(head), isa.find_disassembler(None, os.environ))
            times.append(sum(os.times()[:4]) - sum(start[:4]))
        costs.append(statistics.median(times))
        sizes.append(reading.bytes_read)
    cost = f"{costs[0]:.2f} → {costs[1]:.2f} s of CPU, {costs[1] / costs[0]:.1f} times"
    row("One kernel, and one of ten times the size", cost, "", f"{sizes[0]:,} → {sizes[1]:,} B", "")


def _staged(binary: Path, stages: int, stride: str) -> Path:
    if not binary.exists():
        body = "".join(
            f"for (int k = 0; k < m[{stage}]; k++) if (x[k] > {stage}) s += x[i * {stride} + k * {stage + 64}] * s;\n"
            f"y[i * {stride} + {stage} * n] = s;\n"
            for stage in range(stages)
        )
        binary.with_suffix(".hip").write_text(_STAGED % body)
        flags = ["-O2", "--offload-arch=gfx942", "-fPIC", "-shared"]
        subprocess.run(["gpu-hip", *flags, binary.with_suffix(".hip"), "-o", binary], check=True)
    return binary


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
    one_large_kernel(work, options.runs)
    for title, *names in LIBRARIES:
        library(title, [corpus / name for name in names], work, options.runs, options.beside)


if __name__ == "__main__":
    main()
