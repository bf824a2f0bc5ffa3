"""Times `kernelbot diff` on awkward saved scans, at a tenth and at full size, and prints a Markdown table.

Ten times the input may cost at most 15 times the time and memory. It exits 1 if a case costs more.
"""

import argparse
import json
import shlex
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from scan_and_diff import KERNELBOT, measure, row

MOST_GROWTH = 15
DIRECTIVE = "target teams distribute parallel do"
LIGHT = {"target": "gfx90a", "vgpr": 40, "agpr": 0, "sgpr": 30, "vgpr_spills": 0, "sgpr_spills": 0, "scratch": 0}
LIGHT |= {"lds": 0, "dynamic_stack": False, "occupancy": 8, "code_size": 400, "file": None, "line": None}


class Inputs(NamedTuple):
    base: dict
    head: dict
    settings: str = ""
    profile: str = ""


def kernel(symbol: str, code: str, **figures: object) -> dict:
    return LIGHT | {"symbol": symbol, "binary": "app", "fingerprint": code} | figures


def offloaded(procedure: str, line: int, code: str, module: str = "m_flow", **figures: object) -> dict:
    return kernel(f"__omp_offloading_fe00_1__QM{module}P{procedure}_l{line}", code, line=line, **figures)


def scan(kernels: list[dict], bodies: list[list[int]] | None = None) -> dict:
    """A body is the checksums of a kernel's statements. All share their directive, loop header and end."""
    regions = [
        {"file": each["file"], "line": each["line"], "last_line": each["line"] + len(body) + 2}
        | {"directive": DIRECTIVE, "statements": [1, 2, *body, 3]}
        for each, body in zip(kernels, bodies or (), strict=False)
    ]
    binaries = [{"path": path} for path in dict.fromkeys(each["binary"] for each in kernels)]
    return {"format": 1, "binaries": binaries, "kernels": kernels, "regions": regions}


def renamed_kernels(count: int) -> Inputs:
    """Every procedure has a new name and new code, and each keeps one statement of its own."""

    def side(name: str, edit: int) -> dict:
        kernels = [offloaded(f"{name}{at}", 10 * at + 1, f"{name}{at}", file="flow.f90") for at in range(count)]
        return scan(kernels, [[4, 10 + at, edit + at] for at in range(count)])

    return Inputs(side("old", 100_000), side("new", 200_000))


def identical_regions(count: int) -> Inputs:
    """One procedure repeats a loop, and every copy gets the same edit."""

    def side(code: str, body: list[int], vgpr: int) -> dict:
        kernels = [offloaded("step", 10 * at + 1, code, file="flow.f90", vgpr=vgpr) for at in range(count)]
        return scan(kernels, [body] * count)

    return Inputs(side("old", [4, 5, 6], 40), side("new", [4, 5, 7], 42))


def renamed_binaries(count: int) -> Inputs:
    """Test programs that each link the same library, beside a kernel of their own."""

    def side(name: str) -> dict:
        symbols = [(f"{name}{at}", symbol) for at in range(count) for symbol in ("fill", "copy", "sum", f"test{at}")]
        return scan([kernel(symbol, symbol, binary=f"bin/{binary}") for binary, symbol in symbols])

    return Inputs(side("old"), side("new"))


def rules(*patterns: str) -> Callable[[int], Inputs]:
    """Every kernel changes, and has a rule. The rules take the patterns in turn, with its number for `#`."""

    def inputs(count: int) -> Inputs:
        def side(code: str, vgpr: int) -> dict:
            names = [(f"step{at}_flux", f"m_part{at}") for at in range(count)]
            return scan([offloaded(name, 10, code + name, module, vgpr=vgpr) for name, module in names])

        named = [patterns[at % len(patterns)].replace("#", str(at)) for at in range(count)]
        settings = "".join(f'[[policy.rule]]\nkernel = "{name}"\nallow = {{ scratch = 64 }}\n' for name in named)
        return Inputs(side("old", 40), side("new", 42), settings)

    return inputs


def profiled_regions(count: int) -> Inputs:
    """The profile is of an older build, and timed half of the evenly spaced regions, so it fits in many places."""
    kernels = [offloaded("step", 10 * at + 1, f"code{at}") for at in range(count)]
    timed = [offloaded("step", 10 * at + 4, "")["symbol"] for at in range(count // 2)]
    profile = "Name,TotalDurationNs\n" + "".join(f"{symbol},{1000 + at}\n" for at, symbol in enumerate(timed))
    return Inputs(scan(kernels), scan(kernels), profile=profile)


CASES: dict[str, tuple[int, str, Callable[[int], Inputs]]] = {
    "kernels": (5000, "renamed kernels with source regions", renamed_kernels),
    "regions": (1000, "identical regions, all edited", identical_regions),
    "binaries": (2000, "renamed binaries that share kernels", renamed_binaries),
    "rules": (1500, "rules that name one kernel each", rules("m_part#::step#_flux")),
    "globs": (1500, "rules with globs", rules("m_part#::*", "*::step#_flux", "*step#_*", "m_*::step#_[fg]lu?")),
    "profile": (5000, "regions of one procedure, with a profile", profiled_regions),
}


def command(program: Path, name: str, count: int, work: Path) -> str:
    inputs, folder = CASES[name][2](count), work / f"{name}-{count}"
    folder.mkdir(parents=True, exist_ok=True)
    texts = json.dumps(inputs.base), json.dumps(inputs.head), inputs.settings, inputs.profile
    base, head, settings, profile = paths = [folder / name for name in ("base.json", "head.json", "k.toml", "k.csv")]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    arguments = [program, "diff", base, head, "--config", settings, *(["--profile", profile] if inputs.profile else [])]
    return "exec " + shlex.join(map(str, arguments))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="by default all")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--kernelbot", type=Path, default=KERNELBOT, help="the program to time")
    parser.add_argument("--keep", type=Path, help="a folder to leave the generated inputs in")
    options = parser.parse_args()
    worst = 0.0
    row("`diff` of saved scans", "A tenth", "Full size", "Growth in time", "In memory")
    row(*["---"] * 5)
    for name in options.case or CASES:
        count, title, _ = CASES[name]
        # A child's peak memory starts at its parent's, so another process makes the inputs.
        with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1) as maker:
            work = (options.keep or Path(scratch)).absolute()
            made = [maker.submit(command, options.kernelbot.absolute(), name, n, work) for n in (count // 10, count)]
            commands = [each.result() for each in made]
            tenth, full = measure(commands, work, options.runs)
        growth = full.seconds / tenth.seconds, full.megabytes / tenth.megabytes
        row(f"{count:,} {title}", tenth, full, *(f"{factor:.1f}×" for factor in growth))
        worst = max(worst, *growth)
    sys.exit(worst > MOST_GROWTH)


if __name__ == "__main__":
    main()
