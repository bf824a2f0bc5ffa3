"""The tokens of a C++ function as the compiler saw them, as far as its macros and conditions can be worked out.

It runs nothing, and each answer may be "unknown".
"""

import ast
import operator
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from kernelbot.model.record import CompilerRecord
from kernelbot.source.c_index import Index
from kernelbot.source.c_outline import Code
from kernelbot.source.c_text import CText
from kernelbot.source.macros import Macro, Macros

_MOST_EXPANDED = 200_000  # Tokens for one function, so that macros which multiply still end.
_DEEPEST = 12  # Of conditions on macros that are defined under conditions.
_CONDITIONAL = re.compile(r"# ?(?P<joint>if|elif|else|endif)(?P<test>n?def)?\b ?(?P<rest>.*)")
_DEFINED = re.compile(r"\bdefined *(?:\( *(\w+) *\)|(\w+))")
_DEFINITION = re.compile(r"#[ \t]*define[ \t]+([A-Z]\w*)")
_SUFFIX = re.compile(r"\b(\d+)[uUlL]+\b")
_PREDEFINED = {"__HIP__": "1", "__HIPCC__": "1", "__CUDACC__": None, "__CUDA_ARCH__": None, "_WIN32": None}
_OPERATORS: dict[type[ast.AST], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class Token(NamedTuple):
    text: str
    first: int  # With `last`, the written tokens that it stands for: itself, or the call of a macro.
    last: int
    is_sure: bool  # That it was compiled.
    macros: frozenset[str] = frozenset()  # Those that it came from, none of which it expands again.


class _Condition(NamedTuple):
    text: str
    line: int
    holds: bool  # What a branch asks of it.


class _Asker(NamedTuple):
    """Where a macro is used, on behalf of which source."""

    source: str
    file: str
    line: int
    depth: int = 0


class Preprocessor:
    def __init__(self, index: Index, record: CompilerRecord) -> None:
        self._index, self._record, self._files = index, record, index.files
        self._branches = cache(self._read_branches)
        self._holds = cache(self._evaluate_condition)
        self._given = cache(self._read_given)
        self._outside_code = cache(lambda path: Code(self._files.read(path)))
        self._outside_macros = cache(lambda path: Macros(path, self._outside_code(path).directives()))

    def is_compiled(self, file: str, line: int) -> bool | None:
        return self._is_compiled(_Asker(file, file, line))

    def tokens(self, file: str, text: CText, above: int) -> list[Token]:
        """Of a function that has `above` lines of its file before it. Only macros that may give a lambda expand."""
        states = {line: self.is_compiled(file, above + line) for line in set(text.lines)}
        waiting = [
            Token(token, at, at, bool(states[line]))
            for at, (token, line) in enumerate(zip(text.tokens, text.lines, strict=True))
            if token[0] != "#" and states[line] is not False
        ][::-1]
        done: list[Token] = []
        left = _MOST_EXPANDED
        while waiting:
            token = waiting.pop()
            is_word = token.text.isidentifier() and token.text not in token.macros and left > 0
            live = self._live(token.text, _Asker(file, file, above + text.lines[token.first])) if is_word else ()
            if live and (replacement := _replacement(token, [macro for macro, _ in live], waiting)) is not None:
                waiting += reversed(replacement)
                left -= len(replacement) + 1
            else:
                done.append(token)
        return done

    def _is_compiled(self, asker: _Asker) -> bool | None:
        starts, branches = self._branches(asker.file)
        answers = set()
        for condition in branches[bisect_right(starts, asker.line) - 1]:
            holds = self._holds(condition.text, asker._replace(line=condition.line))
            answers.add(None if holds is None else holds == condition.holds)
        return False if False in answers else None if None in answers else True

    def _live(self, name: str, asker: _Asker) -> list[tuple[Macro, bool]]:
        """The definitions that may be in force, each with whether it surely is."""
        found = []
        for macro in self._definitions(name, asker.source):
            assert macro.node.origin
            file, line = macro.node.origin
            # An include guard is defined only below its own test.
            if file != asker.file or line < asker.line:
                state = self._is_compiled(_Asker(asker.source, file, line, asker.depth + 1))
                found += [] if state is False else [(macro, bool(state))]
        return found

    def _definitions(self, name: str, source: str) -> Sequence[Macro]:
        if own := self._index.macros_for(source, name):
            return [macro for macro in own if macro.node.origin and self._was_read(macro.node.origin.file, source)]
        paths = self._outside_definers.get(name, ()) if name.isupper() else ()
        return [macro for path in paths for macro in self._outside_macros(path).named.get(name, ())]

    def _was_read(self, file: str, source: str) -> bool:
        return file in self._files.compiled or source not in self._files.compiled

    def _evaluate_condition(self, text: str, asker: _Asker) -> bool | None:
        value = self._value(text, asker)
        return None if value is None else bool(value)

    def _value(self, text: str, asker: _Asker) -> int | None:
        python = _DEFINED.sub(lambda found: f"defined({found[1] or found[2]})", _SUFFIX.sub(r"\1", text))
        python = re.sub(r"!(?!=)", " not ", python.replace("&&", " and ").replace("||", " or ")).strip()
        if asker.depth > _DEEPEST or not re.fullmatch(r"[\w ()<>=!+-]{1,1000}", python):
            return None
        try:
            return self._evaluate(ast.parse(python, mode="eval").body, asker)
        except (SyntaxError, MemoryError):
            return None

    def _evaluate(self, tree: ast.expr, asker: _Asker) -> int | None:
        match tree:
            case ast.Constant(int(number)):
                return number
            case ast.Call(ast.Name("defined"), [ast.Name(name)]):
                states = {text is not None for text in self._texts(name, asker)}
                return states.pop() if len(states) == 1 else None
            case ast.Name(name):
                deeper = asker._replace(depth=asker.depth + 1)
                values = {0 if text is None else self._value(text, deeper) for text in self._texts(name, asker)}
                return values.pop() if len(values) == 1 else None
            case ast.UnaryOp(ast.Not(), operand):
                return None if (value := self._evaluate(operand, asker)) is None else not value
            case ast.BoolOp(joint, operands):
                decisive, terms = isinstance(joint, ast.Or), [self._evaluate(one, asker) for one in operands]
                if any(term is not None and bool(term) == decisive for term in terms):
                    return decisive
                return None if None in terms else not decisive
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if type(sign) in _OPERATORS:
                one, other = self._evaluate(left, asker), self._evaluate(right, asker)
                return None if one is None or other is None else _OPERATORS[type(sign)](one, other)
        return None

    def _texts(self, name: str, asker: _Asker) -> set[str | None]:
        """All that a macro may stand for. None is for being undefined, and "" for a text that is not known."""
        if name in _PREDEFINED:
            return {_PREDEFINED[name]}
        live = self._live(name, asker)
        texts: set[str | None] = {macro.text for macro, _ in live}
        if any(is_sure for _, is_sure in live):
            return texts
        commands = self._given(asker.source)
        if not commands or name.startswith("_"):  # Compilers define such names for themselves.
            return texts | {None, ""}
        return texts | {given.get(name) for given in commands}

    def _read_given(self, source: str) -> list[dict[str, str]]:
        """The macros of each command that may have compiled a file. Empty without the compilers' record."""
        device = [one for one in self._record.compilations if one.is_device and source in self._files.compiled]
        own = [one for one in device if self._files.inside(one.source) == source]
        options = {tuple(one.values("-D")) for one in own or device}
        parts = ([definition.partition("=") for definition in its] for its in options)
        return [{name: value if sign else "1" for name, sign, value in its} for its in parts]

    def _read_branches(self, file: str) -> tuple[list[int], list[tuple[_Condition, ...]]]:
        """The lines at which the conditions change, and those that apply from each on."""
        code = self._outside_code(file) if file.startswith("/") else self._index.code(file)
        starts: list[int] = [0]
        branches: list[tuple[_Condition, ...]] = [()]
        chains: list[list[_Condition]] = []
        for line, directive in code.directives():
            if not (found := _CONDITIONAL.match(directive)) or not (chains or found["joint"] == "if"):
                continue
            test = {"def": "defined ", "ndef": "!defined "}.get(found["test"], "") + found["rest"]
            passed = [] if found["joint"] == "if" else [one._replace(holds=False) for one in chains.pop()]
            if found["joint"] != "endif":
                chains.append(passed if found["joint"] == "else" else [*passed, _Condition(test, line, True)])
            starts.append(line + 1)
            branches.append(tuple(condition for chain in chains[-32:] for condition in chain[-32:]))
        return starts, branches

    @cached_property
    def _outside_definers(self) -> dict[str, list[str]]:
        """A portability layer is often installed, with the header that says how it was configured."""
        paths = defaultdict(list)
        for path in sorted(path for path in self._record.headers if not self._files.inside(path)):
            for name in set(_DEFINITION.findall(self._files.read(path))):
                paths[name].append(path)
        return paths


def _replacement(name: Token, macros: Sequence[Macro], following: list[Token]) -> list[Token] | None:
    """Takes any arguments off `following`, whose next token is its last. Of rivals the longest stands, unsure."""
    macro = max(macros, key=lambda one: len(one.text))
    values: dict[str, list[Token]] = {}
    last = name.last
    if macro.parameters is None:
        # Whichever way `KOKKOS_LAMBDA` is defined, it starts one.
        if name.text.endswith("LAMBDA") or not (macro.text.startswith("[") or macro.text.isupper()):
            return None
    elif call := _call(following):
        arguments = _arguments(call[1:-1])
        values = dict(zip(macro.parameters, arguments, strict=False))
        named = sum(len(argument) + 1 for argument in arguments[: len(macro.parameters)])
        values["__VA_ARGS__"], last = call[1 + named : -1], max(last, call[-1].last)
        del following[-len(call) :]
    else:
        return None
    is_sure = name.is_sure and len({one.text for one in macros}) == 1
    return list(_substituted(macro.text, values, Token("", name.first, last, is_sure, name.macros | {name.text})))


def _call(following: list[Token]) -> list[Token]:
    """The parentheses that come next, with all that is in them."""
    depth = 0
    for count, token in enumerate(reversed(following), 1):
        depth += (token.text == "(") - (token.text == ")")
        if depth <= 0:
            return following[-count:][::-1] if count > 1 else []
    return []


def _arguments(tokens: Iterable[Token]) -> list[list[Token]]:
    arguments: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token.text == "(") - (token.text == ")")
        if token.text == "," and not depth:
            arguments.append([])
        else:
            arguments[-1].append(token)
    return arguments


def _substituted(text: str, values: dict[str, list[Token]], call: Token) -> Iterator[Token]:
    def pasted(run: re.Match[str]) -> str:
        words = re.findall(r"\w+", run[0])
        return "".join("".join(token.text for token in values[word]) if word in values else word for word in words)

    plain = re.sub(r"\b\w+(?: *## *\w+)+", pasted, text).replace("##", " ")
    for word in CText(re.sub(r"# *\w*", '""', plain)).tokens:
        if word in values:
            yield from (token._replace(is_sure=token.is_sure and call.is_sure) for token in values[word])
        else:
            yield call._replace(text=word)
