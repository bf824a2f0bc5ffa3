"""A program in HIP, in C with OpenMP, and in Fortran."""

# ruff: noqa: RUF012
from tests.support.machine_code import HIP_PRELUDE


class Writer:
    """The statements are templates, in which `{i}` is the kernel's index, and `k` counts an inner loop."""

    def expression(self, node, double, i=""):
        def part(child):
            return self.expression(child, double, i)

        match node:
            case "number", value:
                return self.number(value, double)
            case "name", name:
                return name
            case "element", array, "wrap":
                return self.element.format(array, self.wrapped.format(i))
            case "element", array, offset:
                return self.element.format(array, i + offset)
            case "call", function, argument:
                return f"{self.function(function, double)}({part(argument)})"
            case "max", left, right:
                return f"{self.function('max', double)}({part(left)}, {part(right)})"
            case "helper", name, left, right:
                return f"{name}({part(left)}, {part(right)})"
            case operator, left, right:
                return f"({part(left)} {operator} {part(right)})"
        raise ValueError(node)

    def body(self, kernel):
        statements = []
        for step in kernel.steps:
            i = kernel.index
            inner = {"loop": f"{i} + k*n", "unrolled": f"{step.size}*{i} + k", "table": f"{i} + k"}.get(step.kind, i)
            value = self.expression(step.value, kernel.double, inner)
            text = self.steps[step.kind].format(i=i, out=step.output, value=value, size=step.size)
            if step.condition:
                text = self.guarded.format(self.expression(step.condition, kernel.double, i), text)
            statements.append(text)
        return "\n".join(statements)

    def program(self, program):
        return self.whole.format("\n".join([*map(self.helper, program.helpers), *map(self.kernel, program.kernels)]))

    def reduction(self, kernel):
        return " reduction(+: total)" if any(step.kind == "sum" for step in kernel.steps) else ""


class C(Writer):
    compiler, file, flags = "gpu-clang -fopenmp", "kernels.c", ("-ffast-math", "-munsafe-fp-atomics")
    whole = "double __ocml_exp_f64(double), __ocml_log_f64(double), __ocml_sin_f64(double);\n{}\n"
    element, wrapped, guarded = "{}[{}]", "({}) % m", "if ({} > 1) {{\n{}\n}}"
    steps = {
        "assign": "{out}[{i}] += {value};",
        "branch": "{out}[{i}] = {value};",
        "loop": "t = 0;\nfor (int k = 0; k < m; k++) t += {value};\n{out}[{i}] += t;",
        "unrolled": "t = 0;\nfor (int k = 0; k < {size}; k++) t += {value};\n{out}[{i}] += t;",
        "table": "for (int k = 0; k < {size}; k++) w[k] = {value};\n{out}[{i}] += w[(unsigned)slot[{i}] % {size}];",
        "sum": "total += {value};",
        "count": "#pragma omp atomic\nslot[0] += 1;",
    }

    def number(self, value, double):
        return f"{value}" if double else f"{value}f"

    def function(self, name, double):
        if double and name in ("exp", "log", "sin"):
            return f"__ocml_{name}_f64"
        return f"__builtin_{'f' * (name in ('abs', 'max'))}{name}{'' if double else 'f'}"

    def helper(self, helper, prefix="static"):
        real, apart = "double" if helper.double else "float", " __attribute__((noinline))" * helper.apart
        value = self.expression(helper.value, helper.double)
        return f"{prefix}{apart} {real} {helper.name}({real} p, {real} q) {{\nreturn {value};\n}}"

    def parameters(self, kernel):
        real = "double" if kernel.double else "float"
        inputs = "".join(f"const {real} *__restrict {name}, " for name in kernel.inputs)
        return real, f"int n, int m, {inputs}{real} *u, {real} *v, int *slot"

    def kernel(self, kernel):
        (real, parameters), i = self.parameters(kernel), kernel.index
        pointers = ", ".join([*kernel.inputs, "u", "v", "slot"])
        return (
            f"{real} {kernel.name}({parameters}) {{\n{real} total = 0;\n"
            f"#pragma omp target teams distribute parallel for is_device_ptr({pointers}){self.reduction(kernel)}\n"
            f"for (int {i} = 0; {i} < n; {i}++) {{\n{real} t, w[8];\n{self.body(kernel)}\n}}\nreturn total;\n}}"
        )


class Hip(C):
    compiler, file = "gpu-hip", "kernels.hip"
    whole = HIP_PRELUDE.replace("{", "{{").replace("}", "}}") + "{}\n"
    steps = C.steps | {
        "sum": "__hip_atomic_fetch_add({out}, {value}, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);",
        "count": "__hip_atomic_fetch_add(slot, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);",
    }

    def function(self, name, double):
        """Without the device libraries, double precision has only what the hardware has."""
        return super().function("sqrt" if double and name in ("exp", "log", "sin") else name, double)

    def helper(self, helper):
        return super().helper(helper, "static __device__")

    def kernel(self, kernel):
        (real, parameters), i = self.parameters(kernel), kernel.index
        return (
            f"__global__ __launch_bounds__(256) void {kernel.name}({parameters}) {{\n"
            f"int {i} = THREAD;\nif ({i} >= n) return;\n{real} t, w[8];\n{self.body(kernel)}\n}}"
        )


class Fortran(Writer):
    compiler, file, flags = "gpu-flang -fopenmp", "kernels.f90", ("-ffast-math", "-fatomic-ignore-denormal-mode")
    whole = "module m_kernels\nimplicit none\ncontains\n{}\nend module\n"
    element, wrapped, guarded = "{}({})", "1 + mod({}, m)", "if ({} > 1) then\n{}\nend if"
    steps = {
        "assign": "{out}({i}) = {out}({i}) + {value}",
        "branch": "{out}({i}) = {value}",
        "loop": "t = 0\ndo k = 1, m\nt = t + {value}\nend do\n{out}({i}) = {out}({i}) + t",
        "unrolled": "t = 0\ndo k = 1, {size}\nt = t + {value}\nend do\n{out}({i}) = {out}({i}) + t",
        "table": "do k = 1, {size}\nw(k) = {value}\nend do\n{out}({i}) = {out}({i}) + w(1 + mod(slot({i}), {size}))",
        "sum": "total = total + {value}",
        "count": "!$omp atomic\nslot(1) = slot(1) + 1",
    }

    def number(self, value, double):
        return f"{value}d0" if double else f"{value}"

    def function(self, name, double):
        return name

    def helper(self, helper):
        real = f"real({8 if helper.double else 4})"
        return (
            f"{real} function {helper.name}(p, q)\n!$omp declare target\n{real}, intent(in) :: p, q\n"
            f"{helper.name} = {self.expression(helper.value, helper.double)}\nend function"
        )

    def kernel(self, kernel):
        real, i, arrays = f"real({8 if kernel.double else 4})", kernel.index, [*kernel.inputs, "u", "v"]
        private = "t, k" + ", w" * any(step.kind == "table" for step in kernel.steps)
        return (
            f"subroutine {kernel.name}(n, m, {', '.join(arrays)}, slot, total)\ninteger :: n, m, slot(n), {i}, k\n"
            f"{real} :: {', '.join(f'{name}(n*m)' for name in arrays)}, total, t, w(8)\n"
            f"!$omp target teams distribute parallel do private({private}){self.reduction(kernel)}\n"
            f"do {i} = 1, n\n{self.body(kernel)}\nend do\nend subroutine"
        )


WRITERS = {"hip": Hip(), "c": C(), "fortran": Fortran()}
