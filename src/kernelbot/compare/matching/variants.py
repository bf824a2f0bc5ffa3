"""Kernels whose template changed its parameters, or that a template or macro split into several."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations, islice

from kernelbot.compare.matching.evidence import Candidate, Evidence, group, join, join_nearest, unmatched
from kernelbot.compare.matching.siblings import Family, families, match_siblings
from kernelbot.model import names, symbols
from kernelbot.model.bodies import split_arguments
from kernelbot.model.snapshot import Kernel

_SUFFIX = re.compile(r"_|(?<!\d)\d")
_LAMBDA = re.compile(r"'lambda|\$_\d")
_MOST_TRIALS = 64  # Of ways to drop template arguments.

Sides = tuple[Sequence[Kernel], Sequence[Kernel]]
"""All of one image's kernels, in the base and in head."""

_Arguments = dict[Candidate, tuple[str, ...]]

_IDENTIFIER = re.compile(r"\b[A-Za-z_]\w*")
# Between digits an underscore says something: `tile_1_16` is not `tile_11_6`.
_STYLE = re.compile(r"_t$|(?<!\d)_|_(?!\d)")

Respellings = Mapping[str, str]
"""Head's spelling, by the base's."""


def join_instances(base: Sequence[Candidate], head: Sequence[Candidate], image: Sides, evidence: Evidence) -> None:
    """Instances of one template pair where the arguments that both have agree, or where only numbers differ.

    A type that was only spelt anew counts as the same, in overloads too.
    """
    base, head = unmatched(base), unmatched(head)
    if not base or not head:
        return
    for old, new in group(base, head, _template):
        if old and new:
            spellings = _respellings(old, new, image)
            arguments = {one: tuple(respelt(each, spellings) for each in _arguments(one)) for one in old}
            arguments |= {one: _arguments(one) for one in new}
            if spellings:
                _join_respelt(old, new, arguments, spellings, evidence)
            if unmatched(old) and unmatched(new):
                _join_across_lengths(unmatched(old), unmatched(new), arguments, evidence)
            _join_retuned(unmatched(old), [one for one in unmatched(new) if not one.origin], arguments)


def join_generated(gone: Sequence[Family], come: Sequence[Family], evidence: Evidence) -> None:
    """`step` became `step_x` and `step_y`, each with all of its regions, as when a macro or a list writes both."""
    namesakes = group(gone, (), lambda family: (_function(family[0]), family[0].symbol.form))
    procedures = {(_function(its[0][0]), its[0][0].symbol.form): its[0] for its, _ in namesakes if len(its) == 1}
    heirs = defaultdict(list)
    for family in come:
        name = _function(family[0])
        stems = [(name[: cut.start()], family[0].symbol.form) for cut in _SUFFIX.finditer(name)]
        stem = next((stem for stem in reversed(stems) if stem in procedures), None)
        if stem and len(family) == len(procedures[stem]):
            heirs[stem].append(family)
    for stem, copies in heirs.items():
        if len(copies) > 1:
            for old, *new in zip(procedures[stem], *copies, strict=True):
                _split(old, new, evidence)


def name_origins(base: Sequence[Candidate], head: Sequence[Candidate]) -> None:
    """An added kernel was split off from the one that another kernel of its line paired with.

    A list that only grew adds work and splits nothing, and neither does a new instance of an old template.
    """
    sharing = Counter(map(_line, base))
    for _, copies in group((), head, _line):
        added = [copy for copy in unmatched(copies) if not copy.origin]
        forebears = [copy.partner for copy in copies if copy.partner] if added else []
        for copy in added:
            if len(forebears) == 1 and sharing[_line(forebears[0])] == 1:
                copy.origin = forebears[0] if _is_split(forebears[0], copy) else None
            elif copy.values:
                copy.origin = next((old for old in forebears if old.values and old.values < copy.values), None)


def has_other_arguments(base: Kernel, head: Kernel) -> bool:
    """A lambda's name is left out of it, since that changes with its neighbours and its function."""
    if base.symbol == head.symbol or "_Z" not in head.symbol:
        return False
    old, new = (split_name(kernel.symbol)[1] for kernel in (base, head))
    return old != new and not _LAMBDA.search(new)


def respellings(base: Iterable[str], head: Iterable[str]) -> dict[str, str]:
    """From the arguments and parameters of one function on each side.

    Two names are one type's if they differ only in underscores, case or a closing `_t`, and neither side has both.
    """
    before, after = ({word for text in side for word in _IDENTIFIER.findall(text)} for side in (base, head))
    alike = group(before, after, lambda word: _STYLE.sub("", word).lower() or None)
    return {old[0]: new[0] for old, new in alike if len(old) == len(new) == 1 and old != new}


