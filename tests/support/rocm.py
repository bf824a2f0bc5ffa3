"""Trees of files and links, and among them ROCm as its packages lay it out from 7.13."""

from pathlib import Path

RELEASE = "opt/rocm/core-7.13"
_SELECTED = ("bin", "lib", "include", "llvm", "amdgcn", "libexec", "share")


def lay_out(root, tree):
    """A value is a program's text, or a link's target as a Path. An absolute target lies under `root`."""
    for name, value in tree.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(value, Path):
            path.symlink_to(root / value.relative_to("/") if value.is_absolute() else value)
        else:
            path.write_text(f"#!/bin/sh\n{value}\n")
            path.chmod(0o755)


def rocm(root, compiler):
    """`compiler` is the script behind amdflang. Returns the folder that stands for /opt/rocm."""
    release = {
        # As AMD's own wrappers do, these find their neighbours by way of `..`.
        "lib/llvm/bin/amdflang": 'exec "$(dirname "$0")/../libexec/driver" "$@"',
        "libexec/driver": compiler,
        "bin/amdflang": Path("../lib/llvm/bin/amdflang"),
        "llvm": Path("lib/llvm"),
        "amdgcn": Path("lib/llvm/amdgcn"),
        **dict.fromkeys(("include/hip.h", "share/version", "lib/llvm/amdgcn/ocml.bc"), ""),
    }
    lay_out(root / RELEASE, release)
    lay_out(root, {f"opt/rocm/{name}": Path(f"/etc/alternatives/rocm-{name}") for name in _SELECTED})
    lay_out(root, {f"etc/alternatives/rocm-{name}": Path("/", RELEASE, name) for name in _SELECTED})
    lay_out(root, {"etc/secret": "the runner's own"})
    return root / "opt/rocm"
