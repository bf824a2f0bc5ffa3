"""A comparison, laid out the way that diagnoses ask about it."""

from collections import defaultdict
from collections.abc import Container, Iterable
from functools import cached_property
from operator import attrgetter

from msgspec import Struct, field
from msgspec.structs import replace

from kernelbot.compare.matching.binaries import head_paths
from kernelbot.compare.policy import terms
from kernelbot.model.families import Families
from kernelbot.model.findings import KINDS
from kernelbot.model.harm import by_harm
from kernelbot.model.result import Comparison, Finding, Pair, as_judged, as_launched, count_kernels
from kernelbot.model.snapshot import Binary, Image, Kernel
from kernelbot.settings.schema import Policy

_measured = attrgetter(*(name for name in Kernel.__struct_fields__ if name not in ("symbol", "binary", "file", "line")))

_LENIENT = (None, "cold", "timed", "slight")


class ImagePairs(Struct):
    """Positions in the list of pairs."""

    matched: list[int] = field(default_factory=list)
    added: list[int] = field(default_factory=list)
    removed: list[int] = field(default_factory=list)
    arrived: list[int] = field(default_factory=list)  # Those of `matched` that the base has in another binary.
    left: list[int] = field(default_factory=list)  # Those that head has in another binary.

    @property
    def base_count(self) -> int:
        return len(self.matched) - len(self.arrived) + len(self.removed) + len(self.left)

    @property
    def head_count(self) -> int:
        return len(self.matched) + len(self.added)


def without_praise(pairs: list[Pair], named: Container[int]) -> list[Pair]:
    """A kernel that lost its parallel loop or its body needs fewer registers, and is no better for it."""
    return [
        replace(pair, status="changed") if pair.status == "improved" and at in named else pair
        for at, pair in enumerate(pairs)
    ]


class Survey:
    def __init__(self, comparison: Comparison, policy: Policy, pairs: list[Pair]) -> None:
        self.comparison, self.policy = comparison, policy
        self.pairs = pairs  # Assessed under the policy.
        self.findings: list[Finding] = []  # Those made so far.

    @cached_property
    def judged(self) -> list[Pair]:
        """The pairs, each with the kernel that it is held against for its base, and the occupancy that was judged.

        They lack `explained_by`.
        """
        return [as_launched(pair) if pair.waves else pair for pair in as_judged(self.pairs)]

    @cached_property
    def differing(self) -> list[tuple[int, Kernel, Kernel]]:
        """Of `judged`, the position, base and head where the two differ in more than name and place."""
        return [
            (at, pair.base, pair.head)
            for at, pair in enumerate(self.judged)
            if pair.base and pair.head
            if pair.code or pair.collapse or pair.waves or _measured(pair.base) != _measured(pair.head)
        ]

    @cached_property
    def recoded(self) -> list[int]:
        """The matched pairs whose machine code was read, that became stubs, or whose hidden arguments differ."""
        traits = attrgetter("is_stub", "hidden_arguments")
        return [
            at
            for at, base, head in self.differing
            if self.pairs[at].base and (self.pairs[at].code or traits(base) != traits(head))
        ]

    @cached_property
    def breaking(self) -> list[int]:
        """The pairs whose breaches have no excuse but that they are cold, no slower or slight, the worst first."""
        found = (at for at, pair in enumerate(self.pairs) if pair.breaches and pair.waiver in _LENIENT)
        return sorted(found, key=lambda at: by_harm(self.judged[at]))

    @cached_property
    def families(self) -> Families:
        """Only the kinds that are no causes may ask, since an instance that a cause names is not called lighter."""
        unread = self.comparison.reading.unread if self.comparison.reading else ()
        named = {at for finding in self.findings for at in finding.pairs} | {at for one in unread for at in one.pairs}
        return Families(without_praise(self.judged, named))

    def count(self, positions: Iterable[int]) -> int:
        """Of the kernels in these pairs."""
        return count_kernels(self.pairs[at] for at in positions)

    def ignores(self, at: int) -> bool:
        """Whether a rule ignores the kernel. An unchanged pair has no waiver that would say so."""
        return terms(self.policy, self.pairs[at].kernel).ignore

    @cached_property
    def causes(self) -> dict[int, Finding]:
        """The first warning about a cause that names each pair. Only the kinds that are no causes may ask."""
        found = [each for each in self.findings if KINDS[each.code].cause and each.severity != "advice"]
        return {at: finding for finding in reversed(found) for at in finding.pairs}

    @cached_property
    def head_paths(self) -> dict[str, str]:
        """Head's path for each binary of the base that head still has."""
        base, head = self.comparison.base, self.comparison.head
        return head_paths([one.path for one in base.binaries], [one.path for one in head.binaries], self.pairs)

    @cached_property
    def binaries(self) -> list[tuple[Binary | None, Binary]]:
        """Head's binaries, each after its partner in the base."""
        partners = {self.head_paths.get(binary.path): binary for binary in self.comparison.base.binaries}
        return [(partners.get(binary.path), binary) for binary in self.comparison.head.binaries]

    @cached_property
    def images(self) -> dict[Image, ImagePairs]:
        """Under head's name for the binary, where head has it."""
        images: dict[tuple[str, str], ImagePairs] = defaultdict(ImagePairs)
        paths = self.head_paths
        for at, pair in enumerate(self.pairs):
            base, head = pair.base, pair.head
            home = base and paths.get(base.binary, base.binary)
            if head:
                image = images[head.binary, head.target]
                (image.matched if base else image.added).append(at)
                if home and home != head.binary:
                    image.arrived.append(at)
                    images[home, head.target].left.append(at)
            else:
                images[home or "", pair.kernel.target].removed.append(at)
        return {Image(*name): image for name, image in images.items()}

    @cached_property
    def targets(self) -> dict[str, dict[str, ImagePairs]]:
        """The images of each binary."""
        targets: dict[str, dict[str, ImagePairs]] = defaultdict(dict)
        for name, image in self.images.items():
            targets[name.binary][name.target] = image
        return dict(targets)

    @cached_property
    def retargeted(self) -> dict[Image, ImagePairs]:
        """The images that came or went while their binary kept kernels."""
        return {
            Image(binary, target): image
            for binary, images in self.targets.items()
            if any(image.base_count for image in images.values()) and any(image.head_count for image in images.values())
            for target, image in images.items()
            if not image.base_count or not image.head_count
        }

    @cached_property
    def former_targets(self) -> dict[Image, str]:
        """The base's target for each image whose processor stayed, and whose features changed."""
        return {head.image: base.target for _, base, head in self.differing if base.target != head.target}

    @cached_property
    def base_count(self) -> int:
        return sum(image.base_count for image in self.images.values())

    @cached_property
    def head_count(self) -> int:
        return sum(image.head_count for image in self.images.values())
