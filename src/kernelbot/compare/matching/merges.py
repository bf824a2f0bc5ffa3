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
from kernelbot.model.source import SourceGraph

_TOKEN = re.compile(r"-?\w+")
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Za-z][a-z]*\d*|\d+")
_AFFIXES = frozenset({"k", "kernel", "impl", "body", "device", "global", "wrapper"})
_SHORTEST_WORD = 3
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
    heirs = _Heirs(come, head)
    sources = defaultdict(list)
    for function in gone:
        sources[heirs.of(function[0])].append(function)
    for heir, functions in sources.items():
        if heir and len(functions) > 1 and _arguments(heir):
            yield [one for function in functions for one in function], heirs.instances[heir]


class _Heirs:
    """Tells which of the new functions an old one went into. Each is known by its first instance."""

    def __init__(self, come: list[_Function], head: Sequence[Kernel]) -> None:
        self.instances = {function[0]: function for function in come}
        self._head = head
        self._by_statement: dict[int, list[Candidate]] = defaultdict(list)
        self._by_first_word: dict[_Name, list[Candidate]] = defaultdict(list)
        self._by_argument: dict[_Name, list[Candidate]] = defaultdict(list)  # By a word that some instances have.
        for first, function in self.instances.items():
            self._by_first_word[_name(first)[:1]].append(first)
            for statement in set(first.region.statements if first.region else ()):
                self._by_statement[statement].append(first)
            words = [set(_words(_arguments(one))) for one in function]
            for word in set.union(*words) - set.intersection(*words):
                self._by_argument[word,].append(first)

    def of(self, old: Candidate) -> Candidate | None:
        return self._of_its_source(old) or self._named_in_arguments(old) or self._namesake(old)

    def _of_its_source(self, old: Candidate) -> Candidate | None:
        """Boilerplate recurs, so a statement says where a function went only if one arrival alone has it."""
        holders = (
            self._by_statement.get(statement, []) for statement in set(old.region.statements if old.region else ())
        )
        votes = Counter(its[0] for its in holders if len(its) == 1)
        return next((new for new, _ in votes.most_common(1) if (_likeness(old, new) or 0) >= 1 / 2), None)

    def _named_in_arguments(self, old: Candidate) -> Candidate | None:
        """As `add_f32` is in `binary<add>`."""
        word = _name(old)[:1]
        found = [new for new in self._by_argument.get(word, ()) if _take_as_many(old, new)]
        return found[0] if len(found) == 1 and len(word[0]) >= _SHORTEST_WORD else None

    def _namesake(self, old: Candidate) -> Candidate | None:
        """As `fold_along` is of `fold_x`, unless other kernels start like that too, or the sources are not alike."""
        stems = {new: commonprefix([_name(old), _name(new)]) for new in self._by_first_word.get(_name(old)[:1], ())}  # noqa: RUF071
        new = max(stems, key=lambda one: len(stems[one]), default=None)
        if not (new and (stem := tuple(stems[new])) and _take_as_many(old, new)):
            return None
        if (alike := _likeness(old, new)) is not None and alike < 1 / 4:
            return None
        # The first test spares demangling the whole image.
        others = {split_name(kernel.symbol)[0] for kernel in self._head if stem[0] in kernel.symbol.lower()}
        is_rare = {_essence(other) for other in others if _essence(other)[: len(stem)] == stem} == {_name(new)}
        return new if is_rare or stem == _name(new) else None


def _likeness(old: Candidate, new: Candidate) -> float | None:
    return likeness(old.region, new.region) if old.region and new.region else None


def _take_as_many(old: Candidate, new: Candidate) -> bool:
    return len({len(split_arguments(split_name(one.kernel.symbol)[2])) for one in (old, new)}) == 1


def _arguments(candidate: Candidate) -> str:
    """With the names of its enumerators, where they are known."""
    known = " ".join(name for _, name in candidate.kernel.enumerators)
    return f"{split_name(candidate.kernel.symbol)[1]} {known}".strip()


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
    words = set(_words(f"{name} {_arguments(old)} {parameters}"))

    def score(new: Candidate) -> tuple[bool, bool, int]:
        _, its_arguments, its_parameters = split_name(new.kernel.symbol)
        remaining = iter(_TOKEN.findall(its_arguments))
        keeps_arguments = all(argument in remaining for argument in _TOKEN.findall(arguments))
        return keeps_arguments, parameters == its_parameters, len(words.intersection(_words(_arguments(new))))

    scores = list(map(score, head))
    best = max(scores)
    return tuple(new for new, its in zip(head, scores, strict=True) if its == best)


def _weight(candidate: Candidate) -> tuple[int, ...]:
    kernel = candidate.kernel
    return kernel.scratch or 0, -(kernel.occupancy or 0), kernel.vgpr or 0


def _functions(candidates: Iterable[Candidate]) -> list[_Function]:
    return [its for its, _ in group(candidates, (), lambda one: (split_name(one.kernel.symbol)[0], one.region))]


def _name(candidate: Candidate) -> _Name:
    return _essence(split_name(candidate.kernel.symbol)[0])


def _essence(function: str) -> _Name:
    return tuple(word for word in _words(function.rpartition("::")[2]) if word not in _AFFIXES)


def _words(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]
