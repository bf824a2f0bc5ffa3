module solver
  use kinds
  implicit none
contains
  subroutine mixture(a, b, rho_k)
    !$omp declare target
    real(wp), intent(in) :: a, b
    real(wp), intent(out) :: rho_k
    rho_k = sqrt(a*a + b*b)
  end subroutine

  subroutine flux(n, model, q, f)
    integer, value :: n, model
    real(wp) :: q(n, 200), f(n, 2)
    real(wp) :: field(terms), stress(16), table(40), species(10), filled(300), spare(8)
    real(wp) :: rho_L, pres_L, energy
    integer :: i, k, step

    !$omp target teams distribute parallel do thread_limit(256) &
    !$omp private(field, stress, table, species, filled, rho_L, pres_L, energy, k, step)
    do i = 1, n
                        call mixture(q(i, 1), q(i, 2), rho_L)
                        pres_L = q(i, 3)/q(i, 4)
                        do k = 1, 40
                            table(k) = q(i, 100 + k)
                        end do
                        do k = 1, 300
                            filled(k) = k
                        end do
                        energy = table(1 + mod(i, 40))
                        f(i, 2) = rho_L*pres_L
                        if (chemistry) then
                            species = q(i, 141:150)
                            energy = species(1 + mod(i, 10))
                        else if (model == 2) then
                            do k = 1, terms
                                field(k) = q(i, 10 + k)
                            end do
                            do step = 1, n
                                do k = 1, terms
                                    field(k) = field(k)*field(1 + mod(k, terms)) + rho_L
                                end do
                            end do
                            do k = 1, terms
                                energy = energy + field(k)
                            end do
                        else
                            energy = energy*rho_L
                        end if
                        f(i, 1) = energy/rho_L + pres_L
    end do
    !$omp target teams distribute parallel do private(spare)
    do i = 1, n
      spare(1) = passes
      f(i, 2) = spare(1)*f(i, 2)
    end do
  end subroutine
end module
