"""Fuzzes the readers. Needs atheris, and takes libFuzzer's options.

mkdir corpus && python -m tests.binary.fuzz corpus tests/fixtures/{binaries,kpack} -max_total_time=600 -timeout=5
"""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["kernelbot"]):
    from kernelbot.binary import kpack, reading
    from kernelbot.binary.codeobject import Reader
    from kernelbot.binary.containers import Walk
    from kernelbot.binary.problems import Unreadable
    from kernelbot.binary.span import Span
    from kernelbot.model import documents, occupancy, shortening
    from kernelbot.model.errors import BadInput
    from kernelbot.model.snapshot import Snapshot


def read(data):
    """A library's reference to its kpack archives is decoded, and not followed."""
    span = Span(data, 0, len(data))
    try:
        host = reading.host_of(span)
        source = reading.Source(Path("app"), Walk().host(host) if host and kpack.reference(host) else Walk().file(span))
        binary, kernels, _ = reading.read(span, [source], Reader("app"), lambda position: None)
    except (Unreadable, BadInput):
        return
    documents.encode(Snapshot(binaries=(binary,), kernels=kernels))
    shortening.short_names([kernel.symbol for kernel in kernels], 24)
    for kernel in kernels[:2]:
        occupancy.savings(kernel, (kernel.occupancy or 0) + 1)


if __name__ == "__main__":
    atheris.Setup(sys.argv, read)
    atheris.Fuzz()
