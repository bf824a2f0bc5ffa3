from msgspec.structs import replace

from kernelbot.model.result import Finding
from kernelbot.report.annotations import annotations
from kernelbot.settings.schema import Policy
from tests.support.results import judged, kernel, moved, of_case


def test_a_few_of_the_worst_lines_get_one_each_whatever_the_number_of_targets():
    pairs = [
        moved(kernel(f"part{line}", line, target=target), scratch=100 * line)
        for line in range(1, 31)
        for target in ("gfx90a", "gfx942")
    ]
    found = annotations(judged(pairs))

    assert [(each.file, each.line, each.level) for each in found] == [
        ("src/m_flow.fpp", line, "failure") for line in range(30, 20, -1)
    ]
    assert "3000" in found[0].message.replace(",", "")


def test_what_does_not_block_is_no_failure():
    pairs = [moved(kernel(), scratch=400)]
    accepted = Finding("regression", "fail", "Scratch grew.", file="a.f90", line=3, accepted=True)

    assert [each.level for each in annotations(judged(pairs, Policy(report_only=True)))] == ["warning"]
    assert [each.level for each in annotations(replace(judged(pairs), findings=(accepted,)))] == ["notice"]


def test_kernel_without_a_file_in_the_repository_gets_none():
    assert annotations(of_case("scratch-grows")) == []
    assert annotations(judged([moved(kernel(file="/opt/rocm/include/sort.hpp"), scratch=400)])) == []
