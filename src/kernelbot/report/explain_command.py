"""The `kernelbot explain` command that a report offers for a kernel."""

import re
import shlex
from collections.abc import Sequence

from kernelbot.model import names, symbols
from kernelbot.model.harm import by_harm
from kernelbot.model.metrics import counters_moved
from kernelbot.model.result import Pair, Result, as_judged
from kernelbot.model.snapshot import Kernel
from kernelbot.model.text import code

_COMPARE = "kernelbot compare "
_VARIABLE = re.compile(r' --[a-z]+ "\$([A-Z]{1,20})"')


def for_worst(result: Result) -> str | None:
    """None where no kernel is worth a look. A short name serves, since `explain` takes the worst first."""
    named = {at for finding in result.findings if finding.severity != "advice" for at in finding.pairs}
    pairs = [pair for at, pair in enumerate(result.pairs) if pair.head and (at in named or pair.breaches)]
    if not pairs and (shipped := _as_shipped(result)):
        return _command(_worst(shipped), f"{_builds(result)} --stabilize off")
    pairs = pairs or [p for p in as_judged(result.pairs) if p.status == "changed" and counters_moved(p.base, p.head)]
    return _command(_worst(pairs), _builds(result)) if pairs else None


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


def _worst(pairs: list[Pair]) -> list[str]:
    return _selection(min(pairs, key=by_harm).kernel)


def _selection(kernel: Kernel) -> list[str]:
    whole = names.readable(kernel.symbol)
    name = names.split(whole)[0]
    # The name of a lambda or a member leaves out the arguments of the scopes around it.
    name = name if name in whole else name.replace("::", "*")
    line = symbols.parse(kernel.symbol).line
    return [name, "--line", str(line)] if line else [name]


def _exact_selection(kernel: Kernel) -> list[str]:
    """Only its symbol tells a template's instance from the others. A region's symbol differs in every build."""
    is_instance = symbols.parse(kernel.symbol).line is None and "<" in names.readable(kernel.symbol)
    words = [symbols.parse(kernel.symbol).procedure] if is_instance else _selection(kernel)
    return [*words, "--target", kernel.target]


def _builds(result: Result) -> str:
    if result.reproduce and result.reproduce.startswith(_COMPARE):
        return result.reproduce.removeprefix(_COMPARE) + (" --incremental" if result.head.incremental else "")
    are_saved_scans = result.reading and any(unread.obstacle == "saved-scan" for unread in result.reading.unread)
    if result.head.commit or are_saved_scans or not (result.base.label and result.head.label):
        return "BASE_BINARY HEAD_BINARY"
    folders = result.timing.folders if result.timing else None
    runs = [f"--base-runs={folders[0]}", f"--head-runs={folders[1]}"] if folders else []
    return shlex.join([result.base.label, result.head.label, *runs])
