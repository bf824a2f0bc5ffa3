import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


def pytest_runtest_setup(item):
    programs = [program for marker in item.iter_markers("needs") for program in marker.args]
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path_factory):
    """Tests see neither the developer's cache and git settings nor the workflow that may be running them."""
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "KERNELBOT_", "RUNNER_", "ACTIONS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("KERNELBOT_LOCK_DIR", str(tmp_path_factory.mktemp("locks")))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "kernelbot tests")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "tests@example.invalid")


@pytest.fixture
def real_hip(monkeypatch):
    """Puts hipcc, HIP's headers and its CMake files in reach. Other tests do without, as most machines do."""
    prefix = Path(__file__).parents[1] / ".tools/hip"
    rocm = prefix / "rocm"
    if not (rocm / "bin/hipcc").exists():
        pytest.skip("needs scripts/install-hip .tools/hip")
    monkeypatch.setenv("PATH", f"{rocm}/bin:{prefix}/bin", prepend=os.pathsep)
    for name in ("ROCM_PATH", "HIP_PATH", "CMAKE_PREFIX_PATH"):
        monkeypatch.setenv(name, str(rocm))
    monkeypatch.setenv("HIPCXX", str(rocm / "llvm/bin/clang++"))
    return rocm
