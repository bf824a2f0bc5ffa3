"""The binary as shipped. A project that does not pass the flag can fall off the cliff that kernelbot's builds avoid."""

from collections.abc import Callable

from msgspec.structs import replace

from kernelbot.builds import stabilize
from kernelbot.builds.recipe import Measurement
from kernelbot.compare.diagnoses.shipped import is_worse
from kernelbot.compare.matching.match import match
from kernelbot.model.metrics import counters
from kernelbot.model.result import Pair, Paste, Result, Shipped
from kernelbot.model.snapshot import needs_the_flag
from kernelbot.pipeline.measuring import trust
from kernelbot.pipeline.measuring.bench import Bench, measure_both
from kernelbot.pipeline.plan import Plan

Pairing = Callable[[Measurement, Measurement], list[Pair]]


def with_shipped(result: Result, stabilized: Measurement, pair: Pairing, plan: Plan, bench: Bench) -> Result:
    """Adds what the builds without the flag show, where they are called for. The result needs judging again."""
    if result.stabilize.head != "applied" or result.base.failure:
        return result
    shipped = _measured(stabilized, pair, plan, bench) if _is_called_for(result, plan) else None
    return replace(result, shipped=shipped, paste=None if result.head.project_flag else _paste(result, plan))


def _is_called_for(result: Result, plan: Plan) -> bool:
    if (mode := plan.gate.settings.as_shipped) != "auto":
        return mode == "always"
    if result.head.project_flag or not result.stabilize.needed:
        return False
    gained = (pair.head for pair in result.pairs if not pair.base or pair.base.binary != pair.kernel.binary)
    return bool(result.base.project_flag) or any(kernel and needs_the_flag(kernel) for kernel in gained)


def _measured(stabilized: Measurement, pair: Pairing, plan: Plan, bench: Bench) -> Shipped:
    bench.note("Head is also built as the project ships it.")
    policy = plan.gate.settings.policy

    def cost(head: Measurement) -> tuple[Pair, ...]:
        return _of_moved_images(match(stabilized.snapshot, head.snapshot, {}))

    base_recipe, head_recipe = (recipe._replace(treatment="off") for recipe in (plan.base, plan.head))
    base, head = measure_both(base_recipe, head_recipe, bench, lambda head: is_worse(cost(head), policy))
    if head.failure:
        return Shipped(head_failure=head.failure)
    heads_cost = cost(head)
    if base is None or not is_worse(heads_cost, policy):
        return Shipped(heads_cost)
    base = trust.completed(base_recipe, base, head, bench)
    if base.failure:
        return Shipped(heads_cost, base_failure=base.failure)
    return Shipped(heads_cost, _of_moved_images(pair(base, head)))


def _of_moved_images(pairs: list[Pair]) -> tuple[Pair, ...]:
    def has_moved(pair: Pair) -> bool:
        return not (pair.base and pair.head) or counters(pair.base) != counters(pair.head)

    images = {pair.kernel.image for pair in pairs if has_moved(pair)}
    return tuple(pair for pair in pairs if pair.kernel.image in images)


def _paste(result: Result, plan: Plan) -> Paste | None:
    binary = next((pair.head.binary for pair in result.pairs if pair.head and needs_the_flag(pair.head)), None)
    if binary is None:
        return None
    settings, store = plan.head.settings, plan.workspace.store
    return stabilize.to_paste(settings.stabilize_option, binary, settings.build or "", store, plan.head.commit)
