"""Fuzzes the readers. Needs atheris, and takes libFuzzer's options.

mkdir corpus && python -m tests.binary.fuzz corpus tests/fixtures/binaries -max_total_time=600 -timeout=5
"""

import sys

import atheris

with atheris.instrument_imports(include=["kernelbot"]):
    from kernelbot.binary import reading
    from kernelbot.binary.codeobject import Reader
    from kernelbot.binary.problems import Unreadable
    from kernelbot.binary.span import Span
    from kernelbot.model import documents, names, occupancy
    from kernelbot.model.snapshot import Snapshot


def read(data):
    try:
        binary, kernels, _ = reading.read(Span(data, 0, len(data)), Reader("app"), lambda position: None)
    except Unreadable:
        return
    documents.encode(Snapshot(binaries=(binary,), kernels=kernels))
    names.short_names([kernel.symbol for kernel in kernels], 24)
    for kernel in kernels[:2]:
        occupancy.savings(kernel, (kernel.occupancy or 0) + 1)


if __name__ == "__main__":
    atheris.Setup(sys.argv, read)
    atheris.Fuzz()
