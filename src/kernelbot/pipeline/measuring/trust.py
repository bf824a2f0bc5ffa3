"""When a base from the cache is not to be believed. Its key cannot hold all that went into its build."""

from kernelbot.builds.recipe import Measurement, Recipe
from kernelbot.compare.matching.binaries import pair_by_path
from kernelbot.git import changes
from kernelbot.model.metrics import counters
from kernelbot.model.paths import DOCUMENT
from kernelbot.model.result import Result
from kernelbot.pipeline.measuring.bench import Bench, measure
from kernelbot.pipeline.plan import Plan


def completed(recipe: Recipe, base: Measurement, head: Measurement, bench: Bench) -> Measurement:
    """The base, built again where it looks like the work of a bad day or of another compiler."""
    if not (base.cached and head.usable):
        return base
    if _is_from_another_compiler(base, head, bench):
        bench.note("The cached base may be from another compiler than head.")
        return measure(recipe._replace(take="completing"), bench)
    if _lacks_kernels(base, head) and not base.complete:
        bench.note("The cached base lacks kernels in a binary where head has some.")
        return _rebuilt(recipe._replace(take="completing"), base, bench)
    if not bench.scope:  # A search says so once.
        bench.note("The base is in the cache.")
    return base


def refreshed(recipe: Recipe, base: Measurement, result: Result, plan: Plan, bench: Bench) -> Measurement:
    """The base, built again where something outside the repository may have changed since it was cached."""
    if not base.cached or result.head.failure or result.flag_changes or bench.change_name in base.refreshed_for:
        return base
    if not (_moved_unreached(result, plan) or _came_or_went_unreached(result, plan)):
        return base
    bench.note("Kernels that the change does not reach moved against the cached base.")
    return _rebuilt(recipe._replace(take="refreshing"), base, bench)


def _rebuilt(recipe: Recipe, cached: Measurement, bench: Bench) -> Measurement:
    """A doubtful base still gates, where a failed one would let any change merge."""
    again = measure(recipe, bench)
    if not again.usable:
        bench.note("The base failed to build again, so the cached one stands.")
    return again if again.usable else cached


def _is_from_another_compiler(base: Measurement, head: Measurement, bench: Bench) -> bool:
    identities = [toolchain.identity for toolchain in bench.toolchains.values()]
    if not head.snapshot.kernels or (all(identities) and identities[0] != identities[1]):
        return False  # Head has nothing to compare, or changes the compiler on purpose.
    if not base.snapshot.kernels:
        return False
    return base.has_another_compiler_than(head) or not ((base.compilers and head.compilers) or all(identities))


def _lacks_kernels(base: Measurement, head: Measurement) -> bool:
    partners = pair_by_path(*([binary.path for binary in side.snapshot.binaries] for side in (base, head)))
    return not head.binaries_with_kernels <= {partners.get(binary) for binary in base.binaries_with_kernels}


def _moved_unreached(result: Result, plan: Plan) -> bool:
    named = {at for finding in result.findings if finding.severity != "advice" for at in finding.pairs}
    edited = {
        pair.edited
        for at, pair in enumerate(result.pairs)
        if pair.base and pair.head and (at in named or counters(pair.base) != counters(pair.head))
    }
    return False in edited or (None in edited and not _has_opaque_edit(plan))


def _came_or_went_unreached(result: Result, plan: Plan) -> bool:
    """Any other file could feed a generator of kernels."""
    only_words = all(DOCUMENT.search(path) for change in plan.changes for path in change.paths)
    return only_words and not all(pair.base and pair.head for pair in result.pairs)


def _has_opaque_edit(plan: Plan) -> bool:
    """A prebuilt library can reach any kernel whose source is not known."""
    return any(changes.is_opaque(plan.workspace.store, change) for change in plan.changes)
