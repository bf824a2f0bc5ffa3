"""Kernels that were merged into a template, or whose body moved out of a wrapper or into one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from os.path import commonprefix

from kernelbot.compare.matching.evidence import Candidate, group, join, likeness, unmatched
from kernelbot.compare.matching.siblings import Family
from kernelbot.compare.matching.variants import split_name
from kernelbot.model.bodies import split_arguments
from kernelbot.model.snapshot import Kernel
from kernelbot.model.source import Region, SourceGraph

_TOKEN = re.compile(r"-?\w+")
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Za-z][a-z]*\d*|\d+")
_AFFIXES = frozenset({"k", "kernel", "impl", "body", "device", "global", "wrapper"})
_MOST_OFFERS = 100_000  # Of one instance to another. Past that, their weights alone decide.

Graphs = tuple[SourceGraph | None, SourceGraph | None]
"""Of the base and of head."""

_Name = tuple[str, ...]
"""The words of a function's own name, without those that only say what part it plays, as `_kernel` does."""

_Function = list[Candidate]
"""With all of its instances that one side alone has."""


def join_merged(gone: Sequence[Family], come: Sequence[Family], head: Sequence[Kernel], graphs: Graphs) -> None:
    """`head` holds all of the image's kernels."""
    old, new = ([one for family in side for one in family if not one.symbol.is_region] for side in (gone, come))
    if not (unmatched(old) and unmatched(new)):
        return
    for before, after in _rewrapped(old, new, graphs):
        _join_instances(unmatched(before), unmatched(after))
    for before, after in _merged(_functions(old), _functions(new), head):
        _join_instances(unmatched(before), unmatched(after))


def _rewrapped(base: list[Candidate], head: list[Candidate], graphs: Graphs) -> Iterator[tuple[_Function, _Function]]:
    """A function that one side launches itself, and the other through a wrapper."""
    for wrappers, bare, (own, other) in ((base, head, graphs), (head, base, graphs[::-1])):
        launched = {_name(its[0]): its for its, _ in group(bare, (), _name)}
        # A helper that both sides call did not become a kernel, whatever the new kernel's name.
        helpers = _helpers(other) if other else set()
        around = defaultdict(list)
        for wrapper in wrappers:
            for name in (_given(wrapper) | (_called(wrapper, own) - helpers)) & launched.keys() - {(), _name(wrapper)}:
                around[name].append(wrapper)
        for name, its in around.items():
            yield (its, launched[name]) if wrappers is base else (launched[name], its)


def _given(kernel: Candidate) -> set[_Name]:
    """The functions among its template's arguments."""
    arguments = split_arguments(split_name(kernel.kernel.symbol)[1])
    return {_essence(found[1]) for argument in arguments if (found := re.match(r"&\(?(?:\w+ )*(\w+)", argument))}


def _called(kernel: Candidate, graph: SourceGraph | None) -> set[_Name]:
    used = [graph.definitions[at] for at in kernel.definition.uses] if graph and kernel.definition else []
    return {_essence(one.name) for one in used if one.kind == "function"}


def _helpers(graph: SourceGraph) -> set[_Name]:
    used = {at for definition in graph.definitions for at in definition.uses}
    return {_essence(graph.definitions[at].name) for at in used if graph.definitions[at].kind == "function"}


def _merged(
    gone: list[_Function], come: list[_Function], head: Sequence[Kernel]
) -> Iterator[tuple[_Function, _Function]]:
    """Two or more functions, and the template that took their place. A single one has ways of its own."""
    # Boilerplate recurs, so a statement says where a function went only if one arrival alone has it.
    holders = Counter(statement for new in come if new[0].region for statement in set(new[0].region.statements))
    homes = {
        statement: at
        for at, new in enumerate(come)
        for statement in (new[0].region.statements if new[0].region else ())
        if holders[statement] == 1
    }
    namesakes = defaultdict(list)
    for at, new in enumerate(come):
        namesakes[_name(new[0])[:1]].append(at)
    sources = defaultdict(list)
    for old in gone:
        heir = _heir_of_its_source(old[0].region, come, homes)
        if heir is None:
            heir = _heir_of_its_name(old[0], come, namesakes.get(_name(old[0])[:1], []), head)
        sources[heir].append(old)
    for heir, functions in sources.items():
        if heir is not None and len(functions) > 1 and split_name(come[heir][0].kernel.symbol)[1]:
            yield [one for function in functions for one in function], come[heir]


