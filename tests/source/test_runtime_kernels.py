import pytest

from kernelbot.git.changes import changes
from kernelbot.git.repository import Repository
from kernelbot.source import runtime_kernels
from tests.support import commit
from tests.support.kernels import kernel, snapshot

CALL = "int prepare() { return hiprtcCreateProgram(&program, source); }\n"
KERNEL = "__global__ void __launch_bounds__(64) gather(float *x) { float w[SIZE]; }"


def edited(folder, name, text, caller=CALL):
    """Where the code for hipRTC starts, when a change replaces `SIZE`."""
    for size in "2", "512":
        commit(folder, {"host.cpp": caller, name: text.replace("SIZE", size)})
    store = Repository(folder)
    built = snapshot([kernel("_Z5clearPf")])
    found = runtime_kernels.edited(store, list(changes(store, "HEAD~1", "HEAD")), "HEAD", built)
    return [one.line for one in found]


@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        ("jit.cpp", f'\nauto source = R"jit(\n{KERNEL})jit";', [2]),
        ("jit.cpp", 'auto source = "__device__ void f() {\\n"\n  "float w[SIZE]; }";', [1]),
        ("gather.hip", f"// Read when the program starts.\n{KERNEL}", [2]),
        ("jit.cpp", f'int size = SIZE;\nauto source = "{KERNEL.replace("SIZE", "4")}";', []),
        ("jit.cpp", f'// "{KERNEL}"', []),
        ("clear.hip", KERNEL.replace("gather", "clear"), []),
        ("notes.md", KERNEL, []),
    ],
)
def test_only_edited_device_code_that_no_binary_holds_counts(tmp_path, name, text, lines):
    assert edited(tmp_path, name, text) == lines


def test_a_project_that_never_calls_hiprtc_has_none(tmp_path):
    assert edited(tmp_path, "gather.cu", KERNEL, caller="int main() {}") == []
