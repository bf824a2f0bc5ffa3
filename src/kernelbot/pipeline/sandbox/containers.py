"""The command lines with which each container runtime builds kernelbot's image and runs it."""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from kernelbot.model.errors import BadSettings

Runtime = Literal["docker", "podman", "apptainer"]

DEFAULT_BASE = "docker.io/library/debian:13-slim"  # Podman does not guess a registry.

HOME = "/kernelbot"
"""The same in every run, since a build command that names `$HOME` has its value in the cache's key."""

PROXIES = tuple(
    spelt(f"{kind}_proxy") for kind in ("http", "https", "ftp", "all", "no") for spelt in (str.lower, str.upper)
)

GPU_VARIABLES = (
    *("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"),
    *("OMP_DEFAULT_DEVICE", "HSA_XNACK", "HSA_OVERRIDE_GFX_VERSION"),
)
"""A container has all the GPUs' devices. Without these, a runner that is pinned to one would time on another's."""

# The image's own PATH is known only inside it.
_PREAMBLE = f'export HOME={HOME} TMPDIR={HOME} PATH="$1$PATH"; shift; '
_KERNELBOT = '/usr/local/bin/kernelbot "$@"'
# Podman's --init needs catatonit, which many hosts lack. So the shell stays, to pass signals on and to reap orphans.
_AS_INIT = (
    f"{_KERNELBOT} & trap 'kill $!' HUP INT TERM; "
    "while :; do wait $!; status=$?; kill -0 $! 2>/dev/null || exit $status; done"
)
_GPU_DEVICES = (Path("/dev/kfd"), Path("/dev/dri"))
_SHARED_MEMORY = Path("/dev/shm")
_INDEX_SETTINGS = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST")


class Container(NamedTuple):
    runtime: Runtime
    image: str  # One built from the Dockerfile. For Apptainer, a file.
    toolchain: tuple[Path, ...] = ()  # Mounted read-only, with their `bin` on PATH.
    variables: tuple[str, ...] = ()  # The names of those that pass into the container.
    packages: tuple[str, ...] = ()  # Those that the image still lacks.
    linked: Mapping[Path, Path] = {}  # What the toolchain's links need, by its path in the container.


class User(NamedTuple):
    uid: int
    gid: int
    devices: Mapping[Path, Sequence[int]]  # With the groups that open each.
    groups: Sequence[int] = ()  # The supplementary ones, by which a site often shares its compilers.


class Launch(NamedTuple):
    """One run of a container. Each folder but `home` has the same path inside as outside."""

    name: str
    user: User
    cwd: Path
    home: Path
    read_only: tuple[Path, ...]
    writable: tuple[Path, ...]


def this_user(devices: Iterable[Path] = _GPU_DEVICES) -> User:
    nodes = {device: list(device.glob("*")) if device.is_dir() else [device] for device in devices if device.exists()}
    groups = {device: sorted({node.stat().st_gid for node in its_nodes}) for device, its_nodes in nodes.items()}
    return User(os.getuid(), os.getgid(), groups, sorted(set(os.getgroups()) - {os.getgid()}))


def build_command(runtime: Runtime, base: str, image: str, variables: Collection[str] = ()) -> list[str]:
    """To be run in the folder that holds the Dockerfile. `variables` are the names of those that are set."""
    if runtime == "apptainer":
        agent = "localimage" if base.startswith("/") else "docker"
        arguments = _each("--build-arg", [f"AGENT={agent}", f"BASE={base.removeprefix('docker://')}"])
        return [runtime, "build", *arguments, image, "apptainer.def"]
    # A proxy that is named here and not set would displace the one in Docker's own configuration.
    passed = [name for name in (*_INDEX_SETTINGS, *PROXIES) if name in variables]
    return [runtime, "build", *_each("--build-arg", [f"BASE={base}", *passed]), "--tag", image, "."]


def build_environment(runtime: Runtime, environment: Mapping[str, str]) -> dict[str, str]:
    """The environment of `build_command`. apt reads its proxy only in lower case. Apptainer passes proxies unasked."""
    lowered = {name.lower(): environment[name] for name in PROXIES if name in environment}
    return lowered | _passing(runtime, _INDEX_SETTINGS, environment)


def run_command(container: Container, launch: Launch, arguments: Sequence[str]) -> list[str]:
    """Runs `kernelbot` with `arguments`."""
    script = _AS_INIT if container.runtime == "podman" else f"exec {_KERNELBOT}"
    return shell_command(container, launch, script, arguments)


