"""Every reason for another job, as a table. No job runs: each row says what its jobs give."""

from dataclasses import dataclass, field

import pytest
from msgspec.structs import replace

from kernelbot.binary.scan import scan
from kernelbot.builds.probe import Toolchain
from kernelbot.builds.recipe import Measurement
from kernelbot.model.code import Reading, Unread
from kernelbot.model.result import Failure
from kernelbot.model.timing import Activity, RunFailure, RunSummary
from kernelbot.pipeline import change
from kernelbot.pipeline.jobs import Build, Inspect, Inspection, Outcomes, Probe, Recall, TimedRun, Trial
from kernelbot.pipeline.plan import plan
from kernelbot.pipeline.request import Request
from kernelbot.pipeline.schedule import next_jobs
from kernelbot.pipeline.sides import Sides, compare_sides
from tests.support import cliff, commit
from tests.support.projects import BASE, REGRESSED, settings


def built(binary, **fields):
    snapshot = scan([binary])
    snapshot = replace(
        snapshot,
        binaries=tuple(replace(each, path="app") for each in snapshot.binaries),
        kernels=[replace(kernel, binary="app") for kernel in snapshot.kernels],
    )
    return Measurement(**{"snapshot": snapshot, "flag": "applied", "project_flag": True, "outside": {}} | fields)


def ran(seconds):
    launched = (Activity(kernel.symbol, 100, seconds, seconds) for kernel in GOOD.snapshot.kernels)
    return RunSummary(tuple(launched), target="gfx90a", wall=1)


GOOD, WORSE = built(BASE), built(REGRESSED)
CACHED = replace(GOOD, cached=True)
FAILED, REFUSED = Measurement(failure=Failure("compile-error", "no")), Measurement(refused=True)
LATE = Measurement(failure=Failure("timeout", "the build did not end"))
FEW, MANY = (built(cliff.FIXTURES[f"{count}-flagged"], project_flag=False) for count in (16, 28))
FEW_PLAIN, MANY_PLAIN = (built(cliff.FIXTURES[f"{count}-plain"], flag="off") for count in (16, 28))
UNKNOWN, LACKING = Toolchain(), Toolchain("flang", "flang 22", takes_option=False)
CACHING = Toolchain("hipcc", "HIP 7", True, compiler_caches=(("ccache", "/bin/ccache"),), names_compiler_cache=True)
CRASHED = RunFailure("failed", "`run` crashed")
ROUND = "run base, run head, run head, run base"


@dataclass
class Row:
    jobs: str  # In their order. `&` joins those that may run at once.
    gives: dict = field(default_factory=dict)  # By the name of a job, where it is not the usual outcome.
    gate: dict = field(default_factory=dict)
    head: dict = field(default_factory=dict)  # What the change sets.
    sandboxed: bool = False


