"""The explorer of a scan."""

from heapq import nlargest

from kernelbot.model.result import Pair
from kernelbot.model.text import counted
from kernelbot.report import explain_command
from kernelbot.report.explorer.facts import figures_of, sections
from kernelbot.report.explorer.occupancy_steps import to_gain_a_wave
from kernelbot.report.explorer.rows import Entry, packed
from kernelbot.report.inventory import HTML_ROWS, Inventory, weight


def of_scan(report: Inventory) -> dict[str, object]:
    kernels, weigh = report.real, weight(report.sort)
    most = HTML_ROWS if report.top is None else report.top or len(kernels)
    listed = nlargest(most, range(len(kernels)), key=lambda at: weigh(kernels[at]))

    def entry(at: int) -> Entry:
        pair = Pair("added", None, kernels[at])
        return Entry(
            at,
            pair,
            figures_of(pair, findings=()),
            sections(pair, obstacle=None, was_inspected=False),
            explain=explain_command.for_kernel(pair.kernel, report.paths),
            next_wave=to_gain_a_wave(pair.kernel),
        )

    return packed(list(map(entry, listed))) | {
        "compares": False,
        "order": report.caption.lower(),
        "statuses": [],
        "findings": [],
        "several_binaries": len(report.binaries) > 1,
        "ranked_by": report.sort.replace("-", "_"),
        "unlisted": _unlisted(len(kernels) - len(listed), len(report.kernels) - len(kernels)),
    }


def _unlisted(lighter: int, stubs: int) -> str:
    parts = [f"{counted(lighter, 'lighter kernel')} (see --top, --target and --name)"] if lighter else []
    parts += [counted(stubs, "stub")] if stubs else []
    return f"This page leaves out {' and '.join(parts)}." if parts else ""
