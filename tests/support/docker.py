"""Stands in for `docker` where there is no engine, by handing its command lines to buildah. It has no network."""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

ISOLATED = ["--isolation", "chroot"]


def install(folder):
    """Returns the variables that put it on PATH. Each command line is added to `folder/commands`."""
    folder.mkdir()
    (folder / "docker").write_text(f'#!/bin/sh\nexec "{sys.executable}" -I "{__file__}" "{folder}/commands" "$@"\n')
    (folder / "docker").chmod(0o755)
    storage = Path(__file__).parents[2] / ".tools/storage.conf"
    return {"PATH": f"{folder}:{os.environ['PATH']}", "CONTAINERS_STORAGE_CONF": str(storage)}


def commands(folder):
    return [json.loads(line) for line in (folder / "commands").read_text().splitlines()]


def offer(folder, package, script):
    """Gives builds an archive in place of Debian's. Its one package has a program of the same name."""
    root, archive = folder / package, folder / "apt/archive"
    control = f"Package: {package}\nVersion: 1\nArchitecture: all\nMaintainer: Tests\nDescription: A sample\n"
    files = {
        "DEBIAN/control": control,
        "DEBIAN/postinst": f'#!/bin/sh\necho "$http_proxy" >/usr/share/{package}.proxy\n',
        f"usr/bin/{package}": f"#!/bin/sh\n{script}\n",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755)
    archive.mkdir(parents=True)
    subprocess.run(["dpkg-deb", "--root-owner-group", "--build", root, archive / "sample.deb"], check=True)
    data = (archive / "sample.deb").read_bytes()
    checksum = hashlib.sha256(data).hexdigest()
    (archive / "Packages").write_text(f"{control}Filename: sample.deb\nSize: {len(data)}\nSHA256: {checksum}\n")
    (folder / "apt/sources.list").write_text("deb [trusted=yes] file:/etc/apt/archive ./\n")


def _buildah(*arguments, **options):
    return subprocess.run(["unshare", "-n", "buildah", *arguments], check=False, **options).returncode


def _build(arguments, apt):
    """Docker passes only the proxies that are named, and keeps them out of its cache's keys.

    buildah passes all that are set, and puts those that are named in its keys.
    """
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--build-arg", action="append", default=[])
    given, rest = parser.parse_known_args(arguments)
    env = {name: value for name, value in os.environ.items() if name in given.build_arg or not _is_proxy(name)}
    options = [f"--build-arg={each}" for each in given.build_arg if not _is_proxy(each)]
    options += [f"--volume={apt}:/etc/apt:ro"] if apt.exists() else []
    return _buildah("bud", "--layers", "--pull-never", "--network", "host", *ISOLATED, *options, *rest, env=env)


def _is_proxy(name):
    return name.lower().endswith("_proxy")


def _run(arguments):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for switch in ("rm", "init"):
        parser.add_argument(f"--{switch}", action="store_true")
    for single in ("name", "user", "workdir", "entrypoint", "cap-drop", "shm-size"):
        parser.add_argument(f"--{single}")
    for repeated in ("volume", "env", "security-opt", "device", "group-add"):
        parser.add_argument(f"--{repeated}", action="append", default=[])
    parser.add_argument("image")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    given = parser.parse_args(arguments)
    options = [f"--user={given.user}", f"--workingdir={given.workdir}", f"--cap-drop={given.cap_drop}"]
    options += [f"--volume={volume}" for volume in given.volume] + [
        f"--env={name}={os.environ[name]}" for name in given.env
    ]
    _buildah("from", "--pull-never", "--name", given.name, given.image, stdout=subprocess.DEVNULL)
    try:
        return _buildah(
            "run", "--network", "host", *ISOLATED, *options, given.name, "--", given.entrypoint, *given.command
        )
    finally:
        _buildah("rm", given.name, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    _, record, verb, *rest = sys.argv
    with Path(record).open("a") as file:
        print(json.dumps([verb, *rest]), file=file)
    building = partial(_build, apt=Path(record).with_name("apt"))
    sys.exit({"build": building, "run": _run, "version": lambda _: print("0")}[verb](rest))
