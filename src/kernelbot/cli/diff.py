"""`kernelbot diff`."""

import sys
from pathlib import Path

import click

from kernelbot.binary.scan import scan
from kernelbot.cli.output import chosen_format, discard, output_options, progress, refuse_to_overwrite, write_result
from kernelbot.compare import profile as profiles
from kernelbot.compare.judge import judge
from kernelbot.compare.matching.match import match
from kernelbot.model import settings_file
from kernelbot.model.errors import BadInput, BadSettings
from kernelbot.model.result import EXIT_CODES, Comparison, Failure, FlagState, Side, Stabilize
from kernelbot.model.settings import SETTINGS_FILE, Settings
from kernelbot.model.snapshot import Snapshot

_PATH = click.Path(readable=False, path_type=Path)


@click.command()
@click.argument("base", type=click.Path(readable=False))
@click.argument("head", type=click.Path(readable=False))
@click.option("--config", type=_PATH, metavar="FILE", help=f"The policy. By default {SETTINGS_FILE}, if there is one.")
@click.option("--profile", type=_PATH, metavar="CSV", help="Kernel statistics from rocprofv3, to rank by GPU time.")
@output_options
def diff(
    base: str, head: str, config: Path | None, profile: Path | None, format: str | None, output: Path | None
) -> None:
    """Compare the kernels of two builds.

    BASE and HEAD are each a binary, a folder or a saved scan. Exits 0 for pass or warn, 1 for fail, 2 for an error.
    """
    config = config or (Path(SETTINGS_FILE) if Path(SETTINGS_FILE).exists() else None)
    refuse_to_overwrite(output, [Path(base), Path(head), config, profile])
    try:
        settings = settings_file.load(config) if config else Settings()
    except BadSettings:
        discard(output)
        raise
    if config and settings.profile and not profile:
        profile = config.parent / settings.profile
        refuse_to_overwrite(output, [profile])
    discard(output)

    comparison = _comparison(base, head, profile, settings.stabilize_option)
    result = judge(comparison, settings.policy)
    problems = [side.failure.summary for side in (comparison.base, comparison.head) if side.failure]
    if output or not problems or chosen_format(format, output) == "json":
        write_result(result, format, output)
    if problems:
        raise BadInput("\nkernelbot: ".join(dict.fromkeys(problems)))
    sys.exit(EXIT_CODES[result.verdict])


def _comparison(base: str, head: str, profile: Path | None, option: str) -> Comparison:
    shares = profiles.parse(_contents(profile), str(profile)) if profile else None
    (base_side, before), (head_side, after) = _read(base, "Reading the base"), _read(head, "Reading head")
    pairs = match(before, after) if before and after else []
    flags = _flag_state(before, option), _flag_state(after, option)
    return Comparison(
        base=base_side,
        head=head_side,
        stabilize=Stabilize(option if "applied" in flags else None, *flags),
        pairs=profiles.with_shares(pairs, shares) if shares else pairs,
    )


def _read(path: str, activity: str) -> tuple[Side, Snapshot | None]:
    label = click.format_filename(path)
    try:
        with progress(activity) as show:
            snapshot = scan([Path(path)], progress=show)
    except BadInput as error:
        return Side(label, failure=Failure("unreadable", click.format_filename(str(error)))), None
    return Side(label, binaries=snapshot.binaries), snapshot


def _flag_state(snapshot: Snapshot | None, option: str) -> FlagState:
    """A project that passes the option by itself leaves no mark, so a missing mark proves nothing."""
    if snapshot is None or not any(binary.marks for binary in snapshot.binaries):
        return "unknown"
    from kernelbot.build.stabilize import proved_state  # Seldom needed, and slow to import.

    return "applied" if proved_state(snapshot, option) == "applied" else "unknown"


def _contents(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}. Check the path.") from error
