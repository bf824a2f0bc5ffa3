"""A Fortran project of many modules, each with a kernel, for real Make and real CMake. It needs gpu-flang."""

FLAGS = "-O2 -fopenmp --offload-arch=gfx90a"

BUILDS = {
    "make": "make FC=gpu-flang",
    "cmake": "cmake -B build -DCMAKE_Fortran_COMPILER=gpu-flang && cmake --build build",
    "ninja": "cmake -B build -G Ninja -DCMAKE_Fortran_COMPILER=gpu-flang && cmake --build build",
}

# As many that are written by hand, it gives the order of the modules and not their dependencies.
_MAKEFILE = f"""\
build/solver: m_sizes.o $(patsubst %.f90,%.o,$(wildcard m_[0-9]*.f90)) main.o
\tmkdir -p build
\t$(FC) {FLAGS} $^ -o $@
%.o: %.f90
\t$(FC) {FLAGS} -c $<
"""

_CMAKE_LISTS = f"""\
cmake_minimum_required(VERSION 3.20)
project(solver Fortran)
set(CMAKE_Fortran_FLAGS "{FLAGS}")
file(GLOB sources *.f90)
add_executable(solver ${{sources}})
"""


def sizes(width):
    return f"module m_sizes\n  integer, parameter :: width = {width}\nend module\n"


def module(number, factor=2):
    """Its kernel has a private array of `width` elements, which needs scratch once that is large."""
    return f"""\
module m_{number}
  use m_sizes
contains
  subroutine s_{number}(n, x)
    integer :: n, i, k
    real(8) :: x(n), w(width)
    !$omp target teams distribute parallel do private(w, k)
    do i = 1, n - width
      do k = 1, width
        w(k) = {factor}*x(i + k) + {number}
      end do
      x(i) = 0
      do k = 1, width
        x(i) = x(i) + w(k)*w(width + 1 - k)
      end do
    end do
  end subroutine
end module
"""


def project(count):
    numbers = range(count)
    uses, calls = ("".join(line.format(n) for n in numbers) for line in ("  use m_{}\n", "  call s_{}(999, x)\n"))
    return {
        "Makefile": _MAKEFILE,
        "CMakeLists.txt": _CMAKE_LISTS,
        "m_sizes.f90": sizes(2),
        "main.f90": f"program main\n{uses}  real(8) :: x(999) = 1\n{calls}end program\n",
        **{f"m_{number}.f90": module(number) for number in numbers},
    }
