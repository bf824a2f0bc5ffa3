"""Times `kernelbot scan` and `kernelbot diff` beside LLVM's tools, and prints a Markdown table.

Needs Linux, gpu-clang on PATH, and the corpus from benchmarks/download. docs/figures.md has the method.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import many_kernels

KERNELBOT = Path(sys.executable).with_name("kernelbot")


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def run(command: str, work: Path, watch_memory: bool) -> Cost:
    """Memory is the sum of the peaks of a process and its children, so shared pages count twice."""
    with tempfile.TemporaryDirectory(dir=work) as folder:
        start = time.perf_counter()
        process = subprocess.Popen(command, shell=True, cwd=folder, stdout=subprocess.DEVNULL)
        peaks: dict[int, int] = {}
        while not (ended := os.wait4(process.pid, os.WNOHANG if watch_memory else 0))[0]:
            with suppress(OSError, IndexError):  # A child can end while it is being looked at.
                for child in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
                    peaks[int(child)] = int(Path(f"/proc/{child}/status").read_text().split("VmHWM:")[1].split()[0])
            time.sleep(0.001)
        seconds = time.perf_counter() - start
    _, status, usage = ended
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1 if " diff " in command else 0):
        sys.exit(f"{command} exited {process.returncode}")
    return Cost(seconds, (usage.ru_maxrss + sum(peaks.values())) * 1024 / 1e6)


def measure(commands: list[str], work: Path, runs: int) -> list[Cost]:
    """The first run warms the cache and is watched for memory. Then the commands are timed in turn."""
    # Only kernelbot's processes run at the same time. A shell's children follow one another.
    first = [run(command, work, watch_memory=command.startswith("exec ")) for command in commands]
    rounds = [[run(command, work, watch_memory=False).seconds for command in commands] for _ in range(runs)]
    times = zip(*rounds, strict=True)
    return [Cost(statistics.median(seconds), cost.megabytes) for seconds, cost in zip(times, first, strict=True)]


def kernelbot(*arguments: object) -> str:
    return "exec " + shlex.join(map(str, [KERNELBOT, *arguments]))


def llvm(library: Path) -> str:
    objdump, readelf = (
        subprocess.check_output(["gpu-clang", f"-print-prog-name={tool}"], text=True).strip()
        for tool in ("llvm-objdump", "llvm-readelf")
    )
    return f"ln -s {shlex.quote(str(library))} lib && {objdump} --offloading lib && {readelf} --notes lib.*gfx*"


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("work", type=Path, help="keeps the generated binaries, and needs 1.5 GB free")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    corpus, work = options.corpus.absolute(), options.work.absolute()
    work.mkdir(parents=True, exist_ok=True)
    generated = [kernelbot("diff", *many_kernels.build(count, work)) for count in (500, 5000)]

    row("Work", "kernelbot", "LLVM's tools", "Ratio")
    row(*["---"] * 4)
    for name, title in (("rocsparse", "rocSPARSE, 1.3 GB, 88,137 kernels"), ("ggml", "ggml, 187 MB, 21,552 kernels")):
        ours, theirs = measure([kernelbot("scan", corpus / name), llvm(corpus / name)], work, options.runs)
        row(f"`scan` {title}", ours, theirs, f"{theirs.seconds / ours.seconds:.1f}× faster")
    old, new = corpus / "jax-0.11.2", corpus / "jax-0.12.0"
    scan, diff = measure([kernelbot("scan", new), kernelbot("diff", old, new)], work, options.runs)
    row("`scan` JAX 0.12.0, 409,773 kernels", scan, "cannot read it", "")
    row("`diff` JAX 0.11.2 and 0.12.0", diff, "", f"{diff.seconds / scan.seconds:.1f} scans")
    small, large = measure(generated, work, options.runs)
    row("`diff` of two 500-kernel OpenMP images", small, "", "")
    row("The same with 5,000 kernels", large, "", f"{large.seconds / small.seconds:.1f}× the time of 500")


if __name__ == "__main__":
    main()
