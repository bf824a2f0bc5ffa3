module m_flow
  implicit none
contains
  subroutine reconstruct(n, q, face)
    integer, intent(in) :: n
    real(8), intent(in) :: q(-31:n + 32)
    real(8), intent(out) :: face(n)
    integer :: i

    !$omp target teams distribute parallel do
    do i = 1, n
      face(i) = (7*(q(i) + q(i + 1)) - q(i - 1) - q(i + 2))/12
    end do
  end subroutine reconstruct

  subroutine advance(n, dt, q, face)
    integer, intent(in) :: n
    real(8), intent(in) :: dt
    real(8), intent(inout) :: q(-31:n + 32), face(n)
    integer :: i

    !$omp target teams distribute parallel do
    do i = 1, n
      face(i) = face(i)**2/2
    end do

    !$omp target teams distribute parallel do
    do i = 2, n
      q(i) = q(i) - dt*(face(i) - face(i - 1))
    end do
  end subroutine advance
end module m_flow
