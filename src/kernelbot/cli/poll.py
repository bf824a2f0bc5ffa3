"""`kernelbot poll`."""

from pathlib import Path

import click

from kernelbot.cli.serve import service_extra, service_options


@click.command()
@click.option("--once", is_flag=True, help="Do what is due, builds included, and exit. For cron.")
@service_options
def poll(once: bool, config: Path | None, builds: int) -> None:
    """Run the GitHub App without webhooks.

    It asks GitHub for news, and opens no port. It needs KERNELBOT_APP_ID and KERNELBOT_PRIVATE_KEY_FILE. With --once
    it exits 2 if something could not be done, whatever the verdicts.
    """
    with service_extra():
        from kernelbot.service import launch

    if once:
        launch.poll_once(config, builds)
    else:
        launch.run_worker(config, builds, beside_webhooks=False)
