"""What a toolchain's links lead to inside a container, which buildah runs with Docker's command line."""

import os
import random
import subprocess
from pathlib import Path

import pytest

from kernelbot.model.errors import BadSettings
from kernelbot.pipeline.sandbox import containers
from kernelbot.pipeline.sandbox import toolchain as links
from kernelbot.pipeline.sandbox.containers import Container, Launch, User
from kernelbot.pipeline.sandbox.site import Site
from kernelbot.pipeline.sandbox.toolchain import with_links
from tests.support import docker
from tests.support.rocm import RELEASE, lay_out, rocm

in_a_container = pytest.mark.needs("buildah", "unshare")


class Machine:
    def __init__(self, folder):
        self.root, self.said = folder / "machine", []
        self.site = Site(folder / "site", os.environ | docker.install(folder / "engine"), self.said.append)
        self.site.folder.mkdir()

    def container(self, *folders, **options):
        toolchain = tuple(self.root / folder for folder in folders)
        return with_links(Container("docker", "kernelbot-default", toolchain), self.site, **options)

    def mounted(self, *folders, **options):
        return {os.path.relpath(path, self.root) for path in self.container(*folders, **options).linked}

    def inside(self, script, *folders):
        launch = Launch(f"links-{os.getpid()}", User(4242, 4242, {}), self.root, self.site.folder, (), ())
        words = containers.run_command(self.container(*folders), launch, [])
        return self._run([*words[: words.index("-c")], "-c", script])

    def outside(self, script):
        return self._run(["sh", "-c", script])

    def _run(self, command):
        options = {"cwd": self.root, "env": self.site.environment, "stdout": subprocess.PIPE, "text": True}
        return subprocess.run(command, check=False, **options).stdout.splitlines()


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@in_a_container
def test_rocm_7_13_runs_and_nothing_else_of_the_machine_is_there(machine):
    rocm(machine.root, "echo compiled")
    script = """opt/rocm/bin/amdflang; realpath opt/rocm/llvm/.. opt/rocm/amdgcn/ocml.bc; ls . opt/rocm/include
        touch opt/rocm/new opt/rocm/lib/new 2>&1 | grep -c Read-only; echo 1 | awk '{print "the image has its awk"}'"""

    assert machine.inside(script, "opt/rocm") == [
        "compiled",
        *(f"{machine.root / RELEASE}/{path}" for path in ("lib", "lib/llvm/amdgcn/ocml.bc")),
        *(".:", "opt", "", "opt/rocm/include:", "hip.h"),
        *("2", "the image has its awk"),
    ]
    assert machine.said == []


@in_a_container
@pytest.mark.parametrize("folders", [["sw/v1"], ["deep/down/current"], ["sw/v1/lib", "sw/v1"]], ids=str)
def test_links_of_every_kind_lead_where_they_do_outside(machine, folders):
    tree = {
        "deep/down/current": Path("../../sw/v1"),
        "sw/v1/bin/own": "own",
        "sw/v1/bin/absolute": Path("/other/absolute"),
        "sw/v1/bin/relative": Path("../../../other/relative"),
        "sw/v1/bin/out-and-back": Path("../../v1/bin/own"),
        "sw/v1/bin/chain": Path("/hops/one"),
        "sw/v1/bin/up-from-a-link": Path("../lib/../beside"),
        "sw/v1/bin/through a link": Path("/hops/folder/with spaces"),
        "sw/v1/bin/loop": Path("/hops/loop"),
        "sw/v1/bin/itself": Path("itself"),
        "sw/v1/bin/dangling": Path("/other/gone"),
        "sw/v1/lib": Path("/shared/lib"),
        "shared/lib/onward": Path("/hops/further"),
        "shared/lib/back": Path("/sw/v1"),
        "hops/one": Path("two"),
        "hops/two": Path("/other/chained"),
        "hops/further": Path("../other/further"),
        "hops/folder": Path("/other"),
        "hops/loop": Path("/sw/v1/bin/loop"),
    }
    others = ("absolute", "relative", "chained", "further", "with spaces", "unlinked")
    lay_out(machine.root, tree | {name: name for name in ("shared/beside", *(f"other/{name}" for name in others))})
    top = folders[-1]
    script = f'for f in {top}/bin/* {top}/lib/onward {top}/lib/back/bin/own; do echo "$f $(tail -1 "$f")"; done'

    *found, unlinked = machine.inside(f"{script}; ls hops other/unlinked; echo $?", *folders)

    assert found == machine.outside(script)
    assert (f"{top}/bin/chain other/chained" in found, unlinked) == (True, "2")


