"""Small builds whose machine code is read, compared as `diff` does or as if their sources were known."""

import os
import subprocess
from collections import defaultdict

from msgspec.structs import replace

from kernelbot.binary.objects import scanned_at
from kernelbot.binary.scan import scan
from kernelbot.compare.judge import judge
from kernelbot.compare.matching.match import match
from kernelbot.isa import find_disassembler, inspect
from kernelbot.model.findings import KINDS
from kernelbot.model.result import Comparison, Side
from kernelbot.settings.file import parse

TARGETS = ("gfx90a", "gfx942", "gfx1100", "gfx1201")
DISASSEMBLER = find_disassembler(None, os.environ)

HIP_PRELUDE = """\
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __launch_bounds__(n) __attribute__((amdgpu_flat_work_group_size(1, n)))
#define THREAD (__builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x())
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
"""


def hip(folder, source, flags="", targets=TARGETS):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kernels.hip").write_text(HIP_PRELUDE + source)
    architectures = [f"--offload-arch={target}" for target in targets]
    command = ["gpu-hip", "-O3", "-w", *flags.split(), *architectures, "-fPIC", "-shared", "kernels.hip", "-o", "app"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "app"


def inspected(base, head, disassembler=DISASSEMBLER, objects=None, **options):
    before, after = scan([base]), scan([head])
    objects = objects or (scanned_at(base), scanned_at(head))
    pairs, reading = inspect(match(before, after), *objects, disassembler, **options)
    sides = {"base": Side(binaries=before.binaries), "head": Side(binaries=after.binaries)}
    return Comparison(pairs=pairs, reading=reading, **sides)


def judged(comparison, settings="", flag_changes=(), **evidence):
    """`evidence` is what the sources would say of every pair."""
    pairs = [replace(pair, **evidence) for pair in comparison.pairs]
    return judge(replace(comparison, pairs=pairs, flag_changes=flag_changes), parse(settings.encode()).policy)


def found_in(result):
    """For each kernel, the targets of each finding about its instructions."""
    found = defaultdict(lambda: defaultdict(set))
    for finding in result.findings:
        if KINDS[finding.code].disassembled or (finding.code == "host-call" and finding.severity != "advice"):
            for at in finding.pairs:
                found[result.pairs[at].kernel.symbol][finding.code].add(result.pairs[at].kernel.target)
    return found
