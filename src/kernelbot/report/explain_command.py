"""The `kernelbot explain` command that a report offers for a kernel."""

import re
import shlex
from collections.abc import Sequence

from kernelbot.model import names, symbols
from kernelbot.model.harm import by_harm
from kernelbot.model.metrics import counters_moved
from kernelbot.model.result import Pair, Result, as_judged
from kernelbot.model.selection import exact_name
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import code

_COMPARE = "kernelbot compare "
_VARIABLE = re.compile(r' --[a-z]+ "\$([A-Z]{1,20})"')


def for_worst(result: Result) -> str | None:
    """None where no kernel is worth a look. A short name serves, since `explain` takes the worst first."""
    named = {at for finding in result.findings if finding.severity != "advice" for at in finding.pairs}
    pairs = [pair for at, pair in enumerate(result.pairs) if pair.head and (at in named or pair.breaches)]
    if not pairs and (shipped := _as_shipped(result)):
        return _command(_worst(shipped, result.pairs), f"{_builds(result)} --stabilize off")
    pairs = pairs or [p for p in as_judged(result.pairs) if p.status == "changed" and counters_moved(p.base, p.head)]
    return _command(_worst(pairs, result.pairs), _builds(result)) if pairs else None


def for_pair(result: Result, pair: Pair) -> str:
    return _command(_exact_selection(pair.kernel), _builds(result))


def for_kernel(kernel: Kernel, paths: Sequence[str] = ()) -> str:
    """`paths` are those that were scanned. Of several, the kernel's binary is named from where the scan ran."""
    return _command(_exact_selection(kernel), shlex.join(paths if len(paths) == 1 else [kernel.binary]))


def to_set_first(result: Result) -> str | None:
    """A sentence on the variables that stand in the offered commands."""
    names = [code(name) for name in dict.fromkeys(_VARIABLE.findall(result.reproduce or ""))][:10]
    if not names:
        return None
    what = "commands, which are" if names[1:] else "command, which is"
    return f"First set {' and '.join(names)} to this run's {what} left out in case of a secret."


def _command(selection: list[str], builds: str) -> str:
    return f"kernelbot explain {shlex.join(selection)} {builds}"


def _as_shipped(result: Result) -> list[Pair]:
    """What regressed only without the stabilizing flag."""
    if not (result.shipped and any(finding.code == "shipped-regression" for finding in result.findings)):
        return []
    return [pair for pair in result.shipped.change or () if pair.base and pair.head]


def _worst(pairs: list[Pair], among: Sequence[Pair]) -> list[str]:
    kernel = min(pairs, key=by_harm).kernel
    name = names.name_of(kernel.symbol)
    if line := symbols.parse(kernel.symbol).line or (kernel.line if names.lambdas_of(kernel.symbol) else None):
        # A lambda's number changes with its neighbours, and its line still finds it after an attempt at a fix.
        return [name.function + ("" if kernel.launcher_file is not None else name.tag), "--line", str(line)]
    return [exact_name(kernel.symbol) if _is_overloaded(name, among) else name.function + name.tag]


def _is_overloaded(name: names.Name, among: Sequence[Pair]) -> bool:
    own = name.function.rpartition("::")[2]
    namesakes = map(names.name_of, {pair.head.symbol for pair in among if pair.head and own in pair.head.symbol})
    return any(other[:2] == name[:2] and other.parameters != name.parameters for other in namesakes)


def _exact_selection(kernel: Kernel) -> list[str]:
    """The regions of one procedure have one name."""
    line = symbols.parse(kernel.symbol).line
    return [exact_name(kernel.symbol), *(["--line", str(line)] if line else []), "--target", kernel.target]


def _builds(result: Result) -> str:
    if result.reproduce and result.reproduce.startswith(_COMPARE):
        return result.reproduce.removeprefix(_COMPARE) + (" --incremental" if result.head.incremental else "")
    are_saved_scans = result.reading and any(unread.obstacle == "saved-scan" for unread in result.reading.unread)
    sources = result.sources
    builds = [sources.base.build, sources.head.build] if sources else [result.base.label, result.head.label]
    if are_saved_scans or not all(builds) or (result.head.commit and not (sources and sources.head.is_used)):
        return "BASE_BINARY HEAD_BINARY"
    folders = result.timing.folders if result.timing else None
    runs = [f"--base-runs={folders[0]}", f"--head-runs={folders[1]}"] if folders else []
    return shlex.join([*builds, *(sources.flags if sources else ()), *runs])
