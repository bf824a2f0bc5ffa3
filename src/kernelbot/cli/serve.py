"""`kernelbot serve`, and what the service's commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from kernelbot.cli.output import Command
from kernelbot.model.errors import KernelbotError


def service_options(command: Command) -> Command:
    config = click.option(
        "--config",
        type=click.Path(readable=False, path_type=Path),
        metavar="FILE",
        envvar="KERNELBOT_CONFIG",
        help="The operator's file. By default KERNELBOT_CONFIG, or none.",
    )
    builds = click.option(
        "--builds",
        type=click.IntRange(0, 64),
        metavar="N",
        default=1,
        help="How many runs this machine builds at once. By default 1.",
    )
    return config(builds(command))


@contextmanager
def service_extra() -> Iterator[None]:
    """Goes around the import of the service, whose libraries may not be installed."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = "Install kernelbot with its extra: pip install 'kernelbot[service]'."
        raise KernelbotError(f"The service needs `{error.name}`, which is not installed. {advice}") from error


@click.command()
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Where to listen. By default on loopback.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", default=8080, help="By default 8080.")
@click.option("--no-worker", is_flag=True, help="Leave all work to `kernelbot worker`.")
@service_options
def serve(host: str, port: int, no_worker: bool, config: Path | None, builds: int) -> None:
    """Run the GitHub App: webhooks, pages and a worker.

    It needs KERNELBOT_APP_ID, KERNELBOT_PRIVATE_KEY_FILE and KERNELBOT_WEBHOOK_SECRET. It also reads
    KERNELBOT_DATABASE_URL, KERNELBOT_API_URL and KERNELBOT_PUBLIC_URL.
    """
    with service_extra():
        from kernelbot.service import launch

    launch.serve(config, host, port, builds, with_worker=not no_worker)
