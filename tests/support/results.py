"""Results for tests of reports: real comparisons of the cases, and made-up ones of any size or content."""

from msgspec.structs import replace

from kernelbot.binary.scan import scan
from kernelbot.compare.judge import judge
from kernelbot.compare.matching.match import match
from kernelbot.model import documents
from kernelbot.model.occupancy import occupancy
from kernelbot.model.result import Comparison, Pair, Result, Side, Stabilize
from kernelbot.model.snapshot import Kernel
from kernelbot.settings.schema import Policy
from tests.support import case

BASE_COMMIT, HEAD_COMMIT = "a1b2c3d" + "0" * 33, "e4f5a6b" + "0" * 33
DEFAULT_POLICY = Policy()


def of_case(name, policy=DEFAULT_POLICY):
    base, head = (scan([path]) for path in case(name))
    sides = {"base": Side("old", binaries=base.binaries), "head": Side("new", binaries=head.binaries)}
    return judge(Comparison(pairs=match(base, head), **sides), policy)


def load(path):
    return documents.decode(path.read_bytes(), Result, path.name)


def kernel(name="step", line=10, **figures):
    """A light kernel of `m_flow` on gfx90a."""
    light = Kernel(
        symbol=f"__omp_offloading_fe00_1__QMm_flowP{name}_l{line}", binary="simulation", target="gfx90a",
        vgpr=40, agpr=0, sgpr=30, vgpr_spills=0, sgpr_spills=0, scratch=0, lds=0, dynamic_stack=False,
        occupancy=None, code_size=400, file="src/m_flow.fpp", line=line, wave_size=64, max_workgroup=256,
    )  # fmt: skip
    changed = replace(light, **figures)
    return changed if "occupancy" in figures else replace(changed, occupancy=occupancy(changed))


def moved(base, evidence=None, **figures):
    """The pair of a kernel and the same with other figures."""
    head = replace(base, **figures)
    return Pair("changed", base, replace(head, occupancy=occupancy(head)), **(evidence or {}))


def judged(pairs, policy=DEFAULT_POLICY, **comparison):
    usual = {
        "base": Side(BASE_COMMIT[:7], BASE_COMMIT),
        "head": Side(HEAD_COMMIT[:7], HEAD_COMMIT),
        "stabilize": Stabilize("-option", "applied", "applied"),
    }
    return judge(Comparison(pairs=pairs, **usual | comparison), policy)


def crowd(count):
    """Pairs that all moved, each in its own way, on four targets. Every fifth regressed."""
    targets = ("gfx90a", "gfx942", "gfx950", "gfx908")
    pairs = []
    for number in range(count):
        base = kernel(f"part{number // 4}", target=targets[number % 4], vgpr=16 + number % 7, scratch=number % 900)
        worse = number % 5 == 0
        head = replace(base, scratch=base.scratch + (40 + number % 613 if worse else 1 + number % 29))
        pairs.append(Pair("regressed" if worse else "changed", base, head, breaches=("scratch",) * worse))
    return pairs


def holds(whole, part):
    """Later releases may add keys."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part
