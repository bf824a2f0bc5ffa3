"""A kernel that only runs a lambda or a function has that one's name, place and source."""

import random

import pytest
from msgspec.structs import replace

from kernelbot.binary.debuginfo import declarations
from kernelbot.binary.scan import scan
from kernelbot.compare.acceptance import accept, figures
from kernelbot.compare.matching.match import match
from kernelbot.git.workspace import Checkout
from kernelbot.model.record import Compilation, CompilerRecord
from kernelbot.model.result import Acceptance
from kernelbot.model.shortening import short_name, short_names
from kernelbot.source.mapping import SourceMapper
from tests.support.kernels import compare
from tests.support.launchers import HIP, LAYER, LINES, PROJECT
from tests.support.traced import arrays, edited, mapped, pairs_after, reach

pytestmark = pytest.mark.needs("gpu-hip")


def places(snapshot):
    names = short_names(snapshot.kernels)
    return {names[kernel.symbol]: (kernel.file, kernel.line) for kernel in snapshot.kernels}


def own(*lambdas, before=""):
    """A function with one line for each launch, from line 3 on."""
    launches = "".join(f"  layer::each(n, [=] __device__(int i) {{ {body} }});\n" for body in lambdas)
    return {"layer.h": LAYER, "a.hip": f'#include "layer.h"\nvoid step(int n, float *u) {{{before}\n{launches}}}\n'}


def built(folder, files, flags=""):
    return mapped(folder, files, HIP.format(f"{flags} a.hip"))


EXPECTED = {name: ("uses.hip", line) for name, line in LINES.items()}
HEAVY = "float w[64]; for (int k = 0; k < 64; k++) w[k] = u[k * n]; u[i] = w[n];"


@pytest.mark.parametrize("flags", ["", "-g"])
def test_names_and_lines(tmp_path, flags):
    assert places(mapped(tmp_path, PROJECT, HIP.format(f"{flags} uses.hip"))) == EXPECTED


def test_names_and_lines_with_hipcc(tmp_path, real_hip):
    build = "hipcc -O1 -std=c++20 --offload-arch=gfx90a -DREAL_HIP -fPIC -shared uses.hip -o app"

    assert places(mapped(tmp_path, PROJECT, build)) == EXPECTED


def test_layer_that_is_installed_outside_the_checkout(tmp_path):
    """Its macros and those of the command are known from the compilers' record."""
    (layer := tmp_path / "layer.h").write_text(LAYER)
    root, uses = tmp_path / "project", PROJECT["uses.hip"].replace("#define DIM 3", "")
    mapped(root, {"uses.hip": uses}, HIP.format(f"-I{tmp_path} -DDIM=3 uses.hip"))
    command = Compilation("clang", str(root), ("clang", "-triple", "amdgcn", "-DDIM=3"), str(root / "uses.hip"))
    mapper = SourceMapper(Checkout(root, ["uses.hip"]), record=CompilerRecord((command,), frozenset([str(layer)])))

    assert places(mapper.mapped(scan([root / "app"], root=root))) == EXPECTED


def test_functor_for_a_foreign_launcher(tmp_path):
    source = """#include "layer.h"
struct Twice { float *u;
  __device__ void operator()(int i, int) const { u[i] *= 2; } };
void step(float *u) { layer::each_pair(Twice{u}); }
"""
    (tmp_path / "layer.h").write_text(LAYER)

    [pair] = pairs_after(tmp_path, {"a.hip": source}, "*= 2", "/= 3", build=HIP.format(f"-I{tmp_path} a.hip"))

    assert (pair.head.file, pair.head.line, reach(pair)) == ("a.hip", 3, "itself")


def test_lambda_in_doubt_stands_at_its_function_until_debug_information_says_more(tmp_path):
    source = """#include "layer.h"
template <bool Fast> void step(float *u) {
  if constexpr (Fast) layer::each(1, [=] __device__(int i) { u[i] = 1; });
  else layer::each(1, [=] __device__(int i) { u[i] = 2; });
}
template void step<false>(float *);
"""
    sides = (built(tmp_path / f"with{flags}", {"layer.h": LAYER, "a.hip": source}, flags) for flags in ("", "-g"))

    assert [side.kernels[0].line for side in sides] == [2, 4]


