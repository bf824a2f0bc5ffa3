"""`kernelbot worker`."""

from pathlib import Path

import click

from kernelbot.cli.serve import service_extra, service_options


@click.command()
@service_options
def worker(config: Path | None, builds: int) -> None:
    """Build and publish for a `kernelbot serve`.

    It needs the same database, operator's file, KERNELBOT_APP_ID and KERNELBOT_PRIVATE_KEY_FILE.
    """
    with service_extra():
        from kernelbot.service import launch

    launch.run_worker(config, builds, beside_webhooks=True)
