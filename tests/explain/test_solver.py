"""A Fortran solver with a heavy branch: what holds its peak, its arrays, and the edits that reach it."""

import shutil
import subprocess

import pytest

from tests.support import ROOT, kernelbot
from tests.support.explained import explained
from tests.support.traced import edited

pytestmark = pytest.mark.needs("gpu-flang")

SOLVER = {path.name: path.read_text() for path in (ROOT / "tests/explain/solver").iterdir()}
OWN_EDITS = [
    ("terms = 24", "terms = 26"),
    ("a*a + b*b", "a*a + 2*b*b"),
    ("energy/rho_L + pres_L", "energy/rho_L - pres_L"),
]
OTHER_EDITS = [
    ("passes = 2", "passes = 3"),
    ("spare(8)", "spare(9)"),
    ("private(spare)", "private(spare) thread_limit(64)"),
    ("f(n, 2)", "f(n, 2), unused(3)"),
    ("pres_L = q(i, 3)/q(i, 4)", "pres_L = q(i, 3) / q(i, 4)  ! Pressure."),
    ("contains\n", "contains\n  ! Two lines\n  ! that move the rest.\n"),
]


def built(folder, *edits, flags=""):
    folder.mkdir(parents=True)
    for name, text in edited(SOLVER, *(text for edit in edits for text in edit)).items():
        (folder / name).write_text(text)
    command = f"gpu-flang -O3 -g -fopenmp --offload-arch=gfx90a -fPIC -shared {flags} kinds.F90 solver.f90 -o app"
    subprocess.run(command.split(), cwd=folder, check=True)
    return folder / "app"


def first_region(*arguments):
    return explained("flux", *arguments, "--line", 19)["kernels"][0]


def with_sources(base, head):
    return base, head, f"--base-source={base.parent}", f"--head-source={head.parent}"


def edits_of(kernel):
    return {
        (edit["through"], *(one["text"].strip() for one in (*edit["old"], *edit["new"]))) for edit in kernel["edits"]
    }


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return built(tmp_path_factory.mktemp("solver") / "base")


@pytest.fixture(scope="module")
def head(base):
    return built(base.parent.with_name("head"), *OWN_EDITS, *OTHER_EDITS)


@pytest.fixture(scope="module")
def alone(base):
    return first_region(base)


def test_without_the_branch_that_holds_the_peak_the_kernel_gains_the_wave(alone, tmp_path):
    [branch] = alone["head"]["peak"]["within"]
    without = first_region(built(tmp_path / "without", ("model == 2", ".false.")))["head"]

    assert (branch["kind"], branch["heading"]) == ("branch", "else if (model == 2) then")
    assert (branch["file"], branch["line"], branch["last_line"]) == ("solver.f90", 35, 46)
    assert "The peak lies under `else if (model == 2) then` (solver.f90:35–46)." in " ".join(alone["answer"])
    assert abs(without["peak"]["vgpr"] - branch["outside"]) <= 8 < alone["head"]["peak"]["vgpr"] - branch["outside"]
    assert without["kernel"]["occupancy"] > alone["head"]["kernel"]["occupancy"]


def test_the_variables_at_the_peak_have_their_names(alone):
    values = alone["head"]["peak"]["values"]
    named = {one["variable"]: one["vgpr"] for one in values if one["variable"] and not one["are_operands"]}

    # `rho_L` is `rho_k` where it is computed.
    assert named == {"field": pytest.approx(2 * 24, abs=4), "rho_L": 2, "pres_L": 2, "energy": 2}
    assert sum(one["vgpr"] for one in values) == alone["head"]["peak"]["vgpr"]
    assert f"{named['field']} hold `field`" in " ".join(alone["answer"])


def test_arrays_have_their_bytes_and_those_that_the_compiler_removed_are_left_out(alone):
    side = alone["head"]

    assert {array["name"]: array["size"] for array in side["arrays"]} == {"field(terms)": 192, "table(40)": 320}
    assert {array["name"] for array in side["removed_arrays"]} == {"stress(16)", "species(10)", "filled(300)"}


def test_a_kind_that_a_macro_chooses_is_the_one_that_was_compiled(tmp_path):
    side = first_region(built(tmp_path / "single", flags="-DSINGLE"))["head"]

    assert {array["name"]: array["size"] for array in side["arrays"]}["table(40)"] == 160