def test_class_that_another_kernel_takes_is_no_alias(tmp_path):
    source = """#include "layer.h"
struct Team { __device__ Team(int) {} };
void step(float *u) {
  layer::on_host(1, [=](layer::Index i) { u[i] = 0; });
  layer::each(1, [=] __device__(layer::Index i) { u[i] = 1; });
  layer::each(1, [=] __device__(Team) { *u = 2; });
}
"""
    assert places(built(tmp_path, {"layer.h": LAYER, "a.hip": source})) == {
        "step [lambda 2]": ("a.hip", 5),
        "step [lambda]": ("a.hip", 6),
    }


def test_count_never_contradicts_the_debug_information(tmp_path):
    choose = random.Random(7).choice
    launches = [
        "layer::each(n, [=] __device__({index} i) {{ u[i] = {value}; }});",
        "layer::each(n, LAYER_LAMBDA({index} i) {{ u[i] = {value}; }});",
        "layer::each_pair([=] __device__(int i, {index} j) {{ u[i] = j + {value}; }});",
        "layer::on_host(n, [&]({index} i) {{ u[i] = {value}; }});",
        "LAYER_LOOP(n, i, {{ u[i] = {value}; }});",
    ]
    guards = ["{}"] * 4 + ["#if LAYER_GPU\n{}\n#endif", "#if !LAYER_GPU\n{}\n#endif", "#ifdef UNSEEN\n{}\n#endif"]
    indices = ["int", "const int", "long", "layer::Index"]
    bodies = [
        [choose(guards).format(choose(launches).format(index=choose(indices), value=value)) for value in range(1, 6)]
        for _ in range(20)
    ]
    functions = (f"void f{at}(int n, float *u) {{\n" + "\n".join(body) + "\n}\n" for at, body in enumerate(bodies))
    files = {"layer.h": LAYER, "a.hip": '#include "layer.h"\n' + "".join(functions)}
    built(tmp_path, files, "-g")
    true = {symbol: one.body[1] for symbol, one in declarations(tmp_path / "app").items()}
    mapper = SourceMapper(Checkout(tmp_path, list(files)), use_debug_information=False)

    counted = {kernel.symbol: kernel.line for kernel in mapper.mapped(scan([tmp_path / "app"], root=tmp_path)).kernels}

    lines = files["a.hip"].split("\n")
    placed = {symbol: line for symbol, line in counted.items() if not lines[line - 1].startswith("void f")}
    assert placed.items() <= true.items()
    assert len(placed) > 0.9 * len(true) > 40


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("u[i] = 1;", "u[i] = 4;", ["itself", None]),
        ("x + 3", "x * x", [None, "step::shift"]),
        ("{ body(); }", "{ body(), body(); }", ["layer::launch"] * 2),
        ("f(__builtin", "f(1 + __builtin", ["layer::each::lambda"] * 2),
    ],
)
def test_edit_reaches_only_the_lambdas_that_run_it(tmp_path, old, new, expected):
    files = own("u[i] = 1;", "u[i] = shift(u[i]);", before="auto shift = [] __device__(float x) { return x + 3; };")

    pairs = pairs_after(tmp_path, files, old, new, build=HIP.format("a.hip"))

    assert [reach(pair) or None for pair in sorted(pairs, key=lambda pair: pair.kernel.line)] == expected


@pytest.mark.parametrize(
    ("head", "lines"),
    [
        ((HEAVY.replace("= w", "+= w"), "u[i] /= n;"), {(3, None), (4, 3), (5, 4)}),
        (
            ("u[i] = n * n;", "u[i] = 0;", HEAVY.replace("= w", "+= w"), "u[i] /= n;"),
            {(None, 3), (3, 4), (4, 5), (5, 6)},
        ),
        (("u[i] /= n;", HEAVY.replace("= w", "+= w"), "u[i] = 0;"), {(3, 5), (4, 4), (5, 3)}),
    ],
    ids=["deleted above", "inserted above", "swapped around"],
)
def test_edited_lambda_keeps_its_partner_and_its_array(tmp_path, head, lines):
    pairs = match(
        built(tmp_path / "base", own("u[i] = 0;", HEAVY, "u[i] /= n;")), built(tmp_path / "head", own(*head)), {}
    )

    assert {(pair.base and pair.base.line, pair.head and pair.head.line) for pair in pairs} == lines
    assert [array for pair in pairs for array in arrays(pair)] == []


def test_lambda_keeps_its_partner_when_its_function_is_renamed_and_it_is_edited(tmp_path):
    files = own("u[i] = 0;", HEAVY)
    renamed = edited(files, "step(int n, float *u)", "march(int n, float *u, bool)", "u[i] = w", "u[i] -= w")

    pairs = match(built(tmp_path / "base", files), built(tmp_path / "head", renamed), {})

    assert [(pair.base.line, pair.head.line) for pair in pairs] == [(3, 3), (4, 4)]


