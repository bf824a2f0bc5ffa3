"""Kernels that a template splits or retunes, and kernels that change their binary."""

import pytest
from msgspec.structs import replace

from kernelbot.compare.matching.match import match
from kernelbot.model import names
from kernelbot.model.snapshot import Binary
from kernelbot.model.source import SourceGraph
from tests.support.kernels import Loop, compare, kernel, loop, region, snapshot

MANGLED = {"float": "f", "double": "d", "true": "Lb1E", "false": "Lb0E"}


def instances(text):
    """`4,float 2,double` gives two instances of `k`, and `plain` the function that is no template."""
    for arguments in text.split():
        mangled = "".join(MANGLED.get(word, f"Li{word}E") for word in arguments.split(","))
        yield kernel("_Z1kPi" if arguments == "plain" else f"_Z1kI{mangled}EvPi", arguments)


def story(base, head):
    def short(symbol):
        function, arguments, _ = names.split(names.readable(symbol))
        return arguments[1:-1].replace(" ", "") or function.rpartition(":")[2]

    return sorted(
        f"{short(pair.base.symbol) if pair.base else f'({short(pair.origin)})' if pair.origin else '-'} "
        f"{short(pair.head.symbol) if pair.head else '-'}"
        for pair in match(snapshot(base), snapshot(head))
    )


@pytest.mark.parametrize(
    ("base", "head", "expected"),
    [
        ("4,float 2,double", "double float", ["2,double double", "4,float float"]),
        ("float double", "double,true float,true", ["double double,true", "float float,true"]),
        ("64,float 64,double", "128,float 64,double", ["64,double 64,double", "64,float 128,float"]),
        ("1,float 2,float", "3,float", ["- 3,float", "1,float -", "2,float -"]),
        ("float", "float double", ["- double", "float float"]),
        ("plain", "plain float", ["- float", "k k"]),
    ],
)
def test_template_arguments_change(base, head, expected):
    assert story(list(instances(base)), list(instances(head))) == expected


def test_variants_name_the_instance_that_they_were_split_from():
    base = list(instances("float double"))
    head = list(instances("true,float false,float true,double false,double"))
    head[0], head[3] = replace(head[0], code_size=base[0].code_size), replace(head[3], code_size=base[1].code_size)
    assert story(base, head) == [
        "(double) true,double",
        "(float) false,float",
        "double false,double",
        "float true,float",
    ]


def test_merged_variants_are_held_to_the_heaviest():
    light, heavy = instances("false true")
    assert story([light, replace(heavy, vgpr=200)], list(instances("plain"))) == ["false -", "true k"]


def test_procedure_that_a_list_writes_twice():
    base = [region("sweep", 10, "a")]
    head = [region("sweep_x", 11, "x", scratch=808), region("sweep_y", 11, "y", code_size=base[0].code_size)]
    assert story(base, head) == ["(sweep) sweep_x", "sweep sweep_y"]


def copies(codes):
    return [region("step", 7, code, counter=at) for at, code in enumerate(codes.split())]


@pytest.mark.parametrize(("before", "origins"), [("b", [True, False, True]), ("a b", [False] * 3)])
def test_copies_have_an_origin_only_where_one_kernel_became_them(before, origins):
    pairs = match(snapshot(copies(before)), snapshot(copies("a b c")))
    assert [pair.copy for pair in pairs] == ["copy 1 of 3", "copy 2 of 3", "copy 3 of 3"]
    assert [pair.origin == copies(before)[0].symbol for pair in pairs] == origins


def test_region_that_is_renamed_and_copied_is_followed_by_its_source():
    head = loop("advance", 10, ["a = 1", "b = 2"], "x")
    twin = Loop(replace(head.kernel, symbol=f"{head.kernel.symbol}_1", fingerprint="y"), head.source)
    assert story([loop("step", 10, ["a = 1", "b = 2"], "a")], [head, twin]) == ["(step) advance", "step advance"]


def moves(base, head, binaries=("a", "b")):
    """Each binary also holds a kernel that stays."""
    stay = [kernel(f"own_{path}", path, binary=path) for path in binaries]
    pairs = match(snapshot([*stay, *base]), snapshot([*stay, *head]), {})
    return [(p.base.binary, p.head.binary) for p in pairs if p.base and p.head and p.base.binary != p.head.binary]


def test_kernel_that_regresses_on_its_way_to_another_binary_fails():
    stay = [kernel("one", "1", binary="a"), kernel("two", "2", binary="b")]
    result = compare(
        [*stay, region("step", 5, "x", binary="a")], [*stay, region("step", 9, "y", binary="b", scratch=4096)]
    )
    assert (result.verdict, [pair.status for pair in result.pairs]) == ("fail", ["unchanged", "unchanged", "regressed"])


