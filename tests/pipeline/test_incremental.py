"""`compare --incremental` rebuilds what changed, and never passes a stale object off as a measurement."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from kernelbot.builds.incremental import checkouts
from kernelbot.builds.progress import Progress
from kernelbot.pipeline.compare import compare
from kernelbot.pipeline.request import Request
from tests.support import commit, git, kernelbot
from tests.support.made import FINE, HEAVY, MAKEFILE, Made, kept_checkouts
from tests.support.projects import BASE, REGRESSED, codes, eventually

pytestmark = pytest.mark.needs("make")

EVERYTHING = ["a.f90", "b.f90", "link"]


@pytest.fixture
def made(tmp_path):
    return Made(tmp_path)


@pytest.fixture
def warm(made):
    assert made.again()["verdict"] == "pass"
    return made


def outcome(result):
    return result["verdict"], result["made"]


def test_only_what_changed_is_rebuilt_and_a_reverted_edit_counts_as_a_change(warm):
    assert outcome(warm.again({"a.f90": HEAVY})) == ("fail", ["a.f90", "link"])
    assert outcome(warm.again({"README.md": "Words."})) == ("fail", [])
    warm.edit({"a.f90": FINE})
    os.utime(warm.root / "a.f90", (0, 0))
    assert outcome(warm.again()) == ("pass", ["a.f90", "link"])
    assert outcome(warm.again({"new.f90": FINE})) == ("pass", ["new.f90", "link"])
    assert outcome(warm.again({"new.f90": HEAVY})) == ("fail", ["new.f90", "link"])
    assert git(warm.root, "status", "--short", "--ignored").split("\n") == ["?? README.md", "?? new.f90"]


def test_the_result_says_that_it_was_incremental_and_never_becomes_a_baseline(made):
    made.change({"a.f90": HEAVY})
    result = made.again()
    assert (result["base"]["incremental"], result["head"]["incremental"]) == (False, True)
    assert "--incremental" not in result["reproduce"]
    report = kernelbot("compare", "--base=main", "--incremental", cwd=made.root).stdout
    assert "head built incrementally" in " ".join(report.split())
    assert report.endswith(" --incremental\n"), "the command that explains the kernel"

    later = made.compare(base="change")
    assert (later["base"]["cached"], later["head"]["incremental"], made.builds()) == (False, False, EVERYTHING * 2)


@pytest.mark.parametrize("edits", [{"a.f90": None}, {"a.f90": None, "c.f90": FINE}], ids=["deleted", "renamed"])
def test_what_was_built_from_a_source_goes_with_it(made, edits):
    assert made.again({"a.f90": HEAVY})["verdict"] == "fail"
    assert made.again(edits)["verdict"] == "pass"
    assert not list(kept_checkouts()[0].glob("a.*"))


def test_a_changed_makefile_starts_afresh_since_make_compares_only_times(warm):
    result = warm.again({"Makefile": MAKEFILE.replace("cat $<", "echo heavy")})
    assert outcome(result) == ("fail", EVERYTHING)
    assert "Makefile changed, and no compiler read it" in result["stderr"]


@pytest.mark.parametrize("script", ["generate.py", "tools/table.txt", "docs/table.md"])
def test_a_change_to_what_a_generator_reads_starts_afresh(made, script):
    makefile = f"{MAKEFILE}app: gen.o\ngen.f90:\n\tcat {script} >$@\n"
    assert made.again({"Makefile": makefile, script: FINE})["verdict"] == "pass"
    result = made.again({script: HEAVY})
    assert (result["verdict"], f"afresh, because {script} changed" in result["stderr"]) == ("fail", True)


def test_readers_of_a_changed_header_are_rebuilt_without_a_rule_for_it(made):
    assert made.again({"Makefile": f"{MAKEFILE}HEADERS = sizes.def\n", "sizes.def": FINE})["verdict"] == "pass"
    result = made.again({"sizes.def": HEAVY})
    assert (*outcome(result), "afresh" in result["stderr"]) == ("fail", EVERYTHING, False)


@pytest.mark.parametrize(
    ("rule", "product"),
    [("gen.f90:\n\tcp sizes.def $@", "gen.f90"), ("gen.o:\n\tcp sizes.def $@", "gen.o")],
    ids=["generator", "other-compiler"],
)
def test_a_header_that_something_else_may_read_too_starts_afresh(made, rule, product):
    made.again({"Makefile": f"{MAKEFILE}HEADERS = sizes.def\napp: gen.o\n{rule}\n", "sizes.def": FINE})
    assert f"no record says what {product} was made from" in made.again({"sizes.def": HEAVY})["stderr"]


def test_a_changed_header_outside_the_repository_starts_afresh(made, tmp_path):
    (header := tmp_path / "library.h").write_text(FINE)
    made.again({"Makefile": f"{MAKEFILE}HEADERS = {header}\n"})
    header.write_text(HEAVY)
    result = made.again()
    assert (result["verdict"], f"because {header} changed" in result["stderr"]) == ("fail", True)


def test_without_a_record_any_change_starts_afresh(made):
    made.again({"Makefile": MAKEFILE.replace("$(CC_PRINT_OPTIONS_FILE)", "/dev/null")})
    result = made.again({"a.f90": HEAVY})
    assert (*outcome(result), "keep no record" in result["stderr"]) == ("fail", EVERYTHING, True)


def test_a_library_whose_rule_lacks_its_sources_is_not_linked_stale(made):
    library = "app: lib.a\nlib.a:\n\t$(MAKE) lib/c.o\n\tcp lib/c.o $@\n"
    assert made.again({"Makefile": MAKEFILE + library, "lib/c.f90": FINE})["verdict"] == "pass"
    result = made.again({"lib/c.f90": HEAVY})
    assert (result["verdict"], "did not compile lib/c.f90 again" in result["stderr"]) == ("fail", True)


def test_any_variable_but_the_sessions_starts_afresh_and_is_named(made):
    made.again({"Makefile": MAKEFILE.replace("cat $<", "echo $(WEIGHT) | cat - $<")})
    assert outcome(made.again(env={"TMUX_PANE": "%7"})) == ("pass", [])
    result = made.again(env={"WEIGHT": "heavy"})
    assert (result["verdict"], "afresh, because the variable WEIGHT changed" in result["stderr"]) == ("fail", True)
    result = made.again(env={"WEIGHT": "heavy", "PATH": f"{os.environ['PATH']}:/opt/other"})
    assert "afresh, because the variable PATH changed" in result["stderr"]
    assert not any("/opt/other" in (root.parent / "state.json").read_text() for root in kept_checkouts())


def test_a_changed_build_command_has_a_checkout_of_its_own(warm):
    assert warm.again({}, "--build", f"{warm.make} EXTRA=Makefile")["made"] == EVERYTHING * 2


def test_a_binary_that_the_build_no_longer_makes_is_not_measured(made):
    flags = "--build", f"if grep -q on switch; then {made.make}; fi"
    made.change_both({"switch": "on"})
    assert made.again({}, *flags)["verdict"] == "pass"
    result = made.again({"switch": "off"}, *flags)
    assert (result["verdict"], result["head"]["failure"]["cause"]) == ("error", "unreadable")


def test_old_binaries_do_not_stand_in_for_a_build_that_hides_its_failure(made):
    flags = "--build", f"{made.make} app copy 2>&1 | cat", "--binaries=app", "--binaries=copy"
    made.change_both({"Makefile": f"{MAKEFILE}copy: app\n\tcp app copy\n"})
    assert made.again({}, *flags)["verdict"] == "pass"
    assert made.again({"a.f90": "typo"}, *flags)["verdict"] == "error"
    assert outcome(made.again({"a.f90": HEAVY}, *flags)) == ("fail", ["a.f90", "link"])


def test_what_a_failed_step_left_is_not_taken_for_finished(warm):
    assert outcome(warm.again({"a.f90": "typo"})) == ("error", ["a.f90", "a.f90"]), "and once from nothing"
    assert outcome(warm.again()) == ("error", ["a.f90", "a.f90"])
    assert outcome(warm.again({"a.f90": FINE})) == ("pass", ["a.f90", "link"])


@pytest.mark.parametrize(("ending", "remade"), [(signal.SIGINT, ["a.f90", "link"]), (signal.SIGKILL, EVERYTHING)])
def test_half_an_object_from_a_build_that_was_ended_is_not_linked(made, ending, remade):
    made.again({"Makefile": f"{MAKEFILE}.PRECIOUS: %.o\n"})
    made.edit({"a.f90": HEAVY})
    made.pause.touch()
    with made.start("--incremental") as run:
        eventually(made.pause.with_suffix(".reached").exists)
        run.send_signal(ending)
    made.pause.unlink()
    assert outcome(made.again()) == ("fail", remade)


def test_a_checkout_in_use_is_neither_shared_nor_cleared(warm):
    warm.edit({"a.f90": "paused"})
    warm.pause.touch()
    with warm.start("--incremental") as run:
        try:
            eventually(warm.pause.with_suffix(".reached").exists)
            warm.pause.unlink()
            second = warm.again({"a.f90": HEAVY})
            cleared = kernelbot("cache", "--clear", "checkouts").stdout
        finally:
            run.terminate()
    assert (*outcome(second), second["head"]["incremental"]) == ("fail", EVERYTHING, False)
    assert cleared == "Left checkouts: 1 entry in use.\n"
    assert (kept_checkouts()[0] / "a.f90").read_text() == "paused"


def test_products_from_a_machine_whose_clock_is_ahead_hide_no_edit(warm):
    for product in ("a.o", "b.o", "app"):
        os.utime(kept_checkouts()[0] / product, (time.time() + 3600,) * 2)
    assert outcome(warm.again({"a.f90": HEAVY})) == ("fail", ["a.f90", "link"])


def test_tracked_files_that_the_build_edits_or_deletes_are_put_back(made):
    flags = "--build", f"rm notes; echo again >>b.f90; test $(wc -l <b.f90) = 2; {made.make}"
    made.change_both({"notes": "Gone after each build."})
    made.again({}, *flags)
    assert outcome(made.again({}, *flags)) == ("pass", ["b.f90", "link"])


def test_a_build_that_cannot_run_twice_gets_a_new_checkout_and_advice(made):
    flags = "--build", f"mkdir build && {made.make}"
    made.again({}, *flags)
    result = made.again({"a.f90": HEAVY}, *flags)
    assert outcome(result) == ("fail", EVERYTHING)
    assert "mkdir -p" in result["stderr"]


def test_what_the_users_own_build_leaves_in_the_working_tree_is_never_measured(made):
    makefile = f"{MAKEFILE}app: gen.o\ngen.f90: gen.in\n\tcp $< $@\n"
    made.change_both({"Makefile": makefile, "gen.in": HEAVY})
    shutil.copy(BASE, made.root / "app")
    made.again({"gen.f90": FINE})
    (made.root / "app").write_bytes(BASE.read_bytes() + b"\0")
    result = made.again({"gen.f90": FINE * 2})
    assert "afresh" not in result["stderr"]
    assert (kept_checkouts()[0] / "app").read_bytes() == REGRESSED.read_bytes()


def test_modes_links_and_odd_names_arrive(made):
    odd = os.fsdecode(b"caf\xe9 \n.md")
    (made.root / "c.f90").symlink_to("fine.txt")
    made.again({"fine.txt": FINE, "heavy.txt": HEAVY, odd: "1"})
    (made.root / "a.f90").chmod(0o755)
    assert "afresh" not in made.again({odd: "2"})["stderr"]
    assert os.access(kept_checkouts()[0] / "a.f90", os.X_OK)
    assert (kept_checkouts()[0] / odd).read_text() == "2"

    (made.root / "c.f90").unlink()
    (made.root / "c.f90").symlink_to("heavy.txt")
    assert made.again()["verdict"] == "fail"


def test_an_edit_in_a_submodule_is_rebuilt_alone(made, tmp_path):
    commit(tmp_path / "library", {"c.f90": FINE, "d.f90": FINE})
    git(made.root, "-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "library", "lib")
    made.again({"Makefile": MAKEFILE.replace("*.f90", "*.f90 lib/*.f90")})
    assert outcome(made.again({"lib/c.f90": HEAVY})) == ("fail", ["lib/c.f90", "link"])
    assert outcome(made.again({"lib/c.f90": FINE})) == ("pass", ["lib/c.f90", "link"])


def test_each_treatment_and_environment_has_a_checkout_of_its_own(warm):
    assert warm.again({}, "--stabilize=auto")["made"] == EVERYTHING * 2
    assert warm.again(env={"FFLAGS": "-O0"})["made"] == EVERYTHING * 2
    assert warm.again()["made"] == []
    assert len(kept_checkouts()) == 3


def test_a_confirming_build_starts_from_nothing(warm):
    assert outcome(warm.again({"a.f90": HEAVY}, "--confirm")) == ("fail", ["a.f90", "link", *EVERYTHING * 2])


def test_with_a_launcher_the_checkout_is_kept_under_work_dir(made, tmp_path):
    flags = "--launcher=env", "--work-dir", made.root / "scratch"
    made.again({}, *flags)
    assert outcome(made.again({"a.f90": HEAVY}, *flags)) == ("fail", ["a.f90", "link"])
    assert kept_checkouts()[0].is_relative_to(made.root / "scratch")
    assert git(made.root, "status", "--short") == "M a.f90"
    kernelbot("cache", "--clear")
    assert not list((made.root / "scratch").iterdir())


@pytest.mark.parametrize("damaged", ["../state.json", ".git/index"])
def test_a_damaged_checkout_is_replaced(warm, damaged):
    (kept_checkouts()[0] / damaged).write_text("{")
    assert warm.again({"a.f90": HEAVY})["verdict"] == "fail"
    assert len(list(kept_checkouts()[0].parents[1].glob("kernelbot-kept-*"))) == 1


def test_a_compilers_warning_outlasts_the_build_that_printed_it(made):
    warning = "$<:1:1: warning: Some \\`do concurrent\\` loops are not perfectly-nested. These will be serialized."
    made.change_both({"Makefile": f'{MAKEFILE}\t@! grep -q nested $< || echo "{warning}"\n'})
    assert "loop-serialized" in codes(made.again({"a.f90": "nested"}))
    assert "loop-serialized" in codes(made.again({"b.f90": FINE * 2}))
    assert "loop-serialized" not in codes(made.again({"a.f90": FINE}))


@pytest.mark.parametrize(("bound", "value", "left"), [("MOST_CHECKOUTS", 2, 2), ("MAX_CHECKOUT_BYTES", 1, 1)])
def test_the_checkouts_used_longest_ago_go(made, monkeypatch, bound, value, left):
    monkeypatch.setattr(checkouts, bound, value)
    cache = made.folder / "cache"
    for number in range(3):
        overrides = {"build": f"{made.make}; echo {number} >number"}
        compare(Request(made.root, "main", overrides=overrides, cache=cache, incremental=True), Progress())
    numbers = sorted(json.loads(path.read_text()) for path in cache.glob("checkouts/kernelbot-kept-*/checkout/number"))
    assert numbers == [0, 1, 2][-left:]


def test_it_is_refused_without_a_cache(made):
    result = made.again({}, "--no-cache")
    assert (result["exit"], result["made"]) == (2, [])
    assert "--no-cache" in result["stderr"]


def test_the_cache_command_lists_and_clears_only_what_kernelbot_wrote(made):
    cache = made.folder / "cache"
    made.again({}, "--cache-dir", cache)
    (cache / "baselines/notes.txt").write_text("The user's own.")

    def entries():
        rows = kernelbot("cache", "--cache-dir", cache).stdout.split("\n\n")[0].splitlines()[1:]
        return {kind: int(count) for kind, count, *_ in map(str.split, rows) if count != "0"}

    assert entries() == {"baselines": 1, "code": 1, "checkouts": 1, "logs": 1}
    assert f"Checkout of {made.root}, without" in kernelbot("cache", "--cache-dir", cache).stdout
    kernelbot("cache", "--cache-dir", cache, "--clear", "checkouts", "logs")
    assert entries() == {"baselines": 1, "code": 1}
    kernelbot("cache", "--cache-dir", cache, "--clear")
    assert {path.name for path in cache.rglob("*") if path.is_file()} == {"notes.txt", ".gitignore"}


def test_the_users_own_files_in_the_caches_folders_stay(made, monkeypatch):
    cache, logs = made.folder / "cache", Path(os.environ["XDG_STATE_HOME"], "kernelbot/logs")
    commit(made.folder / "theirs", {"state.json": "{}"})
    files = [cache / "checkouts" / name for name in (".gitignore", "Cargo.lock", "mine.lock", f"{'a' * 32}.lock")]
    files += [cache / f"baselines/{'a' * 40}-{'b' * 32}.txt", cache / f"heads/{'a' * 40}-{'b' * 32}/a", logs / "2024/a"]
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    links = [cache / "checkouts" / name for name in ("mine", "Cargo", "a" * 32)]
    for link in links:
        link.symlink_to(made.folder / "theirs")

    monkeypatch.setattr(checkouts, "MOST_CHECKOUTS", 0)
    compare(Request(made.root, "main", cache=cache, incremental=True), Progress())
    assert kernelbot("cache", "--cache-dir", cache, "--clear").returncode == 0
    assert [path.read_text() for path in files] == ["mine"] * len(files)
    assert all((link / "state.json").exists() for link in links)
    assert len(list((cache / "checkouts").iterdir())) == 7