def _heir_of_its_source(region: Region | None, come: list[_Function], homes: dict[int, int]) -> int | None:
    """What set the merged functions apart is now the template's arguments, so it is the rest that must stay."""
    votes = Counter(homes[statement] for statement in set(region.statements) if statement in homes) if region else None
    for at, _ in votes.most_common(1) if votes else ():
        if region and (other := come[at][0].region) and likeness(region, other) >= 1 / 2:
            return at
    return None


def _heir_of_its_name(
    old: Candidate, come: list[_Function], namesakes: list[int], head: Sequence[Kernel]
) -> int | None:
    """As `fold_along` is of `fold_x`: it takes as many parameters, and no other kernel's name starts like theirs."""
    stems = {at: tuple(commonprefix([_name(old), _name(come[at][0])])) for at in namesakes}  # noqa: RUF071
    for at in sorted(stems, key=lambda at: -len(stems[at]))[:1]:
        new, stem = come[at][0], stems[at]
        if not stem or _parameter_count(old) != _parameter_count(new):
            return None
        if old.region and new.region and likeness(old.region, new.region) < 1 / 4:
            return None
        # The first test spares demangling the whole image.
        others = {split_name(kernel.symbol)[0] for kernel in head if stem[0] in kernel.symbol.lower()} - {
            split_name(new.kernel.symbol)[0]
        }
        if stem == _name(new) or not any(_essence(other)[: len(stem)] == stem for other in others):
            return at
    return None


def _join_instances(base: list[Candidate], head: list[Candidate]) -> None:
    """Names and arguments say which is which, as `add_f32` does of `binary<add, float>`. Weights settle the rest."""
    if not base or not head:
        return
    choices = {old: _likest(old, head) for old in base} if len(base) * len(head) <= _MOST_OFFERS else {}
    classes = [(olds, list(choices[olds[0]])) for olds, _ in group(choices, (), choices.get)]
    is_clear = bool(classes) and sum(len(news) for _, news in classes) == len(set().union(*choices.values()))
    for olds, news in classes if is_clear else [(base, head)]:
        # With nothing to tell them apart, take the pairing that does least harm: what fails then fails under any.
        count = min(len(olds), len(news))
        for pair in zip(sorted(olds, key=_weight)[-count:], sorted(news, key=_weight)[:count], strict=True):
            join(*pair)


def _likest(old: Candidate, head: list[Candidate]) -> tuple[Candidate, ...]:
    name, arguments, parameters = split_name(old.kernel.symbol)
    words = set(_words(name + arguments + parameters))

    def score(new: Candidate) -> tuple[bool, bool, int]:
        _, its_arguments, its_parameters = split_name(new.kernel.symbol)
        remaining = iter(_TOKEN.findall(its_arguments))
        keeps_arguments = all(argument in remaining for argument in _TOKEN.findall(arguments))
        return keeps_arguments, parameters == its_parameters, len(words.intersection(_words(its_arguments)))

    scores = list(map(score, head))
    best = max(scores)
    return tuple(new for new, its in zip(head, scores, strict=True) if its == best)


def _weight(candidate: Candidate) -> tuple[int, ...]:
    kernel = candidate.kernel
    return kernel.scratch or 0, -(kernel.occupancy or 0), kernel.vgpr or 0


def _functions(candidates: Iterable[Candidate]) -> list[_Function]:
    return [its for its, _ in group(candidates, (), lambda one: (split_name(one.kernel.symbol)[0], one.region))]


def _parameter_count(candidate: Candidate) -> int:
    return len(split_arguments(split_name(candidate.kernel.symbol)[2]))


def _name(candidate: Candidate) -> _Name:
    return _essence(split_name(candidate.kernel.symbol)[0])


def _essence(function: str) -> _Name:
    return tuple(word for word in _words(function.rpartition("::")[2]) if word not in _AFFIXES)


def _words(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]