def respelt(text: str, spellings: Respellings) -> str:
    return _IDENTIFIER.sub(lambda word: spellings.get(word[0], word[0]), text) if spellings else text


def _respellings(base: Family, head: Family, image: Sides) -> Respellings:
    """The instances that are paired already have a say: a function that takes both types shows them to be two."""
    if not respellings(*(("".join(split_name(one.kernel.symbol)[1:]) for one in side) for side in (base, head))):
        return {}
    function = _function(base[0])
    clue = function.rpartition("::")[2].partition("operator")[0]  # It spares demangling the whole image.
    parts = ([split_name(kernel.symbol) for kernel in side if clue in kernel.symbol] for side in image)
    return respellings(*(("".join(rest) for name, *rest in side if name == function) for side in parts))


def _join_respelt(
    base: Family, head: Family, arguments: _Arguments, spellings: Respellings, evidence: Evidence
) -> None:
    """First where the parameters agree too, and then where an instance has no overloads."""

    def signature(one: Candidate) -> Hashable:
        return arguments[one], respelt(split_name(one.kernel.symbol)[2], spellings)

    for key in (signature, lambda one: arguments[one] or None):
        for old, new in group(unmatched(base), unmatched(head), key):
            if all(len({symbols.stable_name(one.kernel.symbol) for one in side}) == 1 for side in (old, new)):
                match_siblings(families(old), families(new), evidence)


def _split(base: Candidate, head: Family, evidence: Evidence) -> None:
    if not base.partner and unmatched(head):
        join_nearest(base, unmatched(head), evidence)
    if base.partner in head:
        for variant in unmatched(head):
            variant.origin = base


def _line(candidate: Candidate) -> Hashable | None:
    symbol = candidate.symbol
    if symbol.line is not None:
        return candidate.kernel.file, symbol.device, symbol.inode or symbol.procedure, symbol.line, symbol.variant
    return (candidate.kernel.file, candidate.kernel.line) if candidate.kernel.file else None


def _is_split(base: Candidate, head: Candidate) -> bool:
    is_instance = _template(base) == _template(head) and len(_arguments(base)) == len(_arguments(head))
    return not is_instance or base.symbol.procedure == head.symbol.procedure


def _template(candidate: Candidate) -> Hashable:
    return _function(candidate), candidate.symbol.is_region, candidate.symbol.form


def _function(candidate: Candidate) -> str:
    """Without its template's arguments and its parameters."""
    return split_name(candidate.kernel.symbol)[0]


@lru_cache(maxsize=4096)
def split_name(symbol: str) -> tuple[str, str, str]:
    return names.split(names.procedure(symbol))


def _arguments(candidate: Candidate) -> tuple[str, ...]:
    return split_arguments(split_name(candidate.kernel.symbol)[1])


def _join_across_lengths(base: Family, head: Family, arguments: _Arguments, evidence: Evidence) -> None:
    before, after = _of_usual_length(base, arguments), _of_usual_length(head, arguments)
    lengths = len(arguments[before[0]]), len(arguments[after[0]])
    if lengths[0] == lengths[1]:
        return
    for old, new in max(_groupings(before, after, arguments, *sorted(lengths)), key=len):
        if len(old) == len(new):
            for pair in zip(old, new, strict=True):
                join(*pair)
        elif len(old) == 1:
            _split(old[0], new, evidence)
        elif len(new) == 1:  # The merged kernel does the work of each, so it is held to the heaviest at least.
            join(max(old, key=lambda one: (one.kernel.scratch or 0, one.kernel.vgpr or 0)), new[0])


def _of_usual_length(instances: Family, arguments: _Arguments) -> Family:
    """Overloads and packs give one template's name lists of several lengths."""
    [(usual, _)] = Counter(len(arguments[one]) for one in instances).most_common(1)
    return [one for one in instances if len(arguments[one]) == usual]


def _groupings(
    base: Family, head: Family, arguments: _Arguments, fewer: int, more: int
) -> Iterator[list[tuple[Family, Family]]]:
    """For each choice of the arguments that stayed, the instances of both sides that agree in them."""
    for kept in islice(combinations(range(more), fewer), _MOST_TRIALS):
        common = {
            one: tuple(arguments[one][at] for at in kept) if len(arguments[one]) == more else arguments[one]
            for one in (*base, *head)
        }
        yield [(old, new) for old, new in group(base, head, common.get) if old and new]


def _join_retuned(base: Family, head: Family, arguments: _Arguments) -> None:
    """A new tile size is the same kernel, and a new type is not."""

    def types(candidate: Candidate) -> Hashable | None:
        return tuple("" if word.lstrip("-").isdigit() else word for word in arguments[candidate]) or None

    for old, new in group(base, head, types):
        if len(old) == len(new) == 1 and arguments[old[0]] != arguments[new[0]]:
            join(old[0], new[0])
