import pytest

from kernelbot.compare.matching.match import match
from kernelbot.model.edits import FileEdit, Hunk, follow
from tests.support.kernels import kernel, loop, region, snapshot


def pairing(base, head, edits=None):
    """The position in head of each kernel of the base, or None."""
    base, head = snapshot(base), snapshot(head)
    pairs = match(base, head, edits)
    assert sorted(id(pair.head) for pair in pairs if pair.head) == sorted(map(id, head.kernels))
    assert sorted(id(pair.base) for pair in pairs if pair.base) == sorted(map(id, base.kernels))
    places = {id(one): at for at, one in enumerate(head.kernels)}
    partners = {id(pair.base): places.get(id(pair.head)) for pair in pairs}
    return [partners[id(one)] for one in base.kernels]


def procedure(name, codes, inode=1, start=10):
    """One region for each word. A word ending in ! has regressed."""
    return [
        region(name, start + 5 * at, code, inode, scratch=4096 * code.endswith("!"))
        for at, code in enumerate(codes.split())
    ]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("a b c", "new a b! c", [1, 2, 3]),
        ("a b c d", "b c! d", [None, 0, 1, 2]),
        ("a b c", "c a b!", [1, 2, 0]),
        ("a b c d", "c d! a b", [2, 3, 0, 1]),
        ("a b c", "c b! a", [2, 1, 0]),
        ("a b", "b a!", [1, 0]),
        ("a a a", "a a! a", [0, 1, 2]),
        ("a a b b", "b b a a", [2, 3, 0, 1]),
        ("a b c", "b c new", [None, 0, 1]),
    ],
)
def test_regions_keep_their_partners_through_an_edit(before, after, expected):
    assert pairing(procedure("step", before), procedure("step", after, inode=2, start=13)) == expected


def test_one_kernel_getting_worse_is_not_hidden_by_its_neighbour_getting_better():
    base = [region("step", 10, "a", vgpr=40), region("step", 20, "b", vgpr=200)]
    head = [region("step", 10, "a2", vgpr=200), region("step", 20, "b2", vgpr=40)]
    assert pairing(base, head) == [0, 1]


def test_kernels_whose_bytes_shifted_are_known_by_size_and_counters():
    base = [region("step", 10 + at, f"old{at}", code_size=size) for at, size in enumerate((500, 600))]
    head = [region("step", 10 + at, f"new{at}", code_size=size) for at, size in enumerate((700, 500, 600))]
    assert pairing(base, head) == [1, 2]


def test_renamed_procedure_takes_its_regressed_region_along():
    assert pairing(procedure("step", "a b c"), procedure("advance", "a b! c")) == [0, 1, 2]


def test_procedure_moved_to_another_module_pairs_although_it_regressed():
    assert pairing(procedure("step", "a"), procedure("_QMm_otherPstep", "a!", inode=2)) == [0]


def test_one_common_loop_does_not_make_two_procedures_the_same():
    assert pairing(procedure("damp", "zero a b c"), procedure("rotate", "zero x y z")) == [0, None, None, None]


def test_a_copy_of_the_old_code_does_not_steal_the_kernel_that_regressed():
    assert pairing(procedure("step", "a"), procedure("copy", "a") + procedure("step", "a!")) == [1]


def test_equal_stubs_are_not_a_rename():
    assert pairing([kernel("one", code_size=4)], [kernel("other", code_size=4)]) == [None]


def test_regions_on_one_template_line():
    def expand(codes):
        return [region("step", 7, code, counter=at) for at, code in enumerate(codes.split())]

    assert pairing(expand("x y z"), expand("w x y2 z")) == [1, 2, 3]


def test_equal_static_names_stay_with_their_files_whatever_the_link_order():
    base = procedure("_ZL4initv", "a", inode=1) + procedure("_ZL4initv", "b", inode=2)
    head = procedure("_ZL4initv", "b", inode=3) + procedure("_ZL4initv", "a!", inode=4)
    assert pairing(base, head) == [1, 0]


def test_cray_regions_and_their_twins():
    def twins(line, code):
        name = f"s_driver$m_kernel_$ck_L{line}_1"
        return [kernel(name, code), kernel(name + "_cce$noloop$form", code + "twin")]

    assert pairing(twins(20, "a"), twins(25, "changed")[::-1]) == [1, 0]


def by_cray(line, code, inode, form="_cce$noloop$form"):
    return kernel(f"__omp_offloading_73ac_{inode}_main_l{line}{form}", code, line=line)


def test_crays_c_regions_pair_through_new_lines_and_file_ids():
    head = [by_cray(20, "new", 2), by_cray(35, "a", 2), by_cray(45, "b!", 2)]
    assert pairing([by_cray(30, "a", 1), by_cray(40, "b", 1)], head) == [1, 2]


