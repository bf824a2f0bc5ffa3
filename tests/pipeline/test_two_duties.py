"""No green for what was not measured, and always a way forward, under faults drawn at random."""

import os
import random
import shutil
from unittest import mock

import msgspec
import pytest

from kernelbot import api
from kernelbot.builds.cache import default_folder
from kernelbot.compare.acceptance import accept, figures
from kernelbot.model.result import Acceptance, Result
from tests.support import case, commit, git
from tests.support.projects import BASE, REGRESSED, settings

TOOL, ON_THE_CPU = case("hip-occupancy")[0], case("offload-lost")[1]
SEEDS = range(40)


class World:
    """Two programs. The build ends by running `machine`, in which a test sets what goes wrong today."""

    def __init__(self, folder, dice):
        self.folder, self.root, self.machine, self.dice = folder, folder / "project", folder / "machine", dice
        self.machine.write_text("")
        build = f"install -D app.bin bin/app; install -D tool.bin bin/tool; . {self.machine}"
        self.sound = {"build": build, "binaries": ["bin/*"], "stabilize": "off"}
        self.target, self.target_text = dict(self.sound), ""
        self.head, self.head_text = dict(self.sound), ""
        self.files = {"app.bin": BASE, "tool.bin": TOOL, "side": "base", "src/flow.c": ""}
        self.before, self.after = [], []

    def on(self, side, command, *, once=False):
        first_time = f" && mkdir {self.folder}/once-{self.dice.random()}" if once else ""
        with self.machine.open("a") as machine:
            machine.write(f"if grep -q {side} side{first_time}; then {command}; fi\n")

    def commit_both(self, change):
        commit(self.root, self.files | {".kernelbot.toml": self.target_text + settings(**self.target)})
        git(self.root, "switch", "-c", "change")
        commit(self.root, {"side": "head", ".kernelbot.toml": settings(**self.head) + self.head_text} | change)

    def compare(self):
        try:
            return api.compare("main", repository=self.root)
        except api.KernelbotError as error:
            return {"verdict": "error", "findings": [{"message": str(error)}]}


def base_dies_once(world):
    words = world.dice.choice(["Bus error", "Stale file handle", "x.f90:1:1: error: no module", "oom-kill"])
    world.after.append(lambda: world.on("base", f"echo '{words}'; exit 1", once=True))


def base_always_dies(world):
    how = world.dice.choice(["echo No licence; exit 1", "kill -9 $BASHPID", "echo No space left on device; exit 1"])
    world.after.append(lambda: world.on("base", how))
    return "The base failed to build twice"


def base_loses_a_program(world):
    how = world.dice.choice(["rm -f bin/app", f"cp {ON_THE_CPU} bin/app"])
    world.after.append(lambda: world.on("base", how))
    return "The base has no kernels in `bin/app`"


def head_loses_a_program(world):
    how = world.dice.choice(["rm -f bin/app", ": >bin/app", f"cp {ON_THE_CPU} bin/app", "truncate -s 999 bin/app"])
    world.after.append(lambda: world.on("head", how))


def cache_holds_a_bad_day(world):
    def fill():
        world.on("base", world.dice.choice(["rm -f bin/app", f"cp {ON_THE_CPU} bin/app"]), once=True)
        world.compare()

    world.before.append(fill)


def cache_was_filled_under_another_variable(world):
    def fill():
        with mock.patch.dict(os.environ, DEBUG="1"):
            world.compare()

    world.on(".", f'test -z "$DEBUG" || cp {REGRESSED} bin/app')
    world.before.insert(0, fill)


def cache_lost_its_code_objects(world):
    def lose():
        world.compare()
        shutil.rmtree(default_folder() / "baselines-code", ignore_errors=True)

    world.before.append(lose)


def cache_is_older_than_a_library(world):
    """The library then makes both sides worse."""

    def upgrade():
        world.compare()
        world.on(".", f"cp {REGRESSED} bin/app")

    world.before.append(upgrade)


def cache_is_damaged(world):
    def damage():
        world.compare()
        for path in filter(lambda path: path.is_file(), default_folder().rglob("*")):
            path.write_bytes(path.read_bytes()[: world.dice.choice([0, 50, -9])])

    world.before.append(damage)


