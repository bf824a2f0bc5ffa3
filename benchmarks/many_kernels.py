"""Builds a base and a head with many OpenMP kernels in one procedure, which is the hardest case to pair."""

import random
import subprocess
from pathlib import Path


def build(count: int, folder: Path) -> tuple[Path, Path]:
    """The two binaries, which are kept in `folder` since they take minutes to build."""
    dice = random.Random(count)
    base = [_region(dice) for _ in range(count)]
    head = base.copy()
    # One region in a hundred is rewritten, one removed and one inserted, so nearly every line shifts.
    for _ in range(count // 100):
        head[dice.randrange(count)] = _region(dice)
        head.insert(dice.randrange(count), _region(dice))
        del head[dice.randrange(count)]
    return _compile(base, folder / f"base-{count}"), _compile(head, folder / f"head-{count}")


def _region(dice: random.Random) -> str:
    """Some regions are alike. Others read a global, so that their code changes when their neighbours do."""
    terms = [f"a[{dice.randrange(64)}]" for _ in range(dice.randint(1, 12))]
    value = dice.choices(["a[1] * 2", " * ".join(["factor", *terms]), " + ".join(terms)], weights=[1, 2, 7])[0]
    return f"#pragma omp target is_device_ptr(a)\n  a[0] = {value};\n"


def _compile(regions: list[str], binary: Path) -> Path:
    if not binary.exists():
        source = binary.with_suffix(".c")
        source.write_text(
            f"double factor;\n#pragma omp declare target enter(factor)\nvoid step(double *a) {{\n{''.join(regions)}}}\n"
        )
        flags = ["-Xarch_device", "-O2", "-fopenmp", "-fopenmp-version=52", "--offload-arch=gfx90a", "-fPIC", "-shared"]
        subprocess.run(["gpu-clang", *flags, source, "-o", binary], check=True)
    return binary