def test_binary_may_lose_all_its_kernels_to_a_new_one():
    base = snapshot([kernel("k", "x", binary="app")])
    head = snapshot([kernel("k", "y", binary="libk.so", scratch=4096)], [Binary("app"), Binary("libk.so")])
    assert [(pair.base.binary, pair.head.binary) for pair in match(base, head)] == [("app", "libk.so")]


@pytest.mark.parametrize(
    ("base", "head"),
    [
        pytest.param([region("_QQmain", 5, "x", binary="a")], [region("_QQmain", 5, "y", binary="b")], id="main"),
        pytest.param([kernel("k", "x", binary="a")], [kernel("k", "x", binary="b", target="gfx942")], id="target"),
        pytest.param([kernel("k", "x", binary="a")], [kernel("other", "x", binary="b")], id="only the code"),
        pytest.param(
            [kernel("k", "x", binary="a"), kernel("k", "z", binary="c")],
            [kernel("k", "y", binary="b"), kernel("k", "z", binary="c")],
            id="a name that each program has its own of",
        ),
        pytest.param(
            [kernel(name, "x" + name, binary="old") for name in ("init", "p", "q")],
            [kernel(name, "y" + name, binary="new") for name in ("init", "r", "s")],
            id="one program deleted and another written",
        ),
        pytest.param(
            [region("step", 5, "x", binary="a"), region("step", 9, "y", binary="a")],
            [region("step", 5, "x", binary="a"), region("step", 5, "x", binary="b")],
            id="a region deleted from a procedure that is now shared",
        ),
        pytest.param(
            [
                loop("init", 5, list("abcdefgh"), "x", file="a.f90", binary="a"),
                loop("p", 20, ["c = 3"], "p", binary="a"),
            ],
            [
                loop("init", 5, list("stuvwxyz"), "y", file="b.f90", binary="b"),
                loop("p", 20, ["c = 3"], "p", binary="a"),
            ],
            id="other sources",
        ),
    ],
)
def test_unrelated_kernels_of_two_binaries_stay_apart(base, head):
    assert moves(base, head) == []


@pytest.mark.parametrize(
    ("name", "file", "body"),
    [("_QQmain", "a.f90", ["z = 0"]), ("step", "b.f90", list("rewritten")), ("_QMm_newPstep", "b.f90", ["a = 1"])],
)
def test_sources_vouch_for_a_move(name, file, body):
    base = loop("_QQmain" if name == "_QQmain" else "step", 5, ["a = 1"], "x", file="a.f90", binary="a")
    assert moves([base], [loop(name, 5, body, "y", file=file, binary="b")]) == [("a", "b")]


def test_many_binaries_that_share_a_library_find_themselves():
    def side(name):
        own = [
            kernel(f"test{at}", f"{at}", binary=f"{name}{at * 37 % 100 if name == 'new' else at}") for at in range(100)
        ]
        return snapshot([*own, *(kernel(shared, shared, binary=one.binary) for one in own for shared in "abc")])

    assert {pair.status for pair in match(side("old"), side("new"))} == {"unchanged"}


def test_many_equal_regions_that_are_all_edited_stay_in_order():
    def side(name, body):
        return snapshot([loop(name, 10 * at + 1, ["a = 1", "b = 2", body], body) for at in range(100)])

    pairs = match(side("step", "c = 3"), side("advance", "c = 4"))
    assert [(pair.base.line, pair.head.line) for pair in pairs] == [(10 * at + 1,) * 2 for at in range(100)]


@pytest.mark.parametrize(("body", "edited"), [("a = 1", None), ("a = 2", True)])
def test_base_from_before_there_were_graphs_cannot_vouch_for_a_kernel(body, edited):
    head = replace(snapshot([loop("step", 10, [body], "b")]), graph=SourceGraph([], {}, {}, frozenset()))
    assert [pair.edited for pair in match(snapshot([loop("step", 10, ["a = 1"], "a")]), head)] == [edited]


def test_both_directives_are_kept_where_they_differ():
    base = [loop("step", 10, ["a = 1"], "a"), loop("step", 20, ["b = 2"], "b")]
    head = [loop("step", 10, ["a = 1"], "a", directive="target"), loop("step", 20, ["b = 2"], "b")]
    pairs = match(snapshot(base), snapshot(head))
    assert [(pair.base_directive, pair.directive) for pair in pairs] == [("target parallel do", "target"), (None, None)]