@pytest.mark.parametrize("sources", [with_sources, lambda *builds: builds], ids=["named", "found"])
def test_each_edit_that_reached_the_kernel_is_shown_and_no_other(base, head, sources):
    kernel = first_region(*sources(base, head))

    assert edits_of(kernel) == {
        (None, "f(i, 1) = energy/rho_L + pres_L", "f(i, 1) = energy/rho_L - pres_L"),
        ("kinds::terms", "integer, parameter :: terms = 24", "integer, parameter :: terms = 26"),
        ("solver::mixture", "rho_k = sqrt(a*a + b*b)", "rho_k = sqrt(a*a + 2*b*b)"),
    }
    assert [(row["base_line"], row["line"]) for row in kernel["source"] if row["edited"]] in (
        [(9, 11), (50, 52)],
        [(50, 52), (9, 11)],
    )
    assert not any("thread_limit(64)" in row["text"] for row in kernel["source"])


def test_the_other_kernel_has_its_own_edits(base, head):
    [kernel] = explained("flux", *with_sources(base, head), "--line", 54)["kernels"]

    assert {through for through, *_ in edits_of(kernel)} == {None, "spare", "kinds::passes"}


@pytest.mark.parametrize("format", ["table", "markdown"])
def test_text_has_both_sides_of_an_edit_and_deep_lines_in_view(base, head, format):
    arguments = *with_sources(base, head), "--line", 19, "--format", format
    lines = kernelbot("explain", "flux", *arguments, env={"COLUMNS": "100"}).stdout.splitlines()

    at = lines.index("kinds.F90:9, through kinds::terms")
    assert lines[at + 1].split(maxsplit=3) == ["base", "9", "-", "integer, parameter :: terms = 24"]
    assert lines[at + 2].split(maxsplit=3) == ["head", "9", "+", "integer, parameter :: terms = 26"]
    assert any("█" in line and "field(k) = q(i, 10 + k)" in line for line in lines)


def test_a_file_that_both_builds_name_is_not_taken_for_the_bases(base, head, tmp_path):
    """Nor is it said to be left out, below head's text of it."""
    earlier = shutil.copy(head, tmp_path / "earlier")
    explanation = explained("flux", earlier, head, "--line", 19)
    rows = explanation["kernels"][0]["source"]

    assert all((row["text"] is None) == (row["line"] is None) for row in rows)
    [note] = [note for note in explanation["notes"] if "solver.f90" in note]
    assert "so the base's lines in it have no text" in note


def test_a_loop_body_that_is_called_is_not_blamed_on_the_kernels_variables(tmp_path):
    fields = [f"c{number}" for number in range(24)]
    terms = "".join(f"r(i, j, k) = r(i, j, k)*{name}(i - 1, j, k) + 1/{name}(i, j + 1, k)\n" for name in fields)
    (tmp_path / "flow.f90").write_text(
        f"module grid\nreal(8), allocatable, dimension(:, :, :) :: {', '.join(fields)}\nend module\n"
        "subroutine smooth(r, n)\nuse grid\nreal(8) :: r(n, n, n)\n"
        f"do concurrent(k=1:n, j=2:n - 1, i=2:n - 1)\n{terms}end do\n"
        "do concurrent(k=1:n, j=1:n)\nr(1, j, k) = r(2, j, k)\nend do\nend subroutine\n"
    )

    def explained_with(*flags):
        offload = ["-fopenmp", "--offload-arch=gfx90a", "-fdo-concurrent-to-openmp=device"]
        command = ["gpu-flang", "-O3", *offload, *flags, "-fPIC", "-shared", "flow.f90", "-o", "app"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        return explained("smooth", tmp_path / "app", "--line", 7)["kernels"][0]

    before = explained_with()
    [flag] = [part for part in before["answer"][0].split("`") if part.startswith("-mllvm")]
    after = explained_with(*flag.split())

    assert "a loop body that was not inlined" in before["answer"][0]
    assert before["head"]["kernel"]["scratch"] > after["head"]["kernel"]["scratch"] == 0
    assert "inline" not in " ".join(after["answer"])
