"""Which GPU to build for, where the project does not say."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

USUAL = "gfx90a"
NAME = re.compile(r"\bgfx\d[\da-f]{2,3}\b")

_NODES = Path("/sys/class/kfd/kfd/topology/nodes")


def of_this_machine(nodes: Path = _NODES) -> str | None:
    """The driver lists each processor. It gives gfx90a as 90010, and a CPU as 0."""
    versions: Counter[int] = Counter()
    for file in sorted(nodes.glob("*/properties")):
        with suppress(OSError):  # In a batch job, the GPUs of other jobs cannot be read.
            versions.update(map(int, re.findall(r"(?m)^gfx_target_version ([1-9]\d*)", file.read_text())))
    for version, _ in versions.most_common(1):
        return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
    return None
