"""Sources that no compiler would take must still be scanned to the end."""

import random

import msgspec
import pytest

from kernelbot.compare.matching.match import match
from kernelbot.model.snapshot import Snapshot
from kernelbot.model.source import SourceGraph
from tests.source import test_c, test_fortran, test_templates
from tests.support.traced import mapped

PIECES = [*"(){}[]<>;,=:&#'\"\n%*", "::", "\n#if A\n", "\n#else\n", "\n#:for X in [", "\nend\n", "operator", "struct "]


def damaged(text, rng):
    for _ in range(rng.randint(0, 4)):
        start = rng.randrange(len(text) + 1)
        text = text[:start] + "".join(rng.choices(PIECES, k=rng.randint(0, 3))) + text[start + rng.choice((0, 3, 40)) :]
    return text


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize(
    ("files", "symbols"),
    [(test_fortran.PROJECT, []), (test_templates.PROJECT, []), (test_c.PROJECT, [test_c.STEP]), (test_c.OPENMP, [])],
    ids=["Fortran", "fypp", "HIP", "C"],
)
def test_damaged_project_is_not_edited_against_its_stored_self(tmp_path, files, symbols, seed):
    rng = random.Random(seed)
    snapshot = mapped(tmp_path, {name: damaged(text, rng) for name, text in files.items()}, symbols=symbols)
    stored = msgspec.msgpack.decode(msgspec.msgpack.encode(snapshot), type=Snapshot)
    assert [pair for pair in match(stored, snapshot, {}) if pair.edited or pair.status != "unchanged"] == []


@pytest.mark.parametrize(
    "files",
    [
        {"a.F90": test_fortran.KERNEL.format('#include "0.h"', "x = 1")}
        | {f"{n}.h": f'#include "{n + 1}.h"\n' * 2 for n in range(40)},
        {
            "a.f90": test_fortran.KERNEL.format("use m0", "x = y")
            + "".join(f"module m{n}\nuse m{n + 1}\nend\n" for n in range(999))
        },
        {"a.hip": "#define M(x) M(x) M(x) M(x) M(x) M(x) M(x) M(x) M(x) M(x) M(x) M(x) M(x);\nM(1)\n" + test_c.FILL},
    ],
    ids=["includes that multiply", "modules a thousand deep", "a macro that multiplies"],
)
def test_source_that_would_not_end(tmp_path, files):
    snapshot = mapped(tmp_path, files, symbols=["_Z4fillPi"] if "a.hip" in files else [])
    assert [pair.edited for pair in match(snapshot, snapshot, {})] == [None]


def test_graph_that_points_past_its_end_is_refused():
    with pytest.raises(msgspec.ValidationError, match="a definition that it lacks"):
        msgspec.convert({"definitions": [], "kernels": {"app": {"k": 0}}, "files": {}, "names": []}, SourceGraph)