@pytest.mark.parametrize(("line", "partner"), [(40, 1), (50, None)])
def test_region_that_cray_gives_another_form_is_known_by_its_line(line, partner):
    head = [by_cray(30, "a", 2), by_cray(line, "b!", 2, form="")]
    assert pairing([by_cray(30, "a", 1), by_cray(40, "b", 1)], head) == [0, partner]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("a b c", "new a b! c", [1, 2, 3]),
        ("a b c d e f", "a new b c d e f!", [0, 2, 3, 4, 5, 6]),
        ("a b c", "b c!", [None, 0, 1]),
        ("a b c", "b c new", [None, 0, 1]),
    ],
)
@pytest.mark.parametrize("module", ["m_flow", "m_moved"])
def test_gccs_regions_go_by_their_code_and_order_and_not_by_their_numbers(before, after, expected, module):
    def regions(codes, module):
        return [
            kernel(f"__{module}_MOD_step._omp_fn.{2 * at}", code, code_size=672)
            for at, code in enumerate(codes.split())
        ]

    assert pairing(regions(before, "m_flow"), regions(after, module)) == expected


def typed(text, side):
    """`A,4` is `k<A, 4>(A*)`, `(A)` is the overload `k(A*)`, and `+` adds a parameter. No code is the same."""

    def mangled(word):
        return f"Li{word}E" if word.isdigit() else f"{len(word)}{word}"

    for each in text.split():
        arguments, more = "".join(map(mangled, each.strip("()+").split(","))), "i" * each.endswith("+")
        yield kernel(f"_Z1kP{arguments}{more}" if "(" in each else f"_Z1kI{arguments}EvPT_{more}", side + each)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("hip_bfloat16,1 hip_bfloat16,2 half,1", "half,1 __hip_bfloat16,2 __hip_bfloat16,1", [2, 1, 0]),
        ("(hip_bfloat16) (half)", "(__half) (fp8) (__hip_bfloat16)", [2, 0]),
        ("cell_state_t,1 cell_state_t,2", "CellState,2+ CellState,1+", [1, 0]),
        ("half,64", "__half,128", [0]),
        ("half,1 half,2", "__half,2,8 __half,1,8", [1, 0]),
        # These are other types.
        ("(half) (fp8)", "(__half) (fp4)", [0, None]),
        ("fp8_e4m3,1", "fp8_e5m2,1", [None]),
        ("float16,1", "bfloat16,1", [None]),
        ("tile_1_16,1", "tile_11_6,1", [None]),
        ("half,1", "_half,1 __half,1", [None]),
        ("half,1 half,2 __half,2", "__half,1 half,2 __half,2", [None, 1, 2]),
        ("half,1 half,2", "__half,1 half,2", [None, 1]),
    ],
)
def test_a_respelt_type_is_the_same_type(before, after, expected):
    assert pairing(list(typed(before, "base")), list(typed(after, "head"))) == expected


def test_rdc_hashes_do_not_matter():
    base = [kernel("_ZL4fillPd.intern.1a2b", "a"), kernel("_ZL4fillPd.intern.3c4d", "b")]
    head = [kernel("_ZL4fillPd.intern.9f8e", "b2"), kernel("_ZL4fillPd.intern.7d6c", "a")]
    assert pairing(base, head) == [1, 0]


@pytest.mark.parametrize(
    "symbols",
    [
        [f"_Z3runIZ4stepvEUliE{number}_EvT_" for number in ("", 0, 1, 2)],
        [f"_Z3runIZ4stepvE3$_{number}EvT_" for number in range(4)],
    ],
)
def test_inserted_lambda_does_not_shift_names_onto_other_bodies(symbols):
    base, head = (list(map(kernel, symbols, codes.split())) for codes in ("a b c", "new a b2 c"))
    assert pairing(base, head) == [1, 2, 3]


def test_swapped_lambdas_with_equal_counters_follow_their_code():
    symbols = ["_Z3runIZ4stepvEUliE_EvT_", "_Z3runIZ4stepvEUliE0_EvT_"]
    assert pairing(list(map(kernel, symbols, "ab")), list(map(kernel, symbols, "ba"))) == [1, 0]


def test_rocprim_version_does_not_matter():
    name = "_ZN7rocprim17ROCPRIM_{}_NS6detail4scanEPi"
    assert pairing([kernel(name.format(400500), "a")], [kernel(name.format(400600), "b")]) == [0]


def test_a_new_parameter_is_the_same_kernel_and_a_new_type_is_not():
    base = [kernel("_Z7stencilPd", "a"), kernel("_Z4axpyIfEvPT_", "b")]
    head = [kernel("_Z7stencilPdi", "a2"), kernel("_Z4axpyIdEvPT_", "b2")]
    assert pairing(base, head) == [0, None]


