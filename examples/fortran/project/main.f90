program main
  use m_flow
  implicit none
  integer, parameter :: n = 1000
  real(8) :: q(-31:n + 32) = 1, face(n)

  call reconstruct(n, q, face)
  call advance(n, 1d-3, q, face)
end program main
