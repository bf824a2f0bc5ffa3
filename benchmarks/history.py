"""Times the history's pages with 1,000 commits of 500 kernels stored, and prints a Markdown table.

Run it from a checkout with the development dependencies. docs/figures.md has the method.
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import requests

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from kernelbot.model.snapshot import Kernel, Region, Snapshot
from tests.support.history import Branch, kernel_links
from tests.support.postgres import postgres
from tests.support.results import kernel
from tests.support.service import Rig

COMMITS, KERNELS, REQUESTS = 1000, 500, 50
TARGET_SECONDS = 0.5
_PER_FILE, _PER_PROCEDURE, _LINES = 25, 5, 40
_RESTLESS, _USUAL = 0, 250


def snapshots(chance: random.Random) -> Iterator[Snapshot]:
    """Each commit shifts the lines of one file, and changes the restless kernel and three others."""
    shifts, versions = [0] * (KERNELS // _PER_FILE), [0] * KERNELS
    statements = [tuple(chance.getrandbits(32) for _ in range(_LINES)) for _ in range(KERNELS)]

    def built(number: int) -> Kernel:
        file, version = number // _PER_FILE, versions[number]
        return kernel(
            "restless" if number == _RESTLESS else "usual" if number == _USUAL else f"part{number // _PER_PROCEDURE}",
            line=10 + number % _PER_FILE * (_LINES + 10) + shifts[file],
            file=f"src/m_{file}.fpp",
            vgpr=24 + (number + 37 * version) % 200,
            scratch=(number + 5 * version) % 16 * 32,
            fingerprint=f"{hash((number, version)) % 2**64:016x}",
        )

    while True:
        shifts[chance.randrange(len(shifts))] += 1
        for number in {_RESTLESS, *chance.sample(range(KERNELS), 3)}:
            versions[number] += 1
        kernels = list(map(built, range(KERNELS)))
        regions = (Region(k.file, k.line, k.line + _LINES, "", own) for k, own in zip(kernels, statements, strict=True))
        yield Snapshot(kernels=kernels, regions=tuple(regions))


def store(branch: Branch) -> list[float]:
    """Gives the times of the commits past the limit, each of which also drops the oldest."""
    times = []
    for number, snapshot in zip(range(COMMITS + REQUESTS), snapshots(random.Random(1)), strict=False):
        start = time.perf_counter()
        branch.record(number, snapshot)
        times.append(time.perf_counter() - start)
    return times[COMMITS:]


def load(url: str) -> tuple[list[float], str]:
    times = []
    for _ in range(REQUESTS):
        start = time.perf_counter()
        response = requests.get(url, timeout=60)
        times.append(time.perf_counter() - start)
        response.raise_for_status()
    assert f"{COMMITS:,} commits" in response.text
    return times, response.text


def row(what: str, times: list[float], size: str = "") -> None:
    print(f"| {what} | {statistics.median(times) * 1000:.0f} ms | {max(times) * 1000:.0f} ms | {size} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="start a server with initdb, in place of SQLite")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        other = {"DATABASE_URL": stack.enter_context(postgres()).new_database()} if arguments.postgres else {}
        rig = stack.enter_context(Rig(folder, **other))
        recording = store(Branch(rig))
        rig.start("serve")
        home = f"{rig.url}/repos/org/solver"
        print("| | Median | Slowest | Size |\n|---|---|---|---|")
        times, text = load(home)
        row("The repository's page", times, f"{len(text) / 1000:.0f} kB")
        slowest = 0.0
        for name in ("usual", "restless"):
            [link] = kernel_links(requests.get(home, {"q": name}, timeout=60).text)
            times, text = load(rig.url + link)
            row(f"The page of a kernel with {text.count('<tr id='):,} steps", times, f"{len(text) / 1000:,.0f} kB")
            slowest = max(slowest, *times)
        stored = "" if arguments.postgres else f"{(folder / 'service.db').stat().st_size / 1e6:.0f} MB in all"
        row("Recording a commit", recording, stored)
    if slowest > TARGET_SECONDS:
        sys.exit(f"A kernel's page took more than {TARGET_SECONDS * 1000:.0f} ms.")


if __name__ == "__main__":
    main()