ROWS = {
    "nothing special": Row("probe base, head, base, inspect"),
    "side by side": Row("probe base, head & base, inspect", gate={"parallel": True}),
    "setup reads head's checkout": Row("probe base, probe head, head, base, inspect", gate={"setup": ". ./env"}),
    "outside paths": Row("", gate={"paths": ["*.bin"]}),
    "head fails": Row("probe base, head", {"head": FAILED}),
    "base fails once": Row("probe base, head, base, base retry, inspect", {"base": FAILED}),
    "base fails twice": Row("probe base, head, base, base retry", {"base": FAILED, "base retry": FAILED}),
    # The flag.
    "flag off": Row("probe base, head off, base off, inspect", gate={"stabilize": "off"}),
    "compiler lacks the flag": Row("probe base, head withheld, base withheld, inspect", {"probe base": LACKING}),
    "required flag is lacking": Row("probe base", {"probe base": LACKING}, {"stabilize": "require"}),
    "link refuses the flag": Row(
        "probe base, recall, head, head withheld, base withheld, inspect", {"probe base": UNKNOWN, "head": REFUSED}
    ),
    "a sandbox does not take head's word for that": Row(
        "probe base, recall, head, base, head withheld, base withheld, inspect",
        {"probe base": UNKNOWN, "head": REFUSED, "base": REFUSED},
        sandboxed=True,
    ),
    "refusal is remembered": Row(
        "probe base, recall, head withheld, base withheld, inspect", {"probe base": UNKNOWN, "recall": GOOD}
    ),
    # A cached base.
    "sound": Row("probe base, head, base, inspect", {"base": CACHED}),
    "a header outside changed": Row(
        "probe base, head, base, inspect, base refreshing, inspect", {"base": CACHED, "outside": ("/opt/a.h",)}
    ),
    "code objects are lost": Row(
        "probe base, head, base, inspect, base refreshing, inspect",
        {"base": CACHED, "reading": Reading(unread=(Unread("objects-lost", (0,)),))},
    ),
    "it lacks kernels": Row(
        "probe base, head, base, inspect, base refreshing, inspect", {"base": Measurement(cached=True, outside={})}
    ),
    "unreached kernels moved": Row(
        "probe base, head, base, inspect, base refreshing, inspect", {"base": CACHED, "head": WORSE}
    ),
    "but once for each change": Row(
        "probe base, head, base, inspect", {"base": replace(CACHED, refreshed_for=("#1",)), "head": WORSE}
    ),
    "unless a failure rests on no record": Row(
        "probe base, head, base, inspect, base refreshing, inspect",
        {"base": replace(CACHED, refreshed_for=("#1",), outside=None), "head": WORSE},
    ),
    "or it was built beside these very figures": Row(
        "probe base, head, base, inspect",
        {"base": replace(CACHED, refreshed_for=("#1", WORSE.checksum), outside=None), "head": WORSE},
    ),
    "its rebuild fails once": Row(
        "probe base, head, base, inspect, base refreshing, base refreshing retry, inspect",
        {"base": CACHED, "head": WORSE, "base refreshing": FAILED},
    ),
    "kept objects are as stale": Row(
        "probe base, head, base, inspect, base refreshing, head refreshing, inspect",
        {"base": CACHED, "head": replace(WORSE, incremental=True), "base refreshing": WORSE},
    ),
    # A compiler cache, which in a sandbox only the base fills.
    "base fills the compiler cache": Row("probe base, base, head, inspect", {"probe base": CACHING}, sandboxed=True),
    "head fills it too": Row("probe base, head, base, inspect", {"probe base": CACHING}),
    "build has no use for it": Row(
        "probe base, head, base, inspect", {"probe base": CACHING._replace(names_compiler_cache=False)}, sandboxed=True
    ),
    "Fortran is not cached": Row(
        "probe base, head, base, inspect", {"probe base": CACHING._replace(compiler="amdflang")}, sandboxed=True
    ),
    # Confirmation.
    "nothing to confirm": Row("probe base, head, base, inspect", gate={"confirm": True}),
    "regression is confirmed": Row(
        "probe base, head, base, inspect, head confirming, base confirming, inspect", {"head": WORSE}, {"confirm": True}
    ),
    # As shipped.
    "project passes the flag": Row(
        "probe base, head, base, inspect", {"base": FEW, "head": replace(MANY, project_flag=True)}
    ),
    "no kernel changed": Row("probe base, head, base, inspect", {"base": MANY, "head": MANY}),
    "head ships well": Row("probe base, head, base, inspect, head off", {"base": FEW, "head": MANY, "head off": MANY}),
    "head ships worse": Row(
        "probe base, head, base, inspect, head off, base off", {"base": FEW, "head": MANY, "head off": MANY_PLAIN}
    ),
    "change drops the flag": Row(
        "probe base, head, base, inspect, head off",
        {"base": replace(MANY, project_flag=True), "head": MANY, "head off": MANY_PLAIN},
    ),
    "both were linked again": Row(
        "probe base, head, base, inspect",
        {"base": replace(FEW, shipped=FEW_PLAIN.snapshot), "head": replace(MANY, shipped=MANY_PLAIN.snapshot)},
    ),
    # The change's own settings.
    "new launcher works": Row("try launcher, probe base, head, base, inspect", head={"launcher": "srun"}),
    "new launcher fails": Row("try launcher", {"try launcher": "it is absent"}, head={"launcher": "srun"}),
    "flag becomes required": Row("try stabilize, probe base, head, base, inspect", head={"stabilize": "require"}),
    "gate works on the target": Row("probe base, head, target", {"head": LATE}, {"timeout": "1s"}, {"timeout": "1h"}),
    "gate is mended": Row(
        "probe base, head, target, probe base mended, head mended, base mended, inspect mended",
        {"head": LATE, "target": LATE},
        {"timeout": "1s"},
        {"timeout": "1h"},
    ),
    # Time.
    "clear times": Row(f"probe base, head, base, inspect, {ROUND}", gate={"run": "./case"}),
    "unsure times": Row(
        f"probe base, head, base, inspect, {', '.join([ROUND] * 4)}",
        {"run head": lambda job: ran(0.8 if job.number % 2 else 1.5)},
        {"run": "./case"},
    ),
    "base's run fails": Row("probe base, head, base, inspect, run base", {"run base": CRASHED}, {"run": "./case"}),
    "head's run fails": Row(
        "probe base, head, base, inspect, run base, run head", {"run head": CRASHED}, {"run": "./case"}
    ),
    "new run": Row("probe base, head, base, inspect, try run", head={"run": "./case"}),
    "edited run": Row(f"probe base, head, base, inspect, {ROUND}, try run", {}, {"run": "./old"}, {"run": "./new"}),
}


