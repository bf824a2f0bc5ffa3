"""Compares kernelbot's occupancy with clang's remarks on generated kernels.

python -m tests.support.occupancy_sweep [KERNELS_FOR_EACH_CONFIGURATION]
"""

import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from kernelbot.binary.scan import scan
from kernelbot.model.processors import NAMES, family_of

_NOT_IN_LLVM_22 = ("gfx940", "gfx941")
_WITH_AGPRS = ("gfx908", "gfx90a", "gfx942", "gfx950", "gfx9-4-generic")
_WITH_FEWER_SGPRS = ("gfx802", "gfx805")
_MODES = ("", "-mcumode", "-mwavefrontsize64", "-mwavefrontsize64 -mcumode")


class Outcome(NamedTuple):
    source: str
    clang: int
    kernelbot: int
    has_minimum_workgroup: bool  # The one known cause of a miss: the binary does not record it.


def configurations():
    for processor in NAMES.values():
        if (family := family_of(processor)) and processor not in _NOT_IN_LLVM_22:
            yield from (f"{processor} {mode}".strip() for mode in (_MODES if family.has_wgp else _MODES[:1]))


def sweep(configuration, count, folder):
    processor, *flags = configuration.split()
    dice = random.Random(configuration)
    kernels = {f"k{index}": _kernel(f"k{index}", processor, dice) for index in range(count)}
    (folder / "sweep.hip").write_text("\n".join(source for source, _ in kernels.values()))
    command = ["gpu-hip", "-O1", f"--offload-arch={processor}", *flags, "--offload-device-only", "-w", "sweep.hip"]
    command += ["-Rpass-analysis=kernel-resource-usage", "-fno-caret-diagnostics", "-o", "sweep.co"]
    remarks = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    expected = dict(re.findall(r"Function Name: (\w+).*?Occupancy \[waves/SIMD\]: (\d+)", remarks, re.DOTALL))
    found = {kernel.symbol: kernel.occupancy for kernel in scan([folder / "sweep.co"]).kernels}
    return [Outcome(source, int(expected[name]), found[name], bound) for name, (source, bound) in kernels.items()]


def _kernel(name, processor, dice):
    """The registers come from an empty `asm` that claims to overwrite them."""
    largest = dice.choice([32, 64, 96, 128, 192, 256, 256, 320, 512, 768, 1024])
    smallest = dice.choice([size for size in (32, 64, largest) if size <= largest]) if dice.random() < 0.05 else 1
    attributes = ["global", f"amdgpu_flat_work_group_size({smallest}, {largest})"]
    if dice.random() < 0.15:
        attributes.append(f"amdgpu_waves_per_eu(1, {dice.randint(1, 8)})")
    registers = [
        f"v{int(256 * dice.random() ** 2)}",
        f"s{dice.randrange(80 if processor in _WITH_FEWER_SGPRS else 100)}",
    ]
    if processor in _WITH_AGPRS and dice.random() < 0.3:
        # A large workgroup leaves each lane fewer registers, and the AGPRs must not take them all.
        registers.append(f"a{int((256 if largest <= 256 else 48) * dice.random() ** 2)}")
    clobbers = ", ".join(f'"{register}"' for register in registers)
    body = f'asm volatile("" ::: {clobbers});'
    if dice.random() < 0.6:
        most = {"gfx950": 160, "gfx1250": 320, "gfx1251": 320}.get(processor, 64) * 1024
        size = dice.choice([1 + int((most - 1) * dice.random() ** 3), most >> dice.randrange(8)])
        body += f" __attribute__((shared)) volatile char lds[{size}]; lds[at] = 1;"
    return f'extern "C" __attribute__(({", ".join(attributes)})) void {name}(int at) {{ {body} }}', smallest > 1


def main():
    count, outcomes = int(sys.argv[1]) if sys.argv[1:] else 100, []
    with tempfile.TemporaryDirectory() as folder:
        for configuration in configurations():
            outcomes += [(configuration, outcome) for outcome in sweep(configuration, count, Path(folder))]
    misses = [(configuration, outcome) for configuration, outcome in outcomes if outcome.clang != outcome.kernelbot]
    unexplained = [miss for miss in misses if not miss[1].has_minimum_workgroup]
    for miss in unexplained:
        print(*miss)
    print(f"{len(outcomes) - len(misses):,} of {len(outcomes):,} equal in {len(outcomes) // count} configurations.")
    print(f"{len(misses) - len(unexplained):,} misses have a minimum workgroup size, and {len(unexplained):,} do not.")
    sys.exit(bool(unexplained) or len(misses) > len(outcomes) / 100)


if __name__ == "__main__":
    main()
