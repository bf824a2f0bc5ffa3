"""Puts every kernel of two snapshots in exactly one pair."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache

from kernelbot.compare.matching.binaries import pair_by_content, pair_by_path, pair_targets
from kernelbot.compare.matching.describer import Describer
from kernelbot.compare.matching.evidence import Evidence, group, unmatched
from kernelbot.compare.matching.merges import Graphs
from kernelbot.compare.matching.moves import match_renamed, moved
from kernelbot.compare.matching.replacements import replacements
from kernelbot.compare.matching.siblings import Family, families, match_siblings
from kernelbot.compare.matching.variants import name_origins
from kernelbot.model import symbols
from kernelbot.model.edits import Edits
from kernelbot.model.metrics import counters
from kernelbot.model.result import Pair
from kernelbot.model.snapshot import Kernel, Snapshot

StableName = Callable[[str], str]

_Image = tuple[list[Kernel], list[Kernel]]
"""Its kernels in the base and in head."""


def match(base: Snapshot, head: Snapshot, edits: Edits | None = None) -> list[Pair]:
    """Matched pairs come out `unchanged` or `changed`. It takes a policy to say more."""
    stable_name = cache(symbols.stable_name)
    evidence = Evidence(base, head, edits)
    describer = Describer(base, head, evidence)
    binaries = _pair_binaries(base, head, stable_name)
    images = _pair_images(base, head, binaries)
    graphs = base.graph, head.graph
    pairs = [pair for image in images for pair in _match_image(image, graphs, stable_name, evidence, describer)]
    pairs = _joined(pairs, moved(pairs, binaries, stable_name, evidence), describer)
    return _joined(pairs, _replaced(pairs, images), describer)


def _pair_binaries(base: Snapshot, head: Snapshot, stable_name: StableName) -> dict[str, str]:
    old, new = (
        {binary.path for binary in side.binaries} | {kernel.binary for kernel in side.kernels} for side in (base, head)
    )
    pairs = pair_by_path(old, new)
    old, new = old - pairs.keys(), new - set(pairs.values())
    if old and new:
        pairs |= pair_by_content(_marks(base, old, stable_name), _marks(head, new, stable_name))
    return pairs


def _marks(snapshot: Snapshot, paths: set[str], stable_name: StableName) -> dict[str, set[str]]:
    """Names say that two binaries are one program, and machine code says which of its variants."""
    marks: dict[str, set[str]] = defaultdict(set)
    for kernel in snapshot.kernels:
        if kernel.binary in paths:
            name = stable_name(kernel.symbol)
            marks[kernel.binary] |= {name, f"{kernel.target} {name}", kernel.fingerprint or name}
    return marks


def _pair_images(base: Snapshot, head: Snapshot, binaries: Mapping[str, str]) -> list[_Image]:
    by_binary: dict[str | tuple[str], dict[str, _Image]] = defaultdict(lambda: defaultdict(lambda: ([], [])))
    for kernel in head.kernels:
        by_binary[kernel.binary][kernel.target][1].append(kernel)
    for kernel in base.kernels:
        # A binary with no partner must not meet one of head's that took over its path.
        by_binary[binaries.get(kernel.binary) or (kernel.binary,)][kernel.target][0].append(kernel)
    for images in by_binary.values():
        targets = ({target for target, image in images.items() if image[side]} for side in (0, 1))
        for old, new in pair_targets(*targets).items():
            images[new][0].extend(images.pop(old)[0])
    return [image for images in by_binary.values() for image in images.values()]


def _replaced(pairs: list[Pair], images: list[_Image]) -> list[tuple[Kernel, Kernel]]:
    loose = {id(pair.kernel) for pair in pairs if not (pair.base and pair.head) and not pair.origin}
    gapped = [image for image in images if loose and all(not loose.isdisjoint(map(id, side)) for side in image)]
    if not gapped:
        return []
    taken = (pair for pair in pairs if id(pair.kernel) not in loose)
    partners = {id(kernel): pair.kernel for pair in taken for kernel in (pair.base, pair.head) if kernel}
    return [replacement for old, new in gapped for replacement in replacements(old, new, partners)]


def _joined(pairs: list[Pair], found: list[tuple[Kernel, Kernel]], describer: Describer) -> list[Pair]:
    """With one pair in place of each removed and added kernel that were `found` to be the same."""
    if not found:
        return pairs
    bases, left = {id(head): base for base, head in found}, {id(base) for base, _ in found}
    return [
        describer.matched(bases[id(pair.head)], pair.kernel) if id(pair.head) in bases else pair
        for pair in pairs
        if id(pair.base) not in left
    ]


def _match_image(
    image: _Image, graphs: Graphs, stable_name: StableName, evidence: Evidence, describer: Describer
) -> Iterator[Pair]:
    base, head = image
    if not base or not head:
        yield from map(describer.removed, base)
        yield from map(describer.added, head)
        return
    old_families: list[Family] = []
    new_families: list[Family] = []
    for old, new in group(base, head, lambda kernel: stable_name(kernel.symbol)):
        if len(old) == len(new) and (len(old) == 1 or _in_step(old, new)):
            yield from map(describer.matched, old, new)
            continue
        before = families([evidence.base_candidate(kernel) for kernel in old])
        after = families([evidence.head_candidate(kernel) for kernel in new])
        if before and after:
            match_siblings(before, after, evidence)
        old_families += before
        new_families += after

    match_renamed(list(filter(unmatched, old_families)), list(filter(unmatched, new_families)), image, graphs, evidence)
    arrivals = [candidate for family in new_families for candidate in family]
    name_origins([candidate for family in old_families for candidate in family], arrivals)
    for new_one in arrivals:
        if new_one.partner:
            yield describer.matched(new_one.partner.kernel, new_one.kernel)
        else:
            yield describer.added(new_one.kernel, new_one.origin.kernel if new_one.origin else None)
    for family in old_families:
        yield from (describer.removed(candidate.kernel) for candidate in unmatched(family))


def _in_step(base: list[Kernel], head: list[Kernel]) -> bool:
    """Duplicates and lambdas that neither changed nor moved, as nearly all of a large library's do."""
    codes = {kernel.fingerprint for kernel in head}
    return head[0].line is None and all(
        counters(old) == counters(new) and (old.fingerprint == new.fingerprint or old.fingerprint not in codes)
        for old, new in zip(base, head, strict=True)
    )
