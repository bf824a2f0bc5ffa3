"""Kernels over a grid in HIP, in C with OpenMP, and in Fortran."""

from tests.support.machine_code import HIP_PRELUDE


class GridWriter:
    """Indices count from 0 in every language, and `n` is the extent of each dimension but a constant first one."""

    def program(self, grids):
        return self.whole.replace("KERNELS", "\n".join(map(self.kernel, grids)))

    def extent(self, grid):
        return str(grid.extent) if grid.extent and not grid.transpose else "n"

    def indices(self, grid):
        return list(grid.letters[: grid.rank])

    def term(self, grid, array, kind):
        i, j, *rest = self.indices(grid)
        last = f"{self.extent(grid)} - 1"
        subscripts = {
            "plain": [i, j],
            "shifted": [f"{i} + 1", j],
            "above": [i, f"{j} + 1"],
            "clamped": [self.smaller(grid, f"{i} + 1", last), j],
            "periodic": [self.remainder(grid, f"{i} + 1", self.extent(grid)), j],
            "mirrored": [f"{last} - {i}", j],
            "coarse": [f"{i}/2", j],
            "broadcast": ["0", j],
            "gathered": [self.slot.format(i), j],
            "transposed": [j, i],
        }[kind] + rest
        if grid.rounds:
            subscripts[-1] += " + r*m"
        return self.element(grid, array, subscripts)

    def statements(self, grid, value=None):
        indices = self.indices(grid)
        if grid.transpose:
            to, source = (indices[::-1], indices) if grid.transpose == "write" else (indices, indices[::-1])
            return f"{self.element(grid, 'u', to)} = {self.element(grid, 'a', source)}{self.end}"
        value = " + ".join([*filter(None, [value]), *(self.term(grid, *term) for term in grid.terms)])
        target = self.element(grid, "u", indices)
        if not grid.rounds:
            return f"{target} = 3*({value}){self.end}"
        return f"t = 0{self.end}\n{self.inner_loop(grid, f't = t*t + {value}')}\n{target} = t{self.end}"

    def clauses(self, grid, inputs, output):
        maps = {
            "implicit": "",
            "tofrom": f"map(tofrom: {inputs}) map(tofrom: {output})",
            "reordered": f"map(tofrom: {output}) map(tofrom: {inputs})",
            "to": f"map(to: {inputs}) map(tofrom: {output})",
        }
        return " ".join([*grid.clauses, maps[grid.maps]])


class C(GridWriter):
    compiler, file, whole, end, slot = "gpu-clang -fopenmp", "grids.c", "KERNELS\n", ";", "slot[{}]"

    def smaller(self, grid, a, b):
        return f"({a} < {b} ? {a} : {b})"

    def remainder(self, grid, a, b):
        return f"({a}) % {b}"

    def element(self, grid, array, subscripts):
        first, second, *third = (f"({each} + {grid.ghosts})" for each in subscripts)
        row, column = (f"({size} + {2 * grid.ghosts})" for size in (self.extent(grid), "n"))
        return f"{array}[{first} + {row}*({second}{''.join(f' + {column}*{each}' for each in third)})]"

    def inner_loop(self, grid, statement):
        steps = f"r = {grid.rounds} - 1; r >= 0; r--" if grid.backwards else f"r = 0; r < {grid.rounds}; r++"
        return f"#pragma unroll {grid.unroll}\n" * bool(grid.unroll) + f"for (int {steps}) {statement};"

    def types(self, grid):
        real = "double" if grid.double else "float"
        inputs = "".join(f"const {real} *__restrict {name}, " for name in "abc")
        return real, "long" if grid.long else "int", f"int n, int m, {inputs}{real} *u, const int *slot"

    def divided(self, grid, integer):
        (i, j, *rest), extent = self.indices(grid), self.extent(grid)
        slower = f"{j} = cell / {extent} % n, {rest[0]} = cell / {extent} / n" if rest else f"{j} = cell / {extent}"
        return f"{integer} {i} = cell % {extent}, {slower};"

    def cells(self, grid):
        return self.extent(grid) + "*n" * (grid.rank - 1)

    def kernel(self, grid):
        real, integer, parameters = self.types(grid)
        clauses = self.clauses(grid, "a[:m], b[:m], c[:m], slot[:m]", "u[:m]")
        if grid.maps == "implicit":  # A pointer alone would map nothing.
            clauses = clauses + "map(tofrom: a[:m], b[:m], c[:m], slot[:m], u[:m])"
        if grid.mapping == "nested":
            sizes = zip(self.indices(grid), [self.extent(grid), "n", "n"], strict=False)
            loops = "\n".join(f"for ({integer} {i} = 0; {i} < {size}; {i}++)" for i, size in reversed(list(sizes)))
            loops, clauses = loops + " {", f"collapse({min(grid.collapse, grid.rank)}) {clauses}"
        else:
            loops = f"for ({integer} cell = 0; cell < {self.cells(grid)}; cell++) {{\n{self.divided(grid, integer)}"
        return (
            f"void {grid.name}({parameters}) {{\n#pragma omp target teams distribute parallel for {clauses}\n"
            f"{loops}\n{real} t;\n{self.statements(grid)}\n}}\n}}"
        )


