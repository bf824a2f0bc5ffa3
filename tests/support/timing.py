"""Timed runs with no GPU: summaries that are made up, traces in rocprofv3's layouts, and the recordings."""

import csv
import gzip
import os
import random
import runpy
import zlib
from collections import defaultdict
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from kernelbot.compare.judge import judge
from kernelbot.model.result import Comparison, Side
from kernelbot.model.timing import Activity, RunSummary, Timing
from kernelbot.settings.file import parse
from tests.support import ROOT

STAND_IN = Path(__file__).with_name("rocprofv3")
RELEASES = ("6.2", "6.4", "7.0")
RECORDINGS = ROOT / "tests/timing/recordings"
TWIN = RECORDINGS / "twin-base.o", RECORDINGS / "twin-head.o"
"""The recorded program's kernels, compiled for gfx90a."""

write_trace = runpy.run_path(str(STAND_IN))["write"]


def tracer_on_path(folder, rocm="7.0", target="gfx90a"):
    """The variables under which `rocprofv3` is the stand-in."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "rocprofv3").exists():
        (folder / "rocprofv3").symlink_to(STAND_IN)
    return {"PATH": f"{folder}:{os.environ['PATH']}", "STAND_IN_ROCM": rocm, "STAND_IN_TARGET": target}


def launching(microseconds, launches=10):
    """A `run` that launches, under the stand-in, each symbol for its time."""
    lines = " ".join(f"'{symbol},{round(1000 * time)}'" for symbol, time in microseconds.items())
    return f"for step in $(seq {launches}); do printf '%s\\n' {lines}; done >>\"$STAND_IN_LAUNCHES\""


def activity(name, milliseconds, launches=20, grid=65536):
    shapes = zlib.crc32(str(grid).encode()) * launches
    return Activity(name, launches, milliseconds / 1000, milliseconds / 1000, grid * launches, shapes, 256)


def runs(kernels, count=4, noise=0.002, seed=0, **summary):
    """`kernels` gives each symbol, and "copies", its milliseconds in a run or a tuple of `activity`'s arguments."""
    seeded, made = random.Random(f"{seed} {kernels}"), []
    for _ in range(count):
        found = {}
        for name, figures in kernels.items():
            milliseconds, *more = figures if isinstance(figures, tuple) else [figures]
            found[name] = activity(name, milliseconds * seeded.lognormvariate(0, noise), *more)
        copies = found.pop("copies", None)
        usual = {
            "target": "gfx90a",
            "gpu": "AMD Instinct MI210",
            "wall": 1 + sum(each.seconds for each in found.values()),
        }
        made.append(RunSummary(tuple(found.values()), copies, **usual | summary))
    return tuple(made)


def timing(base, head, count=4, noise=0.002, **summary):
    return Timing(runs(base, count, noise, 1, **summary), runs(head, count, noise, 2, **summary))


def timed(comparison, base, head, settings="", **how):
    """A list of pairs or a result, judged with runs in which the symbols of `base` and `head` take those times."""
    return judged_with(comparison, timing(base, head, **how), settings)


def judged_with(comparison, measured, settings=""):
    if isinstance(comparison, list):
        comparison = Comparison(base=Side("a1b2c3d"), head=Side("e4f5a6b"), pairs=comparison)
    return judge(replace(comparison, timing=measured), parse(settings.encode()).policy)


@cache
def recording(name):
    """The side and the launches of each run, in their order. A launch is a kernel, nanoseconds, grid and workgroup."""
    found = defaultdict(list)
    with gzip.open(RECORDINGS / f"{name}.csv.gz", "rt") as file:
        for row in csv.DictReader(file):
            found[int(row["run"]), row["side"]].append(
                (row["kernel"], row["duration_ns"], row["grid"], row["workgroup"])
            )
    return [(side, launches) for (_, side), launches in sorted(found.items())]
