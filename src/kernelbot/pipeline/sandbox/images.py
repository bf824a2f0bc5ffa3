"""Builds an image with any of the runtimes, or adds Debian packages to one, and names it by what went into it."""

import hashlib
import re
import secrets
import tempfile
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from kernelbot.builds.secrets import Secrets
from kernelbot.model.errors import BadSettings, KernelbotError
from kernelbot.model.text import plain
from kernelbot.pipeline.sandbox.containers import Container, Runtime, build_command, build_environment
from kernelbot.pipeline.sandbox.site import Overdue, Site, run

LIMIT_SECONDS = 3600  # Enough to pull a ROCm image of 30 GB.

_KEPT_LINES = 200
_SHOWN_LINES = 8
_MAX_LINE = 220

# What apt and our own scripts say. The first such line is the cause of the others.
_OWN_CAUSE = re.compile(r"(?:^| )(?:E|kernelbot): ")
# BuildKit puts the step's number and the time before each line of a step's output.
_STAMP = re.compile(r"^(#\d+ )?\d+\.\d+( |$)")
_NEW_STEP = re.compile(r"#\d+ \[.*\] |(STEP|Step) \d+/\d+ ?: |INFO: +Running post scriptlet")
# BuildKit's rulers and its quote of the Dockerfile, and each runtime's progress.
_CHATTER = re.compile(r"$|-+$|-{2,}> |> \[.*:$|Dockerfile:\d+$|\d+ \|( |$)|#\d+ |INFO: |\+ |View build details")

# Debian's rule for names. A hyphen at the end would tell apt to remove the package.
_NAME = re.compile(r"[a-z0-9][a-z0-9+.-]{0,99}[a-z0-9+]")

# Without Pattern-Only, apt takes an unknown name with a dot or a plus for a regular expression.
_INSTALL = """set -eu
umask 022
if ! command -v apt-get >/dev/null; then
  echo "kernelbot: This image has no apt-get, so it takes no packages. Install them in its base instead." >&2
  exit 2
fi
apt-get -qq update
DEBIAN_FRONTEND=noninteractive apt-get -qq -o APT::Cmd::Pattern-Only=true install \\
  --no-install-recommends --no-remove {names} >/dev/null
apt-get clean
rm -rf /var/lib/apt/lists/*
"""
_DOCKERFILE = """ARG BASE
FROM $BASE
USER root
COPY install /opt/kernelbot/install-packages
RUN sh /opt/kernelbot/install-packages
"""
_DEFINITION = """Bootstrap: {{ AGENT }}
From: {{ BASE }}

%post
"""


def build(runtime: Runtime, base: str, context: Path, site: Site) -> str:
    """`context` holds a Dockerfile and apptainer.def, which both start from `base`. Returns the image's name."""
    files = sorted(path for path in context.rglob("*") if path.is_file())
    checksum = hashlib.sha256(b"".join([base.encode(), *map(Path.read_bytes, files)]))
    if runtime != "apptainer":
        # Their layer cache makes this quick, and notices a base that has changed under its name.
        _build(runtime, base, tag := f"localhost/kernelbot:{checksum.hexdigest()[:16]}", context, site)
        return tag
    if Path(base).exists():
        base = str(Path(base).resolve())
        checksum.update(str(Path(base).stat().st_mtime_ns).encode())
    file = _folder(site.environment) / f"{checksum.hexdigest()[:16]}.sif"
    if not file.exists():
        unfinished = file.with_suffix(f".{secrets.token_hex(6)}")
        try:
            _build(runtime, base, str(unfinished), context, site)
            unfinished.replace(file)
        finally:
            unfinished.unlink(missing_ok=True)
    return str(file)


def name(text: str) -> str:
    if not _NAME.fullmatch(text):
        raise BadSettings(f"`{text}` is not the name of a Debian package. Give plain names, such as libhdf5-dev.")
    return text


def with_packages(container: Container, site: Site) -> Container:
    if not container.packages:
        return container
    names = " ".join(sorted(set(map(name, container.packages))))
    install = _INSTALL.format(names=names)
    context = Path(tempfile.mkdtemp(prefix="packages-", dir=site.folder))
    for file, text in {"install": install, "Dockerfile": _DOCKERFILE, "apptainer.def": _DEFINITION + install}.items():
        (context / file).write_text(text)
    site.say(f"Adding packages to the image: {names}")
    try:
        return container._replace(image=build(container.runtime, container.image, context, site), packages=())
    except KernelbotError as error:
        advice = "Check their names (the default image is Debian 13), and that this machine can reach the archive."
        raise KernelbotError(f"The `packages` could not be added: {names}. {advice} {error}") from error


def _build(runtime: Runtime, base: str, image: str, context: Path, site: Site) -> None:
    said: deque[str] = deque(maxlen=_KEPT_LINES)
    known = Secrets.of(site.environment)  # A proxy's address or an index's may hold a password.

    def say(line: str) -> None:
        said.append(known.mask(line))
        site.say(said[-1])

    environment = build_environment(runtime, site.environment)
    command = build_command(runtime, base, image, environment)
    outside = replace(site, environment=environment, say=say, container=None)
    try:
        ended = run(f"{runtime} build", command, context, outside, limit=LIMIT_SECONDS)
    except Overdue as error:
        advice = "If this machine needs a proxy, set `http_proxy` and `https_proxy`. Pull a large image beforehand."
        raise KernelbotError(f"{known.mask(str(error))} {advice}") from error
    if not ended.status:
        return
    if "short-name" in ended.last_line:
        raise KernelbotError(f"Podman does not guess the registry of `{base}`. Name it, as in `docker.io/{base}`.")
    cause = _cause(said)
    raise KernelbotError(f"`{ended.program}` failed: {cause}") if cause else ended.error()


def _cause(said: Iterable[str]) -> str:
    """The end of the step that failed. A runtime's own last line tells only that one did."""
    lines: dict[str, None] = {}
    for line in (_STAMP.sub("", line.strip()).strip() for line in said):
        if _NEW_STEP.match(line):
            lines.clear()
        elif not _CHATTER.match(line):
            lines[line] = None  # BuildKit repeats the last of them.
    own = [line for line in lines if _OWN_CAUSE.search(line)][:1]
    last = [line for line in list(lines)[-_SHOWN_LINES:] if line not in own]
    return " | ".join(plain(line, _MAX_LINE) for line in (*own, *last))


def _folder(environment: Mapping[str, str]) -> Path:
    """Outside the cache that a container may write."""
    folder = Path(environment.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kernelbot-images")
    folder.mkdir(parents=True, exist_ok=True)
    return folder