def test_duplicates_match_as_multisets():
    light, heavy = ({"vgpr": vgpr} for vgpr in (40, 200))
    base = [kernel("fill", "a", **light), kernel("fill", "b", **heavy), kernel("fill", "a", **light)]
    head = [kernel("fill", "b", **heavy), kernel("fill", "a", **light)]
    assert sorted(pair.status for pair in match(snapshot(base), snapshot(head))) == ["removed", *["unchanged"] * 2]


def test_targets_never_mix():
    assert pairing([kernel("k", "a", target="gfx90a")], [kernel("k", "a", target="gfx942")]) == [None]


def test_binaries_under_hashed_build_folders():
    def build(*folders):
        names = ("simulation", "simulation", "pre_process")
        return [
            kernel(symbol, binary=f"build/{folder}/bin/{name}")
            for folder, name, symbol in zip(folders, names, ("single", "double", "grid"), strict=True)
        ]

    head = build("0aa41b9c22", "ffe0c3d4e5", "5566778899")
    assert pairing(build("e1f2a3b4c5", "1234abcd56", "9a8b7c6d5e"), head[::-1]) == [2, 1, 0]


def test_many_regions_with_no_usable_machine_code_pair_in_order():
    base = [region("step", 10 + 5 * at, f"old{at}", code_size=400, vgpr=40 + at % 3) for at in range(600)]
    head = [region("step", 15 + 5 * at, f"new{at}", code_size=404, vgpr=40 + at % 3) for at in range(600)]
    assert pairing(base, head) == list(range(600))


class TestWithSources:
    OTHER = loop("other", 100, ["z = 0"], "other")

    def test_statements_tell_an_edited_region_from_the_new_one_beside_it(self):
        base = [loop("step", 10, ["a = 1", "b = 2"], "a"), self.OTHER]
        head = [
            loop("step", 10, ["c = 3"], "new"),
            loop("step", 15, ["a = 1", "b = 2", "w = 0"], "a2", vgpr=200),
            self.OTHER,
        ]
        # Git prefers to keep the first directive, and so blames the wrong loop.
        assert pairing(base, head, {"flow.f90": FileEdit("flow.f90", (Hunk(11, 0, 12, 5),))}) == [1, 2]

    def test_renamed_in_place_and_regressed(self):
        base = [loop("step", 10, ["a = 1"], "a"), self.OTHER]
        head = [loop("advance", 10, ["a = 1"], "a2", directive="target parallel do if(x)", vgpr=200), self.OTHER]
        assert pairing(base, head, {}) == [0, 1]

    def test_moved_to_another_file_renamed_and_regressed(self):
        base = [loop("step", 10, ["a = 1", "b = 2"], "a"), self.OTHER]
        head = [loop("_QMm_newPadvance", 70, ["a = 1", "b = 2", "c = 3"], "a2", file="new.f90", vgpr=200), self.OTHER]
        assert pairing(base, head, {}) == [0, 1]

    def test_region_that_moved_within_its_procedure_and_regressed(self):
        base = [loop("step", 10, ["a = 1"], "a"), loop("step", 20, ["b = 2", "c = 3"], "b")]
        head = [loop("step", 10, ["b = 2", "c = 3", "d = 4"], "b2", vgpr=200), loop("step", 20, ["a = 1"], "a")]
        assert pairing(base, head, {}) == [1, 0]

    @pytest.mark.parametrize(
        ("name", "scratch", "partner"), [("rotate", 0, None), ("damp_fused", 0, 0), ("rotate", 4096, 0)]
    )
    def test_rewritten_in_place_under_a_new_name(self, name, scratch, partner):
        base = [loop("damp", 10, ["a = 1"], "a"), self.OTHER]
        head = [loop(name, 10, ["b = 2"], "b", scratch=scratch), self.OTHER]
        assert pairing(base, head, {"flow.f90": FileEdit("flow.f90", (Hunk(12, 1, 12, 1),))}) == [partner, 1]

    def test_statements_show_an_edit_and_never_prove_that_there_is_none(self):
        base = [loop("step", 10, ["a = 1"], "a"), loop("step", 20, ["b = 2"], "b")]
        head = [loop("step", 12, ["a = 2"], "a2"), loop("step", 22, ["b = 2"], "b2", vgpr=200)]
        assert [pair.edited for pair in match(snapshot(base), snapshot(head), {})] == [True, None]


def test_lines_follow_the_hunks():
    edits = {"a.f90": FileEdit("b.f90", (Hunk(2, 0, 3, 4), Hunk(5, 2, 9, 1), Hunk(9, 1, 12, 1)))}
    assert [(place := follow(edits, "a.f90", line)) and place[1] for line in (2, 3, 5, 6, 7, 9)] == [
        2, 7, None, None, 10, 12,
    ]  # fmt: skip
    assert follow(edits, "a.f90", 1) == ("b.f90", 1)
