import codecs
import os
import shutil
import threading

import pytest

from kernelbot.binary.scan import scan
from kernelbot.model import documents
from kernelbot.model.errors import BadInput
from tests.support import BINARIES, case
from tests.support.containers import CODE_OBJECT, CONTAINERS, bundle, scan_bytes

LIBRARY = CONTAINERS / "app-plain.so"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


def tree(folder, files):
    """A path is copied, bytes are written, and a string is the target of a link."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.symlink_to(content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.read_bytes())
    return folder


def names(snapshot):
    assert {kernel.binary for kernel in snapshot.kernels} <= {binary.path for binary in snapshot.binaries}
    return [binary.path for binary in snapshot.binaries]


def test_a_build_tree_gives_its_kernels_and_its_host_binaries(tmp_path):
    files = {
        "lib/libflow.so": LIBRARY,
        "lib/libflow.so.debug": CONTAINERS / "app.debug",
        "bin/tool": case("offload-lost")[1],
        "objects/flow.o": BINARIES / "registered/app.o",
        "Makefile": b"all:\n",
        "stamp": b"",
        "compile_commands.json": b"{}",
        "logo.png": LFS_POINTER,
        "lib/libc.so": b"GROUP(libc.so.6)",
        ".git/lfs/objects/0": LIBRARY,
    }
    os.mkfifo(tmp_path / "jobserver")

    snapshot = scan([tree(tmp_path, files)])

    assert names(snapshot) == ["bin/tool", "lib/libflow.so", "lib/libflow.so.debug", "objects/flow.o"]
    assert len(snapshot.kernels) == 6


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (LFS_POINTER, "Git LFS pointer"),
        (b"", "is empty"),
        (LIBRARY.read_bytes()[:-1], "truncated"),
        (CONTAINERS / "app-kpack.o", "kpack"),
    ],
    ids=["pointer", "empty", "truncated", "kpack"],
)
def test_one_bad_library_in_a_folder_is_an_error(content, cause, tmp_path):
    with pytest.raises(BadInput, match=rf"libbad\.so\.1 .*{cause}"):
        scan([tree(tmp_path, {"libgood.so": LIBRARY, "libbad.so.1": content})])


def test_a_folder_of_only_unlinked_objects_is_an_error(tmp_path):
    with pytest.raises(BadInput, match=r"flow\.o holds only LLVM bitcode"):
        scan([tree(tmp_path, {"flow.o": BINARIES / "registered/app.o", "tool": case("offload-lost")[1]})])


def test_a_library_and_its_links_count_once_under_its_own_name(tmp_path):
    links = {"lib/liba.so": "liba.so.1", "lib/liba.so.1": "liba.so.1.2", "alias": "lib", "gone": "nowhere"}
    loops = {"lib/up": "..", "top": "..", "self": "self"}
    folder = tree(tmp_path / "build", {"lib/liba.so.1.2": LIBRARY, "../beside.so": LIBRARY} | links | loops)

    assert names(scan([folder])) == ["lib/liba.so.1.2"]
    assert names(scan(sorted(folder.glob("lib/liba.so*")))) == ["liba.so.1.2"]
    assert names(scan([folder, folder])) == ["lib/liba.so.1.2"]


def test_links_out_of_a_folder_are_followed(tmp_path):
    files = {"store/lib/a.so": LIBRARY, "store/b.so": LIBRARY, "view/lib": "../store/lib", "view/b.so": "../store/b.so"}

    assert names(scan([tree(tmp_path, files) / "view"])) == ["b.so", "lib/a.so"]


def test_binaries_are_named_from_the_root(tmp_path):
    tree(tmp_path, {"bin/app": LIBRARY, "lib/a.so": LIBRARY})

    assert names(scan([tmp_path / "bin/app", tmp_path / "lib"], root=tmp_path)) == ["bin/app", "lib/a.so"]
    assert names(scan([tmp_path / "bin/app", tmp_path / "lib"])) == ["app", "a.so"]


def test_binaries_of_one_name_are_told_apart():
    assert names(scan(case("if-clause"))) == ["base/app", "head/app"]


def test_a_file_name_that_is_not_utf_8_can_be_saved(tmp_path):
    shutil.copy(LIBRARY, tmp_path / os.fsdecode(b"caf\xe9.so"))

    assert b'"caf\\\\xe9.so"' in documents.encode(scan([tmp_path]))


@pytest.mark.parametrize("start", [b"", codecs.BOM_UTF8, b"\r\n"])
def test_a_saved_scan_loses_nothing(start, tmp_path):
    snapshot = scan([BINARIES / "registered", BINARIES / "versions", LIBRARY])

    assert scan_bytes(tmp_path, start + documents.encode(snapshot), "scan.json") == snapshot


def test_a_saved_scan_can_stand_beside_binaries(tmp_path):
    saved = tree(tmp_path, {"scan.json": documents.encode(scan([LIBRARY]))}) / "scan.json"

    assert scan([saved, CONTAINERS / "app.a"]) == scan([LIBRARY, CONTAINERS / "app.a"])
    assert len(set(names(scan([saved, LIBRARY])))) == 2


def test_a_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / LIBRARY.name)
    writer = threading.Thread(target=pipe.write_bytes, args=[LIBRARY.read_bytes()])
    writer.start()

    assert scan([pipe]) == scan([LIBRARY])
    writer.join()


def test_progress_rises_to_the_total():
    paths, calls = [LIBRARY, CONTAINERS / "app-compressed-v3.so"], []

    scan(paths, progress=lambda done, total: calls.append((done, total)))

    total = sum(path.stat().st_size for path in paths)
    assert calls == sorted(calls)
    assert calls[0] < calls[-1] == (total, total)


@pytest.mark.parametrize("place", [0, 9])
def test_a_corrupt_image_among_sound_ones_is_reported(place, tmp_path):
    images = [CODE_OBJECT] * 10
    images[place] = CODE_OBJECT.replace(b".vgpr_count\x04", b".vgpr_count\xc1")

    with pytest.raises(BadInput, match="bad metadata"):
        scan_bytes(tmp_path, bundle(*images))
