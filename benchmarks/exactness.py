"""Checks kernelbot's counts and sums against those of llvm-readelf, which corpus.json lists.

python benchmarks/exactness.py CORPUS      CORPUS is the folder that benchmarks/download filled
"""

import json
import sys
from pathlib import Path

from kernelbot.binary.scan import scan


def main(corpus: Path) -> None:
    wrong = False
    for name, entry in json.loads(Path(__file__).with_name("corpus.json").read_text()).items():
        kernels = scan([corpus / name]).kernels
        sums = {key: sum(getattr(kernel, key) or 0 for kernel in kernels) for key in entry["sums"]}
        equal = (len(kernels), sums) == (entry["kernels"], entry["sums"])
        print(f"{name:20}{len(kernels):>9,} kernels  {'equal' if equal else f'DIFFERENT: {sums}'}")
        wrong |= not equal
    sys.exit(wrong)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
