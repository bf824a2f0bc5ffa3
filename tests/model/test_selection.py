"""Any name that kernelbot prints is one that it takes."""

import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelbot.binary.scan import scan
from kernelbot.compare.policy import terms
from kernelbot.explain.choosing import Query, of_one_build
from kernelbot.model.families import template_of
from kernelbot.model.names import readable
from kernelbot.model.selection import Typed, named, search_text
from kernelbot.model.shortening import short_names
from kernelbot.report import explain_command
from kernelbot.settings.schema import Policy, Rule
from tests.support import BINARIES, kernelbot
from tests.support.kernels import compare, kernel
from tests.support.launchers import HIP, PROJECT
from tests.support.traced import mapped

LONG = """
namespace library::detail {
template <class T> struct a_configuration_with_a_rather_long_name {};
template <int N> struct target {};
namespace one { struct Cell; } namespace two { struct Cell; }
template <class... T> __global__ void trampoline_for_every_algorithm(T *...pointers) {}
template <class T> using C = a_configuration_with_a_rather_long_name<a_configuration_with_a_rather_long_name<T>>;
template __global__ void trampoline_for_every_algorithm(C<int> *, C<unsigned> *, target<908> *);
template __global__ void trampoline_for_every_algorithm(C<int> *, C<unsigned> *, target<942> *);
template __global__ void trampoline_for_every_algorithm(C<one::Cell> *);
template __global__ void trampoline_for_every_algorithm(C<two::Cell> *);
template __global__ void trampoline_for_every_algorithm(C<char> *, const long *, const long *, const long *, int *);
}
template <int Threads> void tuned(float *u) {
  auto zero = [=] __device__(int i) { u[i] = 0; };
  layer::each<Threads>(1, zero), layer::each<2 * Threads>(1, zero);
}
template void tuned<64>(float *);
"""
OF_OTHER_COMPILERS = ["s_driver$m_kernel_$ck_L20_1_cce$noloop$form", "_Z3sumIdET_PS0_._omp_fn.0", "work._omp_fn.2"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("launchers")


@pytest.fixture(scope="module")
def kernels(folder):
    built = mapped(folder, PROJECT | {"uses.hip": PROJECT["uses.hip"] + LONG}, HIP.format("uses.hip"))
    committed = scan([BINARIES / name for name in ("fortran-names", "hip-occupancy")])
    every = [*built.kernels, *committed.kernels, *map(kernel, OF_OTHER_COMPILERS)]
    return list({one.symbol: one for one in every}.values())


def explained(kernels, name, line=None):
    choice = of_one_build(kernels, Query(name, line, (), len(kernels)))
    return {one.symbol for one in (*(subject.head for subject in choice.subjects), *choice.others)}


def is_ruled(name, one):
    return terms(Policy(rules=(Rule(kernel=name, ignore=True),)), one).ignore


def passes_the_filter(name, one):
    """What the page's script does with `search_text`."""
    text = f"{readable(one.symbol)} {search_text(one)}"
    return all(re.search(".*".join(map(re.escape, term.split("…"))), text) for term in re.split(r"(?<!,) ", name))


@pytest.mark.needs("gpu-hip")
@given(data=st.data(), width=st.integers(20, 80), has_sources=st.booleans())
def test_name_that_is_printed_in_any_list_is_taken_everywhere(kernels, data, width, has_sources):
    listed = data.draw(st.lists(st.sampled_from(kernels), min_size=1, max_size=12) | st.just(kernels))
    printed = short_names(listed if has_sources else (one.symbol for one in listed), width)
    one = data.draw(st.sampled_from(listed))
    family = template_of(one)

    for name in (printed[one.symbol], readable(one.symbol), *([family.name] if family else [])):
        assert one in named(kernels, name)
        assert one.symbol in explained(kernels, name)
        assert is_ruled(name, one)
        assert passes_the_filter(name, one)


@pytest.mark.needs("gpu-hip")
def test_offered_command_explains_its_kernel_alone(kernels):
    for one in kernels:
        _, _, name, *options = shlex.split(explain_command.for_kernel(one))
        line = int(options[1]) if options[0] == "--line" else None

        assert explained(kernels, name, line) == {one.symbol}, name


@pytest.mark.needs("gpu-hip")
@pytest.mark.parametrize(
    ("name", "count"), [("fill(float*)", 1), ("fill", 2), ("product<3,-1,128>", 1), ("finish", 2), ("tuned<…>", 2)]
)
def test_explain_takes_names_of_a_binary(folder, kernels, name, count):
    run = kernelbot("scan", folder / "app", "--name", name, "--format", "csv")

    assert (run.returncode, len(explained(kernels, name))) == (0, count)


def test_overload_that_regressed_is_named_with_its_parameters():
    base = [kernel("_Z5scalePf"), kernel("_Z5scalePd")]
    results = (compare(base, [kernel(one.symbol, scratch=400 * (one is worse)) for one in base]) for worse in base)

    assert [shlex.split(explain_command.for_worst(one))[2] for one in results] == ["scale(float*)", "scale(double*)"]


SCAN = kernel("_ZN3ssm12ssm_scan_f32ILm128ELm16ELm2EEEvPf")


@pytest.mark.parametrize(
    ("name", "is_its"),
    [
        ("ssm::ssm_scan_f32<128, 16, 2>", True),
        ("ssm_scan_f32<128,16,2>", True),
        ("`ssm_scan_f32<128ul, 16, 2>(float *)`", True),
        ("ssm_scan_f32<128...>", True),
        ("ssm_scan_f32<128, 16, 4>", False),
        ("scan_f32<128, 16, 2>", False),
        ("ssm_scan_f32<128, 16, 2> #0000", False),
        ("ssm_scan_f32", False),  # In a rule, this has always meant a function outside every namespace.
    ],
)
def test_spellings_of_one_instance(name, is_its):
    assert (Typed(name).is_name_of(SCAN), is_ruled(name, SCAN)) == (is_its, is_its)
