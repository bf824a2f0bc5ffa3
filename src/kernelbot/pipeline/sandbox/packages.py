"""Adds Debian packages to an image. Their names come from the workflow or the operator, never from a commit."""

import re
import tempfile
from pathlib import Path

from kernelbot.model.errors import BadSettings, KernelbotError
from kernelbot.pipeline.sandbox import images
from kernelbot.pipeline.sandbox.container import Container
from kernelbot.pipeline.sandbox.site import Site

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
        return container._replace(image=images.build(container.runtime, container.image, context, site), packages=())
    except KernelbotError as error:
        advice = "Check their names (the default image is Debian 13), and that this machine can reach the archive."
        raise KernelbotError(f"The `packages` could not be added: {names}. {advice} {error}") from error
