module kinds
  implicit none
  integer, parameter :: sp = selected_real_kind(6, 37), dp = selected_real_kind(15, 307)
#ifdef SINGLE
  integer, parameter :: wp = sp
#else
  integer, parameter :: wp = dp
#endif
  integer, parameter :: terms = 24
  integer, parameter :: passes = 2
  logical, parameter :: chemistry = .false.
end module
