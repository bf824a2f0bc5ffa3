! With ORDER = 1 the last loop of each nest runs over the first subscript, and with 2 over the last.
#if ORDER == 1
#define OUTER l = lo(3), hi(3)
#define INNER j = lo(1), hi(1)
#define BOTH l = 1:n, k = 1:n, j = 1:n
#else
#define OUTER j = lo(1), hi(1)
#define INNER l = lo(3), hi(3)
#define BOTH j = 1:n, k = 1:n, l = 1:n
#endif
module m_solver
  implicit none
  type :: field
    integer :: id
    real(8), pointer :: sf(:, :, :) => null()
  end type
  integer :: lo(3), hi(3), equations
  real(8), allocatable :: flux(:, :, :, :), rho(:, :, :)
  !$omp declare target(lo, hi, equations, flux, rho)
contains
  subroutine allocatables()
    integer :: j, k, l
    !$omp target teams distribute parallel do collapse(3)
    do OUTER
      do k = lo(2), hi(2)
        do INNER
          flux(j, k, l, 1) = rho(j + 1, k, l) - rho(j, k - 1, l)
        end do
      end do
    end do
  end subroutine

  subroutine assumed_shape(a, b)
    real(4) :: a(:, :, :), b(0:, 0:, 0:)
    integer :: j, k, l
    !$omp target teams distribute parallel do collapse(3)
    do OUTER
      do k = lo(2), hi(2)
        do INNER
          a(j, k, l) = 2*b(j, k, l)
        end do
      end do
    end do
  end subroutine

  subroutine fields(q, r)
    type(field) :: q(:), r
    real(8) :: w(8)
    integer :: i, j, k, l
    !$omp target teams distribute parallel do collapse(3) private(i, w)
    do OUTER
      do k = lo(2), hi(2)
        do INNER
          do i = 1, equations
            w(i) = q(i)%sf(j, k, l)
          end do
          r%sf(j, k, l) = w(equations/2) + q(2)%sf(j, k, l)
        end do
      end do
    end do
  end subroutine

  subroutine update(q, j, k, l)
    !$omp declare target
    type(field) :: q(:)
    integer :: i, j, k, l
    do i = 1, equations
      flux(j, k, l, i) = q(i)%sf(j, k, l)/rho(j, k, l)
    end do
  end subroutine

  subroutine by_reference(q)
    type(field) :: q(:)
    integer :: j, k, l
    !$omp target teams distribute parallel do collapse(3)
    do OUTER
      do k = lo(2), hi(2)
        do INNER
          !dir$ noinline
          call update(q, j, k, l)
        end do
      end do
    end do
  end subroutine

  subroutine concurrent(n, a, b)
    integer :: n, j, k, l
    real(8) :: a(n, n, n), b(n, n, n)
    do concurrent(BOTH)
      a(j, k, l) = 2*b(j, k, l)
    end do
  end subroutine

  subroutine reduced(total)
    real(8) :: total
    integer :: j, k, l
    !$omp target teams distribute parallel do collapse(3) reduction(+: total)
    do OUTER
      do k = lo(2), hi(2)
        do INNER
          total = total + rho(j, k, l)
        end do
      end do
    end do
  end subroutine

  subroutine stepping(n, step, a)
    integer :: n, step, j, l
    real(8) :: a(n, n)
    !$omp target teams distribute parallel do collapse(2)
    do OUTER, step
      do INNER, step
        a(j, l) = 2*a(j, l)
      end do
    end do
  end subroutine

  subroutine by_hand(n, a)
    integer :: n, cell, j, l
    real(8) :: a(*)
    !$omp target teams distribute parallel do private(j, l) map(a(1:n*n))
    do cell = 0, n*n - 1
      j = mod(cell, n)
      l = cell/n
#if ORDER == 1
      a(1 + j + l*(n + 2)) = 1
#else
      a(1 + l + j*n) = 1
#endif
    end do
  end subroutine
end module
