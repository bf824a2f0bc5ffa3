import pytest

from kernelbot.binary.scan import scan
from kernelbot.model.names import readable
from kernelbot.model.shortening import short_names
from tests.support import BINARIES


def test_flang_names():
    assert [readable(kernel.symbol) for kernel in scan([BINARIES / "fortran-names"]).kernels] == [
        "m_flow::step",
        "m_flow::step::limit",
        "m_flow::damp",
        "m_flow::s_damping::relax",
        "legacy",
        "main program",
        "main program::report",
    ]


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("s_driver$m_kernel_$ck_L20_1", "m_kernel::s_driver"),
        ("s_driver$m_kernel_$ck_L20_1_cce$noloop$form", "m_kernel::s_driver [noloop]"),
        ("legacy_$ck_L7_2", "legacy"),
        ("__m_flow_MOD_step._omp_fn.0", "m_flow::step [region 0]"),
        ("__omp_offloading_73ac72ce_1f01e992_run_l30_cce$noloop$form", "run [noloop]"),
        ("__omp_offloading_30_40e0070__ZN5Field3setEd_l21_2_cce$noloop$form", "Field::set(double) [noloop]"),
        ("__omp_offloading_30_40e0070_run_l21_debug__", "run"),
        ("work._omp_fn.2.lto_priv.1", "work [region 2]"),
        ("main$_omp_fn$1", "main [region 1]"),
        ("__omp_offloading_fe00_22804d_main_l11", "main"),
        ("__omp_offloading_fe00_22804d__ZN1SIdE2goEPdi_l7_1", "S<double>::go(double*, int)"),
        ("_Z6hornerIfLi16EEvPVKT_PS0_", "horner<float, 16>(float const volatile*, float*)"),
        ("_ZL5scalePf.intern.6f1c2a", "scale(float*)"),
        ("add_", "add_"),
        ("_Znonsense", "_Znonsense"),
    ],
)
def test_other_names(symbol, name):
    assert readable(symbol) == name


@pytest.mark.parametrize(
    "expected",
    [
        {"_Z5scalePf": "scale", "_Z6hornerIfLi16EEvPVKT_PS0_": "horner<float, 16>"},
        {"_Z3sumIdET_PS0_._omp_fn.0": "sum<double> [region 0]", "_Z4stepPd._omp_fn.2": "step [region 2]"},
        {"__omp_offloading_1_2__ZN5Field3setEd_l21_cce$noloop$form": "Field::set [noloop]"},
        {"_Z5scalePf": "scale(float*)", "_Z5scalePd": "scale(double*)"},
        {"_ZN12_GLOBAL__N_14flow4stepILj256EEEvv": "flow::step<256>"},
        {"__omp_offloading_1_2__Z3sumIdET_PS0__l3": "sum<double>"},
        {"__omp_offloading_1_2__QQmain_l3": "main program", "__omp_offloading_1_2__QQmain_l9": "main program"},
    ],
)
def test_short_names_keep_what_is_needed(expected):
    assert short_names(expected) == expected