class Hip(C):
    compiler, file = "gpu-hip", "grids.hip"
    whole = (
        HIP_PRELUDE.replace("unsigned x, y, z;", "unsigned x, y, z; DIM3").replace(
            "DIM3", "constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}"
        )
        + """\
extern "C" int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
#define X __builtin_amdgcn_workitem_id_x()
#define Y __builtin_amdgcn_workitem_id_y()
#define BX __builtin_amdgcn_workgroup_id_x()
#define BY __builtin_amdgcn_workgroup_id_y()
#define BZ __builtin_amdgcn_workgroup_id_z()
#define SYNC __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "workgroup"), __builtin_amdgcn_s_barrier()
KERNELS
"""
    )

    def kernel(self, grid):
        real, integer, parameters = self.types(grid)
        side = grid.tile if grid.transpose == "tile" else None
        size = side * side if side else grid.block
        # A bound may well break a launch whose size is an argument.
        bound = f"__launch_bounds__({max(size, 256)}) " * (grid.bounded and grid.launch != "argument")
        body = self.tiled(grid, real) if side else self.body(grid, real, integer)
        return f"__global__ {bound}void {grid.name}({parameters}) {{\n{body}\n}}\n{self.host(grid, parameters, side)}"

    def tiled(self, grid, real):
        side = grid.tile
        source = self.element(grid, "a", [f"BX*{side} + X", f"BY*{side} + Y"])
        target = self.element(grid, "u", [f"BY*{side} + X", f"BX*{side} + Y"])
        return (
            f"__shared__ {real} tile[{side}][{side + grid.pad}];\ntile[Y][X] = {source};\nSYNC;\n{target} = tile[X][Y];"
        )

    def body(self, grid, real, integer):
        indices, thread = self.indices(grid), "BX*__builtin_amdgcn_workgroup_size_x() + X"
        if grid.mapping == "nested":
            places = ", ".join(f"{i} = {value}" for i, value in zip(indices, [thread, "BY", "BZ"], strict=False))
            start = f"{integer} {places};\nif ({indices[0]} < {self.extent(grid)}) {{"
        elif grid.mapping == "flat":
            start = f"{integer} cell = {thread};\nif (cell < {self.cells(grid)}) {{\n{self.divided(grid, integer)}"
        else:
            steps = f"cell = {thread}; cell < {self.cells(grid)}; cell += __builtin_amdgcn_grid_size_x()"
            start = f"for ({integer} {steps}) {{\n{self.divided(grid, integer)}"
        if not grid.staged:
            return f"{real} t;\n{start}\n{self.statements(grid)}\n}}"
        row = f"row[X + 1] = {self.element(grid, 'a', indices)};\nSYNC;"
        return (
            f"__shared__ {real} row[514];\n{real} t;\n{start}\n{row}\n{self.statements(grid, 'row[X]*row[X + 2]')}\n}}"
        )

    def host(self, grid, parameters, side):
        block = {"constant": "BLOCK", "argument": "threads"}.get(grid.launch, str(grid.block))
        block = f"dim3({side}, {side})" if side else block
        blocks = "(n + 255)/256" if grid.launch == "rounded" else "4096"
        call = f"{grid.name}<<<{blocks}, {block}{', 1024' * (grid.launch == 'dynamic')}>>>(n, m, a, b, c, u, slot);"
        call = {"loop": f"for (int step = 0; step < m; step++) {call}", "twice": call + call}.get(grid.launch, call)
        return f"void run_{grid.name}({parameters}, int threads) {{\nconstexpr int BLOCK = {grid.block};\n{call}\n}}"


