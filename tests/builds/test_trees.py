"""A built tree is kept as an archive, and runs as a throwaway copy at the path where it was built."""

import hashlib
import io
import os
import shutil
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import zstandard
from msgspec.structs import replace

from kernelbot.builds.cache import Cache, Shelf
from kernelbot.builds.incremental.checkouts import Slots
from kernelbot.builds.shell.job import Stopped
from kernelbot.builds.trees import TreeLost, unpacked
from tests.builds.building import Building
from tests.support import kernelbot
from tests.support.projects import BASE

BUILD = f"install {BASE} app; pwd >where; ln -sf /etc/passwd outside; ln -f app twin; mkdir -p fixed; chmod a-w fixed"


def key(number):
    return f"{'a' * 40}-{number:032x}"


@pytest.fixture
def building(tmp_path):
    return Building(tmp_path)


@pytest.fixture
def built(building):
    return building.build(BUILD, keep_tree=str(building.folder / "tree"))


def test_each_copy_is_as_the_build_left_it_and_leaves_nothing(building, built):
    shutil.rmtree(building.folder / "work")
    for _ in range(2):
        with unpacked(built) as root:
            assert (root / "where").read_text() == f"{root}\n"
            assert (os.access(root / "twin", os.X_OK), (root / "outside").readlink()) == (True, Path("/etc/passwd"))
            assert root.parent.stat().st_mode & 0o077 == 0
            (root / "where").write_text("altered")
    assert not list((building.folder / "work").iterdir())


def test_failed_build_keeps_no_tree(building):
    built = building.build("false", keep_tree=str(building.folder / "tree"))
    assert (built.tree, (building.folder / "tree").exists()) == (None, False)


def test_altered_archive_is_neither_given_by_the_shelf_nor_unpacked(building, built):
    shelf = Shelf(building.folder / "shelf")
    shelf.put(key(0), built)
    kept = shelf.get(key(0))
    with Path(kept.tree).open("ab") as archive:
        archive.write(b"\0")
    assert shelf.get(key(0)).tree is None
    with pytest.raises(TreeLost, match="not the one"), unpacked(kept):
        pass
    assert not Path(built.tree_root).parent.exists()


def test_damaged_code_objects_are_not_given_by_the_shelf(building, built):
    shelf = Shelf(building.folder / "shelf")
    shelf.put(key(0), built)
    os.truncate(shelf.get(key(0)).code_objects, 100)
    assert shelf.get(key(0)).code_objects is None


def test_second_run_waits_for_the_first_and_can_be_stopped(built):
    waits, stopped = threading.Event(), threading.Event()
    stopped.set()

    def second():
        with unpacked(built, waiting=waits.set) as root:
            return (root / "first").exists()

    with ThreadPoolExecutor(1) as pool:
        with unpacked(built) as root:
            (root / "first").touch()
            later = pool.submit(second)
            assert waits.wait(60)
            with pytest.raises(Stopped), unpacked(built, stopped):
                pass
            assert (root / "first").exists()
        assert later.result() is False


@pytest.mark.parametrize("taken_by", ["link", "open folder"])
def test_path_that_somebody_else_has_made_is_left_alone(building, built, taken_by):
    (theirs := building.folder / "theirs").mkdir()
    folder = Path(built.tree_root).parent
    theirs.chmod(0o777)
    folder.symlink_to(theirs) if taken_by == "link" else theirs.rename(folder)
    (folder / "checkout").mkdir()
    with pytest.raises(TreeLost, match="somebody else's"), unpacked(built):
        pass
    assert [path.name for path in folder.iterdir()] == ["checkout"]


@pytest.mark.parametrize("name", ["../../escaped", "link/escaped"])
def test_nothing_is_written_outside_the_copy(building, built, name):
    link, packed = tarfile.TarInfo("link"), io.BytesIO()
    link.type, link.linkname = tarfile.SYMTYPE, str(building.folder / "work")
    with tarfile.open(fileobj=packed, mode="w") as tar:
        tar.addfile(link)
        tar.addfile(tarfile.TarInfo(name))
    Path(built.tree).write_bytes(data := zstandard.compress(packed.getvalue()))
    with (
        pytest.raises(TreeLost, match="leads out"),
        unpacked(replace(built, tree_digest=hashlib.sha256(data).hexdigest())),
    ):
        pass
    assert not (building.folder / "work/escaped").exists()


def test_copy_takes_the_place_of_a_kept_checkout_only_for_the_while(building):
    kept = Slots(building.folder / "checkouts")
    built = building.build(BUILD, building.builder(kept=kept), keep_tree=str(building.folder / "tree"))
    with unpacked(built) as root:
        (root / "output").touch()
        assert not kept.all()[0].discard()
    assert ((root / "app").exists(), (root / "output").exists()) == (True, False)
    assert building.build(BUILD, building.builder(kept=kept)).incremental
    assert not any("afresh" in line for line in building.told.lines)


def test_trees_have_a_bound_of_their_own(building, built):
    size = Path(built.tree).stat().st_size
    shelf = Shelf(building.folder / "shelf", tree_capacity=size + 1)
    for number in (0, 1):
        shelf.put(key(number), built)
        os.utime(shelf.tree_folder / key(number), (number, number))
    Path(built.tree).write_bytes(bytes(size + 2))
    shelf.put(key(2), built)
    assert [shelf.get(key(number)).tree is not None for number in range(3)] == [False, True, False]


def test_the_cache_command_lists_and_clears_trees(building, built):
    cache = Cache(folder := building.folder / "cache")
    cache.heads.put(key(0), built)
    assert cache.promote(key(0))
    assert kernelbot("cache", "trees", "--cache-dir", folder).stdout.splitlines()[1].split()[:2] == ["trees", "1"]
    assert kernelbot("cache", "trees", "--clear", "--cache-dir", folder).stdout.startswith("Removed trees: 1 entry")
    assert cache.baselines.get(key(0)).tree is None
