"""The flags of every command that builds commits."""

import os
from pathlib import Path
from typing import Any, get_args

import click
from msgspec.structs import replace

from kernelbot.cli.output import Command, discard, refuse_to_overwrite
from kernelbot.pipeline.request import Request, request_from
from kernelbot.settings.schema import DEFAULT_STABILIZE_OPTION, SETTINGS_FILE, ShippedMode, StabilizeMode

_OPTIONS = (
    click.option("--gate", metavar="REF", help="The commit whose settings judge the change. By default the base."),
    click.option("--build", metavar="CMD", help="The build command, run by bash at the top of each checkout."),
    click.option("--binaries", metavar="GLOB", multiple=True, help="What the build makes. May be repeated."),
    click.option("--setup", metavar="CMD", help="Runs first in the build's shell, such as `module load rocm`."),
    click.option("--prepare", metavar="CMD", help="Runs before the build and outside the launcher."),
    click.option(
        "--prepare-secret", metavar="NAME", multiple=True, help="A variable that only --prepare gets. May be repeated."
    ),
    click.option("--compiler", metavar="CMD", help="The GPU compiler that the build uses, such as amdflang."),
    click.option("--paths", metavar="GLOB", multiple=True, help="Build only if one of these changed. May be repeated."),
    click.option("--stabilize", metavar="|".join(get_args(StabilizeMode)), help="Use the flag. By default auto."),
    click.option("--stabilize-option", metavar="OPTION", help=f"By default {DEFAULT_STABILIZE_OPTION}."),
    click.option(
        "--as-shipped", metavar="|".join(get_args(ShippedMode)), help="Build without the flag too. By default auto."
    ),
    click.option("--confirm/--no-confirm", default=None, help="Build both sides again if a kernel regressed."),
    click.option(
        "--run", metavar="CMD", help="A short case, run in each checkout after its build, to time the kernels."
    ),
    click.option("--profile", metavar="CSV", help="Kernel statistics from rocprofv3, to rank by GPU time."),
    click.option("--launcher", metavar="CMD", help="Wraps each build, such as `srun -A project`."),
    click.option("--parallel/--no-parallel", default=None, help="Build both sides at once."),
    click.option("--incremental", is_flag=True, help="Keep head's checkout, and rebuild only what changed."),
    click.option("--work-dir", metavar="DIR", help="Where the checkouts go. By default the temporary folder."),
    click.option("--timeout", metavar="TIME", help="The limit for each build, such as 90m. By default 6h."),
    click.option(
        "--config", metavar="FILE", help=f"Settings for both sides, instead of each commit's {SETTINGS_FILE}."
    ),
    click.option("--cache-dir", metavar="DIR", help="By default $XDG_CACHE_HOME/kernelbot."),
    click.option("--no-cache", is_flag=True, help="Neither read nor write the cache."),
    click.option("--logs", metavar="DIR", help="Keep base.log and head.log here. By default under $XDG_STATE_HOME."),
)


def build_options(command: Command) -> Command:
    """Adds the flags, as keyword parameters that `begin` takes."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def begin(output: Path | None, *, incremental: bool, **options: Any) -> Request:
    """The request for the current folder. An earlier run's output is removed, unless it is one of the inputs."""
    request = replace(request_from(Path.cwd(), **options), incremental=incremental)
    for name in request.credentials:
        del os.environ[name]
    if incremental and not request.cache:
        raise click.UsageError("--incremental keeps its checkout in the cache. Leave out --no-cache.")
    refuse_to_overwrite(output, [request.config, Path(options["profile"]) if options["profile"] else None])
    discard(output)
    return request
