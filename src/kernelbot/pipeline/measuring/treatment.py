"""Measures both sides under one treatment, with the flag where their compilers take it, in as few builds as can be."""

from typing import NamedTuple

from msgspec.structs import replace

from kernelbot.builds.recipe import Measurement, Recipe, SideName, Treatment
from kernelbot.model.errors import BadSettings
from kernelbot.pipeline.measuring.bench import Bench, at_hand, keep, measure, measure_both


class FlagRequired(BadSettings):
    """A compiler lacks the option, and the settings do not allow a build without it."""


class Builds(NamedTuple):
    base: Measurement | None  # None where head failed first.
    head: Measurement
    treatment: Treatment


def measure_sides(base: Recipe, head: Recipe, bench: Bench) -> Builds:
    if head.settings.stabilize == "off":
        return _both(base, head, bench, "off")
    refusers = {_refuser(recipe, bench) for recipe in (head, base) if bench.toolchain(recipe).takes_option is False}
    if not refusers and _lacked_the_option_before(base, head, bench):
        refusers = {"base"}
    if not refusers:
        flagged = _both(base, head, bench, "flagged")
        if not (flagged.head.refused or (flagged.base and flagged.base.refused)):
            return flagged
        refusers = {_refuser(head if flagged.head.refused else base, bench)}
    withheld = _both(base, head, bench, "withheld")
    differ = withheld.base is not None and withheld.base.has_another_compiler_than(withheld.head)

    def settled(recipe: Recipe, built: Measurement) -> Measurement:
        """A side from which the option was withheld reads `unsupported`, unless it has another compiler."""
        lacks = recipe.side in refusers or not (differ or bench.toolchain(recipe).takes_option)
        return _unsupported(recipe, bench, built) if lacks else built

    return Builds(withheld.base and settled(base, withheld.base), settled(head, withheld.head), "withheld")


def measure_alone(base: Recipe, bench: Bench) -> tuple[Measurement, Treatment]:
    """The base under the treatment that its own compiler calls for."""
    if base.settings.stabilize == "off":
        return measure(base._replace(treatment="off"), bench), "off"
    if bench.toolchain(base).takes_option is not False and not _remembered_refusal(base, bench):
        flagged = measure(base._replace(treatment="flagged"), bench)
        if not flagged.refused:
            return flagged, "flagged"
    _refuser(base, bench)
    return _unsupported(base, bench, measure(base._replace(treatment="withheld"), bench)), "withheld"


def _both(base: Recipe, head: Recipe, bench: Bench, treatment: Treatment) -> Builds:
    return Builds(
        *measure_both(base._replace(treatment=treatment), head._replace(treatment=treatment), bench), treatment
    )


def _refuser(recipe: Recipe, bench: Bench) -> SideName:
    if recipe.settings.stabilize == "require":
        compiler = bench.toolchain(recipe).identity or f"The compiler of the {recipe.side}"
        raise FlagRequired(
            f"{compiler} does not take {recipe.settings.stabilize_option}, and `stabilize` is `require`. "
            "Use a compiler that does, or set `stabilize` to `auto`."
        )
    return recipe.side


def _unsupported(recipe: Recipe, bench: Bench, built: Measurement) -> Measurement:
    if built.flag == "unsupported":
        return built
    return keep(recipe._replace(treatment="withheld"), bench, replace(built, flag="unsupported"))


def _remembered_refusal(base: Recipe, bench: Bench) -> Measurement | None:
    """The base that an unknown compiler built without the option, because it refused it."""
    if base.settings.stabilize != "auto" or bench.toolchain(base).takes_option is not None:
        return None
    withheld = at_hand(base._replace(treatment="withheld"), bench)
    flagged = at_hand(base._replace(treatment="flagged"), bench)
    refused = withheld and withheld.flag == "unsupported" and (flagged is None or flagged.refused)
    return withheld if refused else None


def _lacked_the_option_before(base: Recipe, head: Recipe, bench: Bench) -> bool:
    """Saves an unknown compiler the build that it would refuse, if it proves to be the base's compiler still."""
    if bench.toolchain(head).takes_option or not (remembered := _remembered_refusal(base, bench)):
        return False
    return not measure(head._replace(treatment="withheld"), bench).has_another_compiler_than(remembered)
