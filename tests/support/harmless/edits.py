"""Small programs in no language, and the edits that people make to them.

An expression is a tuple that starts with its kind. Every value has its kernel's precision.
"""

from copy import deepcopy
from dataclasses import dataclass, field

FUNCTIONS = ["sqrt", "sqrt", "abs", "exp", "log", "sin"]
PLAIN_STEPS = ["assign", "assign", "branch", "loop", "unrolled"]


@dataclass
class Step:
    kind: str  # One of `PLAIN_STEPS`, or `table`, `sum` or `count`.
    output: str
    value: tuple
    condition: tuple | None = None
    size: int = 4


@dataclass
class Helper:
    name: str
    double: bool
    value: tuple  # Of the arguments `p` and `q`.
    apart: bool = False  # It is never inlined.


@dataclass
class Kernel:
    name: str
    double: bool
    inputs: list[str]
    steps: list[Step]
    index: str = "i"


@dataclass
class Program:
    kernels: list[Kernel]
    helpers: list[Helper] = field(default_factory=list)


def formula(dice, leaf, depth):
    if depth == 0:
        return leaf()
    left, right = formula(dice, leaf, depth - 1), formula(dice, leaf, dice.randrange(depth))
    right = ("number", dice.randint(11, 99) / 10) if left == right or dice.random() < 0.2 else right
    if dice.random() < 0.25:
        return "call", dice.choice(FUNCTIONS), ("+", left, right)
    return dice.choice(["+", "-", "*", "*", "/", "max"]), left, right


def _value(dice, kernel, depth=None):
    def element():
        return "element", dice.choice(kernel.inputs), dice.choice(["", "", "", "+1", "+2", "+m", "wrap"])

    return formula(dice, element, dice.randint(1, 3) if depth is None else depth)


def _step(dice, kernel, kinds):
    kind = dice.choice(kinds)
    condition = _value(dice, kernel, 0) if kind in ("branch", "count") else None
    return Step(kind, dice.choice("uv"), _value(dice, kernel), condition, dice.choice([2, 3, 4, 6, 8]))


def _kernel(dice, name):
    kernel = Kernel(name, dice.random() < 0.5, ["a", "b"], [])
    kinds = [PLAIN_STEPS, *dice.choices([PLAIN_STEPS, PLAIN_STEPS, ["table", "sum", "count"]], k=dice.randint(0, 2))]
    kernel.steps = [_step(dice, kernel, each) for each in kinds]
    return kernel


def new_program(dice):
    program = Program([_kernel(dice, name) for name in ("flux", "source", "update")])
    if dice.random() < 0.4:
        new_helper(dice, program, program.kernels[0])
    return program


def new_formula(dice, program, kernel):
    dice.choice(kernel.steps).value = _value(dice, kernel)


def new_term(dice, program, kernel):
    step = dice.choice(kernel.steps)
    step.value = dice.choice("+*/"), step.value, _value(dice, kernel)


def new_branch(dice, program, kernel):
    kernel.steps.append(_step(dice, kernel, ["branch"]))


def new_condition(dice, program, kernel):
    dice.choice(kernel.steps).condition = _value(dice, kernel, 1)


def new_array(dice, program, kernel):
    kernel.inputs.append(name := f"c{len(kernel.inputs)}")
    step = dice.choice(kernel.steps)
    step.value = dice.choice("+*"), step.value, ("element", name, "")


def new_private_array(dice, program, kernel):
    kernel.steps.append(_step(dice, kernel, ["table"]))


def new_loop(dice, program, kernel):
    kernel.steps.append(_step(dice, kernel, ["loop", "unrolled"]))


def new_reduction(dice, program, kernel):
    kernel.steps.append(_step(dice, kernel, ["sum", "sum", "count"]))


def new_helper(dice, program, kernel):
    value = "+", ("*", ("name", "p"), ("name", "q")), formula(dice, lambda: ("name", dice.choice("pq")), 3)
    helper = Helper(f"closure{len(program.helpers)}", kernel.double, value, apart=dice.random() < 0.3)
    program.helpers.append(helper)
    step = dice.choice(kernel.steps)
    step.value = "helper", helper.name, step.value, _value(dice, kernel, 0)


def extracted_helper(dice, program, kernel):
    step = dice.choice(kernel.steps)
    if step.value[0] in ("+", "-", "*", "/", "max"):
        operator, left, right = step.value
        helper = Helper(f"part{len(program.helpers)}", kernel.double, (operator, ("name", "p"), ("name", "q")))
        program.helpers.append(helper)
        step.value = "helper", helper.name, left, right


def edited_helper(dice, program, kernel):
    if not program.helpers:
        return new_helper(dice, program, kernel)
    helper = dice.choice(program.helpers)
    helper.value = dice.choice("+*"), helper.value, formula(dice, lambda: ("name", dice.choice("pq")), 2)
    return None


def dropped_step(dice, program, kernel):
    if len(kernel.steps) > 1:
        del kernel.steps[dice.randrange(1, len(kernel.steps))]


def renamed(dice, program, kernel):
    kernel.name, kernel.index = kernel.name + "_new", "cell"


def new_kernel(dice, program, kernel):
    program.kernels.insert(dice.randrange(3), _kernel(dice, f"extra{len(program.kernels)}"))


EDITS = [
    new_formula, new_formula, new_term, new_branch, new_condition, new_array, new_private_array, new_loop,
    new_reduction, new_helper, extracted_helper, edited_helper, dropped_step, renamed, new_kernel,
]  # fmt: skip


def edit(program, dice):
    """A copy after two to four edits, and their names."""
    edited, chosen = deepcopy(program), dice.choices(EDITS, k=dice.randint(2, 4))
    for change in chosen:
        change(dice, edited, dice.choice(edited.kernels))
    return edited, [change.__name__ for change in chosen]
