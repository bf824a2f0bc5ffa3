"""Small projects whose sources are mapped and compared, with or without a compiler."""

import re
import subprocess
from collections import Counter

from msgspec.structs import replace

from kernelbot.binary.scan import scan
from kernelbot.compare.matching.match import match
from kernelbot.git.workspace import Checkout
from kernelbot.source.mapping import SourceMapper
from tests.support.kernels import kernel, snapshot

_TAG = re.compile(r"@@(\w+)")


def mapped(folder, files, build=None, symbols=(), untracked=None):
    """Unless `build` makes `app`, the kernels are `symbols` and a region for each `@@procedure` in a comment."""
    for name, text in (files | (untracked or {})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    if build:
        subprocess.run(build, shell=True, cwd=folder, check=True)
    if (folder / "app").exists():
        built = scan([folder / "app"], root=folder)
    else:
        built = snapshot([*map(kernel, symbols), *_regions(folder, files)])
    return SourceMapper(Checkout(folder, list(files))).mapped(built)


def _regions(folder, files):
    for name, text in files.items():
        counters = Counter()
        for number, line in enumerate(text.split("\n"), 1):
            own = number + line.lstrip().startswith("#!")  # A comment of fypp's needs a line to itself.
            for procedure in _TAG.findall(line):
                place = f"fe00_{(folder / name).stat().st_ino:x}_{procedure}_l{own}"
                counter = f"_{counters[place]}" if counters[place] else ""
                counters[place] += 1
                yield kernel(f"__omp_offloading_{place}{counter}", line=own)


def edited(files, *replacements):
    """Each old text, which is followed by its new one, must be in one file alone."""
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        [name] = [name for name, text in files.items() if old in text]
        files = files | {name: files[name].replace(old, new)}
    return files


def pairs_after(folder, files, *replacements, figures=None, **how):
    """`figures` are those that the edit is to have given each kernel."""
    base, head = mapped(folder / "base", files, **how), mapped(folder / "head", edited(files, *replacements), **how)
    head = replace(head, kernels=[replace(one, **figures or {}) for one in head.kernels])
    return match(base, head, {})


def reach(pair):
    """False or None as in `edited`, else the names that the edit came through, after `itself` for the own lines."""
    return pair.edited and " ".join(["itself"] * bool(pair.edited_itself) + [one.name for one in pair.edited_through])


def named(folder, files, *replacements, **how):
    """What the scanners name for each kernel, or None. `maybe` marks what counts only if its counters moved."""
    base, head = mapped(folder / "base", files, **how), mapped(folder / "head", edited(files, *replacements), **how)
    moved = replace(head, kernels=[replace(one, sgpr=one.sgpr + 1) for one in head.kernels])
    certain, possible = (map(reach, match(base, side, {})) for side in (head, moved))
    return [sure or (maybe and f"maybe {maybe}") for sure, maybe in zip(certain, possible, strict=True)]


def arrays(pair):
    return [
        (one.owner, one.was, one.declaration, "at run time" if one.sized_at_run_time else one.elements)
        for one in pair.arrays
    ]
