"""Each way in which kernelbot gets onto a machine. All are offline, from the wheels of scripts/install-action-rigs."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support import ROOT, case, commit
from tests.support.act import WHEELS, copy_of_the_action

pytestmark = pytest.mark.needs("act")  # The sign that the script has run.

LOADING = ("--base=main", "--setup=module load rocm", "--build=make", "--binaries=app")
OFFLINE = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(WHEELS)}


@pytest.fixture(autouse=True)
def quick_installs(monkeypatch):
    monkeypatch.setenv("PIP_COMPILE", "0")


@pytest.fixture
def source(tmp_path):
    folder = copy_of_the_action(tmp_path / "source")
    for name in ("README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture
def without_python(tmp_path):
    """A PATH as on a cluster, whose only Python is too old."""
    folder = tmp_path / "bin"
    folder.mkdir()
    programs = "cat chmod cut dirname find gzip ln mkdir mktemp readlink rm sed sha256sum sort tar tr uname"
    for program in programs.split():
        (folder / program).symlink_to(shutil.which(program))
    (folder / "python3").symlink_to("/bin/false")
    return {"PATH": str(folder), "UV_OFFLINE": "1", "UV_PYTHON_INSTALL_DIR": str(tmp_path / "pythons")}


def run(*command, cwd=None, env=None):
    return subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, check=False)


def bootstrap(source, *arguments, **options):
    return run("/bin/sh", source / "scripts/bootstrap", source.parent / "prefix", *arguments, **options)


def finds_the_regression(command, cwd):
    done = run(command, "diff", *case("scratch-grows"), "--format=markdown", cwd=cwd)
    return done.returncode == 1 and "m_flow::step" in done.stdout


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_pip_install_runs_diff_outside_the_checkout(source, tmp_path, way):
    if way == "wheel":
        run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=source)
        [package] = (source / "dist").iterdir()
    else:
        commit(source)
        package = f"git+file://{source}"
    run(sys.executable, "-m", "venv", tmp_path / "venv")

    assert run(tmp_path / "venv/bin/pip", "install", package, env=OFFLINE).returncode == 0

    shutil.rmtree(source)
    assert finds_the_regression(tmp_path / "venv/bin/kernelbot", tmp_path)
    commit(tmp_path / "project")
    assert run(tmp_path / "venv/bin/kernelbot", "init", cwd=tmp_path / "project").returncode == 0


def test_install_runs_no_code_of_the_checkout_and_is_reused_until_the_source_changes(source, tmp_path):
    (checkout := tmp_path / "checkout").mkdir()
    for module in ("venv", "pip", "click", "kernelbot", "sitecustomize"):
        (checkout / f"{module}.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    env = {"PYTHONPATH": str(checkout), "UV_FIND_LINKS": str(WHEELS), "UV_OFFLINE": "1"}

    command = bootstrap(source, cwd=checkout, env=env).stdout.strip()

    assert finds_the_regression(command, checkout)
    assert not (tmp_path / "ran").exists()
    commit(checkout)
    module = {"BASH_FUNC_module%%": "() { echo $2 is no module; false; }"}
    assert "rocm is no module" in run(command, "compare", *LOADING, cwd=checkout, env=module).stdout
    (empty := tmp_path / "empty").mkdir()
    assert bootstrap(source, empty).stdout.strip() == command

    (source / "src/kernelbot/new.py").touch()
    failed = bootstrap(source, empty)
    assert failed.returncode == 2
    assert "pip could not install" in failed.stderr
    assert len(list((tmp_path / "prefix").iterdir())) == 2  # The first install and its link.


def test_old_python_is_replaced_by_the_one_in_the_wheel_folder(source, tmp_path, without_python):
    wheels = shutil.copytree(WHEELS, tmp_path / "my wheels")
    (tmp_path / "python3").symlink_to(Path(sys.executable).resolve())
    with tarfile.open(wheels / "cpython-3-install_only.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "python3", "python/bin/python3")

    assert finds_the_regression(bootstrap(source, wheels, env=without_python).stdout.strip(), tmp_path)


@pytest.mark.needs("uv")
def test_old_python_is_replaced_by_one_that_uv_manages(source, tmp_path, without_python):
    (tmp_path / "bin/uv").symlink_to(shutil.which("uv"))
    refused = bootstrap(source, WHEELS, env=without_python)
    assert refused.returncode == 2
    assert "No Python 3.11 or later" in refused.stderr

    managed = tmp_path / "pythons/cpython-{}.{}.{}-linux-{}-gnu/bin".format(*sys.version_info[:3], os.uname().machine)
    managed.mkdir(parents=True)
    (managed / "python{}.{}".format(*sys.version_info)).symlink_to(Path(sys.executable).resolve())

    assert finds_the_regression(bootstrap(source, WHEELS, env=without_python).stdout.strip(), tmp_path)


@pytest.mark.parametrize(("wheels", "message"), [("wheels", "relative path"), ("/no/such/folder", "does not exist")])
def test_wrong_wheel_folder_is_named(source, wheels, message):
    assert message in bootstrap(source, wheels).stderr