def shell_command(container: Container, launch: Launch, script: str, arguments: Sequence[str]) -> list[str]:
    path = "".join(f"{folder}/bin:" for folder in container.toolchain)
    start = _STARTS[container.runtime](container, launch)
    return [*start, "-c", _PREAMBLE + script, "kernelbot", path, *arguments]


def run_environment(container: Container, environment: Mapping[str, str]) -> dict[str, str]:
    """The environment of `run_command`. Values travel in it, since every user can read a command line."""
    return _passing(container.runtime, container.variables, environment)


def remove_command(runtime: Runtime, name: str) -> list[str] | None:
    """A container outlives a killed client, except under Apptainer."""
    return None if runtime == "apptainer" else [runtime, "rm", "--force", name]


def is_mountable(path: Path) -> bool:
    return not {":", ","} & set(str(path))


def _passing(runtime: Runtime, names: Sequence[str], environment: Mapping[str, str]) -> dict[str, str]:
    passed = names if runtime == "apptainer" else ()
    return {**environment, **{f"APPTAINERENV_{name}": environment[name] for name in passed if name in environment}}


def _docker(container: Container, launch: Launch) -> list[str]:
    return _engine(container, launch, ["--init", *_added_groups(launch.user)])


def _podman(container: Container, launch: Launch) -> list[str]:
    # Without root, Podman would map the user to another id, and can only keep the groups that it was started with.
    user = launch.user
    rootless = ["--userns", "keep-id", *(["--group-add", "keep-groups"] if user.devices or user.groups else [])]
    # By default it allows 2,048 tasks, which a parallel build on a large node exceeds.
    return _engine(container, launch, ["--pids-limit=-1", *(rootless if user.uid else _added_groups(user))])


def _added_groups(user: User) -> list[str]:
    groups = {*user.groups, *(group for groups in user.devices.values() for group in groups)} - {0}
    return _each("--group-add", list(map(str, sorted(groups))))


def _engine(container: Container, launch: Launch, own_options: list[str]) -> list[str]:
    # MPI's ranks talk through shared memory, of which an engine gives 64 MB. Only what is used is taken.
    shared_memory = shutil.disk_usage(_SHARED_MEMORY).total if _SHARED_MEMORY.exists() else 0
    return [
        *(container.runtime, "run", "--rm", "--name", launch.name),
        *("--user", f"{launch.user.uid}:{launch.user.gid}", *own_options),
        *([f"--shm-size={shared_memory}"] if shared_memory else []),
        # Under SELinux, the alternative to `label=disable` is to relabel the host's folders.
        *("--cap-drop", "ALL", *_each("--security-opt", ["no-new-privileges", "label=disable"])),
        *_each("--device", list(map(str, launch.user.devices))),
        *_each("--volume", _mounts(container, launch)),
        *_each("--env", container.variables),
        *("--workdir", str(launch.cwd), "--entrypoint", "/bin/sh", container.image),
    ]


def _apptainer(container: Container, launch: Launch) -> list[str]:
    # Left alone, Apptainer mounts the user's home and the site's file systems, where the cache is writable.
    # The site's list also holds /etc/hosts, in which MPI looks for this machine's name.
    return [
        *("apptainer", "exec", "--containall", "--no-eval", "--no-mount", "bind-paths,hostfs,cwd"),
        *_each("--bind", [*map(str, launch.user.devices), "/etc/hosts:/etc/hosts:ro", *_mounts(container, launch)]),
        *("--workdir", str(launch.home), "--pwd", str(launch.cwd), container.image, "/bin/sh"),
    ]


_STARTS: dict[Runtime, Callable[[Container, Launch], list[str]]] = {
    "docker": _docker,
    "podman": _podman,
    "apptainer": _apptainer,
}


def _mounts(container: Container, launch: Launch) -> list[str]:
    read_only = (*container.toolchain, *container.linked, *launch.read_only)
    modes = dict.fromkeys(read_only, "ro") | dict.fromkeys(launch.writable, "rw")
    for path in (*modes, launch.home):
        if not is_mountable(path):
            raise BadSettings(f"{path} cannot be mounted, since its path has a colon or a comma. Rename it.")
    mounts = (f"{container.linked.get(path, path)}:{path}:{mode}" for path, mode in sorted(modes.items()))
    return [f"{launch.home}:{HOME}:rw", *mounts]


def _each(option: str, values: Sequence[str]) -> list[str]:
    return [word for value in values for word in (option, value)]