def name_of(job):
    match job:
        case Trial():
            words = ["try", job.setting]
        case Probe():
            words = ["probe", job.role]
        case Build():
            unusual = [word for word in (job.treatment, job.take) if word not in ("flagged", "first")]
            words = [job.role, *unusual, *(["retry"] if job.retry else [])]
        case TimedRun():
            words = ["try", "run"] if job.number is None else ["run", job.build.role]
        case _:
            words = [type(job).__name__.lower()]
    return " ".join([*words, *(["mended"] if job.mended else [])])


def outcome_of(job, row, known):
    if isinstance(job, Inspect):
        base, head = known.done[job.base], known.done[job.head]
        base = known.done.get(Build(job.base.role, job.base.treatment, job.base.take, retry=True), base)
        result = compare_sides(Sides(change.comparison(known.plan), base, head, edits={}), known.plan.gate)
        return Inspection(replace(result, reading=row.gives.get("reading")), row.gives.get("outside", ()))
    usual = {Trial: None, Recall: None, Probe: Toolchain("flang", "flang 23", True), Build: GOOD, TimedRun: ran(1)}
    outcome = row.gives.get(name_of(job), usual[type(job)])
    return outcome(job) if callable(outcome) else outcome


@pytest.mark.parametrize("name", ROWS)
def test_jobs(tmp_path, name):
    row, root = ROWS[name], tmp_path / "project"
    gate = {"build": "make", "binaries": ["app"]} | row.gate
    base = commit(root, {".kernelbot.toml": settings(**gate), "kernels.bin": "", "flow.f90": "base"})
    head = commit(root, {".kernelbot.toml": settings(**gate | row.head), "flow.f90": "head"})
    request, done, steps = Request(root, base, head, cache=tmp_path / "cache", change="#1"), {}, []

    with plan(request, tmp_path if row.sandboxed else None) as planned:
        while jobs := next_jobs(planned, done):
            steps.append(" & ".join(map(name_of, jobs)))
            done |= {job: outcome_of(job, row, Outcomes(planned, done)) for job in jobs}

    assert ", ".join(steps) == row.jobs