@pytest.mark.parametrize(
    ("declaration", "found"),
    [
        ("Array<float, 4 * 16> w;", [(None, None, "w[4*16]", 64)]),
        ("constexpr Array1D<float, -2, 2> w = {};", [(None, None, "w[-2:2]", 5)]),
        ("static Array<float, 64> w;", []),
        ("const Array<float, 64> &w = *(Array<float, 64> *)u;", []),
    ],
)
def test_array_that_is_an_object(tmp_path, declaration, found):
    types = """template <class T, int N> struct Array { T v[N]; };
template <class T, int Low, int High> struct Array1D { T v[High - Low + 1]; };"""
    files = own("u[i] = 0;") | {"layer.h": LAYER + types}

    [pair] = pairs_after(tmp_path, files, "u[i] = 0;", f"{declaration} u[i] = w.v[n];", build=HIP.format("a.hip"))

    assert arrays(pair) == found


@pytest.fixture(scope="module")
def regression(tmp_path_factory):
    """Both sides, in which the second of two lambdas gains scratch."""
    return [built(tmp_path_factory.mktemp("side"), own("u[i] = 0;", body)) for body in ("u[i] += n;", HEAVY)]


def as_once_stored(snapshot):
    """Up to release 1.3, a lambda's kernel stood at its launcher."""
    kernels = [replace(kernel, file="layer.h", line=22, launcher_file=None) for kernel in snapshot.kernels]
    return replace(snapshot, kernels=kernels, regions=(), graph=None)


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ('file = "a.hip"', "pass"),
        ('kernel = "step"', "pass"),
        ('kernel = "step [lambda 2]"', "pass"),
        ('kernel = "step [lambda]"', "fail"),
        ('file = "b.hip"', "fail"),
        ('file = "layer.h"', "pass"),
        ('kernel = "layer::launch"', "pass"),
        ("kernel = \"layer::launch<256, *step(*'lambda0'*\"", "pass"),
    ],
)
def test_rules_take_the_lambda_and_its_launcher(regression, rule, verdict):
    assert compare(*regression, f"[[policy.rule]]\n{rule}\nignore = true\n").verdict == verdict


def test_acceptance_of_the_launcher_holds_for_the_lambda(regression):
    consent = Acceptance(
        "m", "2026-01-01T00:00:00Z", None, "0" * 40, figures(compare(*map(as_once_stored, regression)))
    )

    assert (compare(*regression).verdict, accept(compare(*regression), consent).verdict) == ("fail", "warn")


def test_history_at_the_launcher_goes_on_at_the_lambda(regression):
    pairs = match(as_once_stored(regression[0]), regression[1])

    assert {short_name(pair.head): (pair.base.symbol == pair.head.symbol, pair.arrays) for pair in pairs} == {
        "step [lambda]": (True, ()),
        "step [lambda 2]": (True, ()),
    }


def test_damaged_sources_give_no_error(tmp_path):
    chance = random.Random(3)
    built = mapped(tmp_path, PROJECT, HIP.format("uses.hip"))
    pieces = [*"()[]{}<>,;=#", "", "\n#if ", "\n#else\n", "\n#endif\n", "\n#define DIM DIM\n", " LAYER_LOOP(", "##"]
    for _ in range(60):
        for name, text in PROJECT.items():
            for at in chance.sample(range(len(text)), 4):
                text = text[:at] + chance.choice(pieces) + text[at + chance.randrange(3) :]
            (tmp_path / name).write_text(text)

        again = SourceMapper(Checkout(tmp_path, list(PROJECT)), use_debug_information=False).mapped(built)

        assert len(again.kernels) == len(LINES)


def test_enumerator_below_a_condition_keeps_its_number(tmp_path):
    source = """#include "layer.h"
enum Phase { solid,
#ifdef UNSEEN
  slush,
#endif
  fluid, gas };
template <Phase P> __global__ void melt(int *u) { *u = P; }
template __global__ void melt<solid>(int *);
template __global__ void melt<gas>(int *);
"""
    assert set(places(built(tmp_path, {"layer.h": LAYER, "a.hip": source}))) == {"melt<solid>", "melt<2>"}


def test_debug_information_names_enumerators_without_sources(tmp_path):
    mapped(tmp_path, PROJECT, HIP.format("-g uses.hip"))

    assert set(short_names(scan([tmp_path / "app"]).kernels).values()) == set(LINES)
