"""The builds that `explain` asks for."""

import subprocess
from pathlib import Path

import pytest

from kernelbot.binary.objects import Archive
from kernelbot.builds import stabilize
from kernelbot.builds.progress import Progress
from kernelbot.pipeline.compare import looping
from kernelbot.pipeline.jobs import Build, Probe
from kernelbot.pipeline.request import request_from
from tests.support import case_repository

pytestmark = pytest.mark.needs("gpu-flang", "gpu-clang")


def has_line_tables(measurement):
    images = list(Archive(Path(measurement.code_objects)).of("app"))
    assert images
    return all(image.named(b".debug_line") for image in images)


@pytest.mark.parametrize("treatment", ["flagged", "off"])
def test_build_with_line_tables_never_stands_in_for_the_gated_one(tmp_path, treatment):
    case_repository(tmp_path / "project", "scratch-grows")
    flags = {"build": "sh build.sh", "binaries": ["app"], "stabilize_option": "-openmp-opt-disable"}
    with looping(request_from(tmp_path / "project", "main", **flags), Progress()) as loop:
        loop.need(Probe("base"))
        with_lines = loop.need(Build("base", treatment, line_tables=True))
        assert has_line_tables(with_lines)
        assert with_lines.flag == ("applied" if treatment == "flagged" else "off")
        assert not has_line_tables(loop.need(Build("base", treatment)))


@pytest.mark.parametrize(("compiler", "source"), [("gpu-flang", "a.f90"), ("gpu-clang", "a.c")])
@pytest.mark.parametrize(("own", "only_lines"), [("", True), ("-g0", True), ("-g", False), ("-g3", False)])
def test_projects_own_debug_information_is_never_lessened(tmp_path, compiler, source, own, only_lines):
    (tmp_path / source).touch()
    script = f"{stabilize.override_exports(stabilize.LINE_TABLES)}\n{compiler} -### {own} -c {source}"
    printed = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert "-debug-info-kind=" in printed
    assert ("-debug-info-kind=line-tables-only" in printed) == only_lines
