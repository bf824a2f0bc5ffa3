"""Keeps credentials and people's home folders out of the settings, which get committed."""

import os
import re
from collections.abc import Iterator

from kernelbot.builds.secrets import Secrets
from kernelbot.onboard.quoting import HOME, TOP, Options, without_home

_A_HOME = re.compile(rf"(?<![\w./{TOP}{HOME}])(-[A-Za-z]+|file://)?((/[\w.-]+)*/(homes?\d*|[Uu]sers)|/root)/")
# In a list of flags or folders. A flag's argument goes with it.
_ITEM = re.compile(r"[\s;]*((?:-[DIL] +|-isystem +|--[\w-]+ +(?!-))?[^\s;]+)")


def public(options: Options) -> tuple[Options, list[str]]:
    """What may be written, and a note for each loss. The user's own home stays, and is written as $HOME."""
    secrets = Secrets.of(os.environ | {bare(name): value for name, value in options.items() if value})
    kept, notes = dict(options), []
    for name, value in options.items():
        if value and (fault := next(_faults(f"{name}={value}", secrets), None)):
            rest = _ITEM.sub(lambda item: "" if any(_faults(item[1], secrets)) else item[0], value).lstrip(" ;")
            kept[name] = rest
            if not rest or any(_faults(f"{name}={rest}", secrets)):
                del kept[name]
            what = f"{fault} in {bare(name)}" if name in kept else f"{bare(name)}, for {fault} in it"
            notes.append(f"Left out: {what}. If the build needs that, have `setup` or `build` supply it.")
    if at_home := [bare(name) for name, value in kept.items() if HOME in without_home(value or "")]:
        notes.append(f"The build takes {', '.join(at_home)} from $HOME. The runner needs the same in its own.")
    return kept, notes


def bare(option: str) -> str:
    return option.removeprefix("-D").strip()


def _faults(text: str, secrets: Secrets) -> Iterator[str]:
    items = (re.split(r"=|(?<=\w\w) +", item, maxsplit=1) for item in _ITEM.findall(text))
    if secrets.mask(text) != text or Secrets.of({bare(item[0]): item[1] for item in items if item[1:]}).values:
        yield "what looks like a credential"
    if _A_HOME.search(without_home(text)):
        yield "a path into someone's home folder"
