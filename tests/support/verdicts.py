"""Results of real compiler output, for the tests of publishing."""

from functools import cache

from msgspec import structs

from kernelbot.binary.scan import scan
from kernelbot.compare.judge import judge
from kernelbot.compare.matching.match import match
from kernelbot.model import documents
from kernelbot.model.result import Comparison, Failure, Side
from kernelbot.settings.schema import Policy
from tests.support import case


@cache
def result_of(name):
    base, head = (scan([path]) for path in case(name))
    return judge(Comparison(pairs=match(base, head)), Policy())


def passing():
    return result_of("lines-shifted")


def warning():
    """The kernel count changes."""
    return result_of("kernel-inserted")


def failing(more_scratch=0, policy=None, **changes):
    """One kernel's scratch grows, at flow.f90:12. `changes` are to that kernel, on both sides."""

    def changed(pair):
        if pair.status != "regressed":
            return pair
        head = structs.replace(pair.head, scratch=pair.head.scratch + more_scratch, file="flow.f90", line=12, **changes)
        return structs.replace(pair, base=structs.replace(pair.base, **changes), head=head)

    return judge(Comparison(pairs=list(map(changed, result_of("scratch-grows").pairs))), policy or Policy())


def broken():
    return judge(
        Comparison(head=Side(failure=Failure("timeout", "the build did not end within 2h")), pairs=[]), Policy()
    )


def skipped():
    return judge(Comparison(skipped=True, pairs=[]), Policy())


def built_at(commit, result):
    return structs.replace(result, head=structs.replace(result.head, commit=commit, label=commit[:7]))


def saved(result, folder):
    path = folder / "result.json"
    path.write_bytes(documents.encode(result))
    return path
