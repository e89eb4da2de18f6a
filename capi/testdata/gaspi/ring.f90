! Fortran reaches GASPI through interfaces bound to the C names.
program ring
  use, intrinsic :: iso_c_binding
  implicit none
  interface
    integer(c_int) function gaspi_proc_init(timeout) bind(C)
      import
      integer(c_long), value :: timeout
    end function
    integer(c_int) function gaspi_proc_rank(rank) bind(C)
      import
      integer(c_short) :: rank
    end function
    integer(c_int) function gaspi_proc_num(count) bind(C)
      import
      integer(c_short) :: count
    end function
    integer(c_int) function gaspi_segment_use(segment, memory, size, group, timeout, description) bind(C)
      import
      integer(c_signed_char), value :: segment, group
      type(c_ptr), value :: memory
      integer(c_long), value :: size, timeout
      integer(c_int), value :: description
    end function
    integer(c_int) function gaspi_write_notify(local, from, rank, remote, to, size, id, value, queue, timeout) bind(C)
      import
      integer(c_signed_char), value :: local, remote, queue
      integer(c_long), value :: from, to, size, timeout
      integer(c_short), value :: rank
      integer(c_int), value :: id, value
    end function
    integer(c_int) function gaspi_notify_waitsome(segment, begin, count, found, timeout) bind(C)
      import
      integer(c_signed_char), value :: segment
      integer(c_int), value :: begin, count
      integer(c_int) :: found
      integer(c_long), value :: timeout
    end function
  end interface
  integer(c_long), parameter :: forever = -1, word = 8
  integer(c_signed_char), parameter :: zero = 0
  real(c_double), target, volatile, save :: cells(2)
  integer(c_short) :: me, ranks
  integer(c_int) :: found

  if (gaspi_proc_init(forever) /= 0) error stop 'init'
  if (gaspi_proc_rank(me) /= 0) error stop 'rank'
  if (gaspi_proc_num(ranks) /= 0) error stop 'num'
  cells = [real(me + 1, c_double), 0d0]
  if (gaspi_segment_use(zero, c_loc(cells), 2 * word, zero, forever, 0) /= 0) error stop 'use'
  if (gaspi_write_notify(zero, 0 * word, modulo(me + 1_c_short, ranks), zero, word, word, 7, 1, zero, forever) /= 0) &
    error stop 'write'
  if (gaspi_notify_waitsome(zero, 0, 10, found, forever) /= 0) error stop 'waitsome'
  if (found /= 7 .or. nint(cells(2)) /= modulo(me - 1_c_short, ranks) + 1) error stop 'wrong data'
end program