@in_a_container
def test_random_links_lead_where_they_do_outside(machine):
    chance, tops = random.Random(7), [f"{number}/toolchain" for number in range(25)]
    for top in tops:
        home = machine.root / Path(top).parent
        folders = [home / name for name in ("toolchain", "toolchain/a", "toolchain/a/b", "x", "x/y", "z")]
        lay_out(home, {folder / "file": str(folder) for folder in folders})
        places = [*folders, *(folder / "file" for folder in folders)]
        for number in range(12):
            link, target = chance.choice(folders) / f"link{number}", chance.choice(places)
            link.symlink_to(chance.choice([target, os.path.relpath(target, link.parent)]))
            places += [link, *([link / "file"] if link.is_dir() else [])]
    script = "find -L */toolchain -maxdepth 4 -exec realpath -e {} + 2>/dev/null | sort"

    found = machine.inside(script, *tops)

    assert found == machine.outside(script)
    assert len({path for path in found if "/toolchain" not in path}) > 50


def test_toolchain_whose_links_stay_inside_is_one_mount(machine):
    lay_out(machine.root, {"tc/lib/a.so.1": "", "tc/lib/a.so": Path("a.so.1"), "tc/bin/a": Path("/tc/lib/a.so")})

    assert machine.mounted("tc") == {"tc"}


@pytest.mark.parametrize(
    "target", ["/", "/etc", "/etc/alternatives", "/usr/lib", "/usr/include", "/opt", "/home", "/proc/self", "/bin/sh"]
)
def test_link_to_the_system_is_named_and_gets_nothing(machine, target):
    (machine.root / "tc").mkdir(parents=True)
    (machine.root / "tc/link").symlink_to(target)

    assert machine.mounted("tc") == {"tc"}
    assert f"tc/link leads to {Path(target).resolve()}, which is not mounted" in machine.said[1]


def test_images_c_library_is_not_replaced(machine):
    (machine.root / "tc").mkdir(parents=True)
    (machine.root / "tc/libm.so").symlink_to(next(Path("/usr/lib").glob("*-linux-gnu/libm.so.6")))

    assert machine.mounted("tc") == {"tc"}


def test_home_cache_and_their_parents_stay_out_but_not_a_folder_within_home(machine, monkeypatch):
    monkeypatch.setenv("HOME", str(machine.root / "users/me"))
    lay_out(machine.root, dict.fromkeys(("users/me/llvm/flang", "scratch/cache/other"), ""))
    targets = ("/users", "/users/me", "/users/me/llvm", "/scratch", "/scratch/cache", "../..")
    lay_out(machine.root, {f"tc/{number}": Path(target) for number, target in enumerate(targets)})

    assert machine.mounted("tc", cache=machine.root / "scratch/cache") == {"tc", "users/me/llvm"}


def test_link_in_the_workspace_gets_nothing(machine):
    lay_out(machine.root, {"key": "", "workspace/tools/key": Path("/key")})

    assert machine.mounted("workspace/tools", workspace=machine.root / "workspace") == {"workspace/tools"}
    assert "a pull request can write links" in machine.said[1]


def test_only_files_and_folders_are_mounted(machine):
    lay_out(machine.root, {"tc/pipe": Path("/pipe")})
    os.mkfifo(machine.root / "pipe")

    assert machine.mounted("tc") == {"tc"}


def test_target_that_would_read_as_mount_options_is_named(machine):
    lay_out(machine.root, {"a:rw": "", "tc/link": Path("/a:rw")})

    assert machine.mounted("tc") == {"tc"}
    assert "colon or a comma" in machine.said[1]


def test_walk_of_a_huge_tree_ends_after_its_upper_levels(machine, monkeypatch):
    monkeypatch.setattr(links, "MAX_ENTRIES", 20)
    lay_out(machine.root, {f"tc/a/{number}/link": Path("/far") for number in range(30)})
    lay_out(machine.root, {"tc/z": Path("/near"), "near/link": Path("/next"), "next": "", "far": ""})

    assert machine.mounted("tc") == {"tc", "near", "next"}
    assert "past the first 20 files" in machine.said[1]


def test_farm_of_links_stops_at_the_limit_until_its_store_is_named(machine, monkeypatch):
    monkeypatch.setattr(links, "MAX_MOUNTS", 10)
    lay_out(machine.root, {f"store/{number}": "" for number in range(30)})
    lay_out(machine.root, {f"view/{number}": Path(f"/store/{number}") for number in range(30)})

    assert machine.mounted("view", "store") == {"view", "store"}
    assert len(machine.mounted("view")) == 11
    assert machine.said[-1] == "  And 15 more."


def test_missing_folder_is_refused(machine):
    with pytest.raises(BadSettings, match=r"gone, in `toolchain`, is not on this machine"):
        machine.mounted("gone")