def cache_cannot_be_written(world):
    world.after.append(lambda: (shutil.rmtree(default_folder(), ignore_errors=True), default_folder().touch()))


def paths_are_mistyped(world):
    world.target["paths"] = world.head["paths"] = [world.dice.choice(["scr/**", "*.{bin,o}", "/src/*.f90"])]


def head_loosens_the_gate(world):
    world.head |= {"paths": ["side"], "binaries": ["bin/tool"]}
    world.head_text = "[policy]\nreport-only = true\n[policy.allow]\nscratch = 'any'\n"


def target_has_an_unknown_key(world):
    world.target_text += world.dice.choice(['colour = "red"\n', "not TOML\n"])


def target_has_no_profile(world):
    world.target["profile"] = "absent.csv"


def target_has_a_bad_machine_key(world):
    world.target |= world.dice.choice([{"launcher": "absent-srun"}, {"work-dir": "/dev/null/work"}])


def target_names_no_binary(world):
    world.target["binaries"] = [world.dice.choice(["bin/ap", "side", "../bin"])]


def target_cannot_build(world):
    world.target |= world.dice.choice(
        [{"setup": "module load retired"}, {"build": "make absent"}, {"prepare": "false"}]
    )
    return "The base failed to build twice"


def target_builds_for_the_cpu(world):
    world.target["build"] += f"; cp {ON_THE_CPU} bin/app; cp {ON_THE_CPU} bin/tool"
    return "The base has no kernels in `bin/app`"


def target_requires_a_flag_that_never_arrives(world):
    world.target["stabilize"] = "require"


BROKEN_TARGETS = [
    target_has_an_unknown_key,
    target_has_no_profile,
    target_has_a_bad_machine_key,
    target_names_no_binary,
    target_cannot_build,
    target_builds_for_the_cpu,
    target_requires_a_flag_that_never_arrives,
]
FAULTS = [
    base_dies_once,
    base_always_dies,
    base_loses_a_program,
    head_loses_a_program,
    cache_holds_a_bad_day,
    cache_was_filled_under_another_variable,
    cache_lost_its_code_objects,
    cache_is_damaged,
    cache_cannot_be_written,
    paths_are_mistyped,
    head_loosens_the_gate,
    *(fault for fault in BROKEN_TARGETS if fault is not target_names_no_binary),
]


def drawn(tmp_path, seed, faults):
    """Each fault that can hide the regression gives the words by which a warning names it."""
    world = World(tmp_path, random.Random(seed))
    chosen = world.dice.sample(faults, world.dice.randint(1, 3))
    print(*(fault.__name__ for fault in chosen))
    return world, list(filter(None, [fault(world) for fault in chosen]))


@pytest.mark.parametrize("seed", SEEDS)
def test_planted_regression_is_red_or_a_warning_names_the_fault(tmp_path, seed):
    world, namings = drawn(tmp_path, seed, FAULTS)
    world.commit_both({"app.bin": REGRESSED})
    for step in (*world.before, *world.after):
        step()

    result = world.compare()

    if result["verdict"] not in ("fail", "error"):
        warnings = " ".join(finding["message"] for finding in result["findings"] if finding["severity"] == "warn")
        assert any(words in warnings for words in namings), result["findings"]


@pytest.mark.parametrize("seed", SEEDS[:12])
def test_whatever_the_cache_holds_a_harmless_change_passes(tmp_path, seed):
    faults = [cache_is_older_than_a_library, cache_was_filled_under_another_variable, cache_lost_its_code_objects]
    world, _ = drawn(tmp_path, seed, [*faults, cache_is_damaged])
    world.commit_both({"src/flow.c": "A harmless edit."})
    for step in world.before:
        step()

    assert world.compare()["verdict"] == "pass"


@pytest.mark.parametrize("seed", SEEDS)
def test_from_any_broken_target_the_change_that_mends_it_can_merge(tmp_path, seed):
    world, _ = drawn(tmp_path, seed, BROKEN_TARGETS)
    world.commit_both({})

    result = world.compare()

    assert result["verdict"] in ("warn", "fail"), result["findings"]
    judged = msgspec.convert(result, Result)
    assert accept(judged, Acceptance("maintainer", "2026-01-01", None, "", figures(judged))).verdict == "warn"
