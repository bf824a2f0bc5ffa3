import os
from concurrent.futures import ThreadPoolExecutor

from kernelbot.binary.scan import scan
from kernelbot.builds.cache import Shelf, default_folder
from kernelbot.builds.recipe import Measurement
from tests.support.projects import BASE, REGRESSED


def entries():
    return sorted(default_folder().glob("baselines/*"))


def key(number):
    return f"{'a' * 40}-{number:032x}"


def test_second_run_builds_head_alone_and_says_the_same(project):
    project.change({"kernels.bin": REGRESSED})
    first, second = project.compare(), project.compare()
    assert project.builds() == ["head", "base", "head"]
    assert (first["base"]["cached"], second["base"]["cached"]) == (False, True)
    assert (first["pairs"], first["findings"]) == (second["pairs"], second["findings"])


def test_what_may_change_the_binaries_is_in_the_key(project):
    def rebuilds(*flags, **env):
        project.compare("--build", f"{project.build}; : $MODEL", *flags, env=env)
        return "base" in project.builds()

    assert rebuilds()
    assert not rebuilds("--timeout", "1h", GITHUB_RUN_ID="7", ROCR_VISIBLE_DEVICES="1")
    assert rebuilds(FFLAGS="-O0")
    assert rebuilds(MODEL="named-by-the-command")
    assert rebuilds("--setup", "true")
    assert rebuilds("--binaries", "ap?")
    assert rebuilds("--stabilize-option=-other")
    assert rebuilds("--stabilize", "auto")


def test_variables_are_in_the_key_where_setup_works_only_under_the_launcher(project):
    flags = ("--launcher", "env ON_A_NODE=1", "--setup", 'test -n "$ON_A_NODE"')
    assert "`setup` failed" in project.compare(*flags, env={"FFLAGS": "-O0"})["stderr"]
    assert [project.compare(*flags, env={"FFLAGS": "-O3"})["base"]["cached"] for _ in range(2)] == [False, True]


def test_upgraded_compiler_or_module_gets_a_new_base(project):
    compiler, module = project.folder / "fc", project.folder / "module"
    flags = ("--compiler", f"sh {compiler}", "--setup", f". {module}")
    built = []
    for version, options in (("1", "-O2"), ("1", "-O2"), ("2", "-O2"), ("2", "-O3")):
        compiler.write_text(f"echo flang version {version}")
        module.write_text(f"date +%N; export FFLAGS='{options} -I'$PWD")
        project.compare(*flags)
        built.append("base" in project.builds())
    assert built == [True, False, True, True]


def test_base_from_an_unidentified_older_compiler_is_rebuilt(project):
    version = project.folder / "version"
    for installed in ("21.1.8", "23.0.0"):
        version.write_text(installed)
        result = project.compare("--build", f'{project.build}; sed -i "s/22[.]1[.]8/$(cat {version})/g" app')
        assert (result["verdict"], project.builds()) == ("pass", ["head", "base"])


def test_damaged_entry_is_rebuilt(project):
    project.compare()
    [entry] = entries()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert [project.compare()["base"]["cached"] for _ in range(2)] == [False, True]


def test_no_flipped_byte_gives_other_figures(tmp_path):
    shelf, outcome = Shelf(tmp_path), Measurement(snapshot=scan([BASE]))
    shelf.put(key(0), outcome)
    good = (tmp_path / key(0)).read_bytes()
    for position in range(len(good)):
        (tmp_path / key(0)).write_bytes(good[:position] + bytes([good[position] ^ 16]) + good[position + 1 :])
        assert shelf.get(key(0)) in (None, outcome)


def test_no_cache_neither_reads_nor_writes(project):
    project.compare("--no-cache")
    assert entries() == []
    project.compare()
    assert not project.compare("--no-cache")["base"]["cached"]


def test_cache_that_cannot_be_written_costs_only_a_note(project):
    result = project.compare("--cache-dir", "side")
    assert (result["verdict"], "cannot be kept" in result["stderr"]) == ("pass", True)


def test_entries_used_longest_ago_go_first(tmp_path):
    outcome = Measurement(snapshot=scan([BASE]))
    Shelf(tmp_path).put(key(0), outcome)
    shelf = Shelf(tmp_path, capacity=2 * (tmp_path / key(0)).stat().st_size)
    (tmp_path / "notes").write_text("Not an entry.")
    shelf.put(key(1), outcome)
    for number in (0, 1):
        os.utime(tmp_path / key(number), (number, number))
    shelf.get(key(0))
    shelf.put(key(2), outcome)
    assert sorted(path.name for path in tmp_path.iterdir()) == [key(0), key(2), "notes"]


def test_readers_never_see_half_an_entry(tmp_path):
    shelf, outcome = Shelf(tmp_path), Measurement(snapshot=scan([BASE]))

    def write_and_read(_):
        shelf.put(key(0), outcome)
        return shelf.get(key(0))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(write_and_read, range(200))) == [outcome] * 200


def test_code_objects_have_a_bound_of_their_own(tmp_path):
    (tmp_path / "code").write_bytes(bytes(1000))
    shelf = Shelf(tmp_path / "shelf", code_capacity=1500)
    for number in (0, 1):
        shelf.put(key(number), Measurement(snapshot=scan([BASE]), code_objects=str(tmp_path / "code")))
        os.utime(shelf.code_folder / key(number), (number, number))
    assert [shelf.get(key(number)).code_objects is None for number in (0, 1)] == [True, False]
