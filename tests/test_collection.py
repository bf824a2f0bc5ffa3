"""pytest passes over some folders, such as `build`, and over files of other names, without a word."""

import re
from fnmatch import fnmatch

from tests.support import ROOT

RUN_BY_NAME = {"tests/builds/on_slurm.py", "tests/service/on_slurm.py"}  # By .ci/run.


def test_every_file_with_tests_is_collected(pytestconfig):
    def matches(name, option):
        return any(fnmatch(name, pattern) for pattern in pytestconfig.getini(option))

    def is_collected(path):
        return matches(path.name, "python_files") and not any(matches(part, "norecursedirs") for part in path.parts)

    files = [path for path in ROOT.glob("tests/**/*.py") if re.search(r"^ *def test_", path.read_text(), re.MULTILINE)]
    paths = [file.relative_to(ROOT) for file in files]

    assert {str(path) for path in paths if not is_collected(path)} == RUN_BY_NAME