def _module_arrays():
    text = ""
    for kind, rank in (4, 2), (4, 3), (8, 2), (8, 3):
        shape, names = ", ".join(":" * rank), ", ".join(f"{name}{kind}{rank}" for name in "abcu")
        text += f"type field{kind}{rank}\nreal({kind}), pointer :: sf({shape})\nend type\n"
        text += f"real({kind}), allocatable, dimension({shape}) :: {names}\n!$omp declare target({names})\n"
    return text


class Fortran(GridWriter):
    compiler, file, end, slot = "gpu-flang -fopenmp", "grids.f90", "", "slot({})"
    whole = "module m_grids\nimplicit none\n" + _module_arrays() + "contains\nKERNELS\nend module\n"

    def smaller(self, grid, a, b):
        return f"min({a}, {self.as_index(grid, b)})"

    def remainder(self, grid, a, b):
        return f"mod({a}, {self.as_index(grid, b)})"

    def as_index(self, grid, value):
        return f"int({value}, 8)" if grid.long else value

    def suffix(self, grid):
        return f"{8 if grid.double else 4}{grid.rank}"

    def element(self, grid, array, subscripts):
        names = {"allocatable": array + self.suffix(grid), "field": f"q({'uabc'.index(array) + 1})%sf"}
        shift = f" + {grid.ghosts}" if grid.ghosts and grid.storage in ("allocatable", "field") else ""
        return f"{names.get(grid.storage, array)}({', '.join(each + shift for each in subscripts)})"

    def inner_loop(self, grid, statement):
        steps = f"{grid.rounds} - 1, 0, -1" if grid.backwards else f"0, {grid.rounds} - 1"
        return f"!dir$ unroll {grid.unroll}\n" * bool(grid.unroll) + f"do r = {steps}\n{statement}\nend do"

    def kernel(self, grid):
        real, indices, ghosts = f"real({8 if grid.double else 4})", self.indices(grid), grid.ghosts
        sizes = [self.extent(grid), "n", "n"][: grid.rank]
        bounds = ", ".join(f"{-ghosts}:" + f"{size} + {ghosts}" * (grid.storage == "explicit") for size in sizes)
        arguments, declared = {
            "allocatable": ("", ""),
            "field": (", q", f"type(field{self.suffix(grid)}) :: q(:)"),
        }.get(grid.storage, (", a, b, c, u", f"{real}, dimension({bounds}) :: a, b, c, u"))
        used = sorted({"a"} if grid.transpose else {array for array, _ in grid.terms})
        clauses = self.clauses(grid, ", ".join(used), "u") if ", u" in arguments else " ".join(grid.clauses)
        if grid.mapping == "nested":
            loops = [f"do {i} = 0, {size} - 1" for i, size in reversed(list(zip(indices, sizes, strict=True)))]
            clauses, start = f"collapse({min(grid.collapse, grid.rank)}) {clauses}", "\n".join(loops)
        else:
            quotients = ["cell", f"cell/{sizes[0]}", f"cell/{sizes[0]}/n"]
            places = [
                f"{i} = {self.remainder(grid, *each)}" for i, *each in zip(indices, quotients, sizes, strict=False)
            ]
            loops = [f"do cell = 0, {'*'.join(sizes)} - 1"]
            start = "\n".join(loops + places)
        return (
            f"subroutine {grid.name}(n, m, slot{arguments})\ninteger :: n, m, r, slot(0:n)\n"
            f"integer({8 if grid.long else 4}) :: i, j, k, cell\n{real} :: t\n{declared}\n"
            f"!$omp target teams distribute parallel do private(i, j, k, r, t) {clauses}\n"
            f"{start}\n{self.statements(grid)}\n" + "end do\n" * len(loops) + "end subroutine"
        )


GRID_WRITERS = {"hip": Hip(), "c": C(), "fortran": Fortran()}
