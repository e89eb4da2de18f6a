! A program written for GPI-2's modules. It leans on the places where their kinds differ from C's types.
module operators
  use gaspi
  implicit none
contains
  function larger(left, right, out, state, count, element_size, timeout) result(res) bind(C)
    integer(gaspi_number_t), value :: count
    integer(c_int) :: left(count), right(count), out(count)
    type(c_ptr), value :: state
    integer(gaspi_size_t), value :: element_size
    integer(gaspi_timeout_t), value :: timeout
    integer(gaspi_return_t) :: res
    out = max(left, right)
    res = merge(GASPI_SUCCESS, GASPI_ERROR, element_size == 4 .and. timeout == GASPI_BLOCK .and. .not. c_associated(state))
  end function
end module

program ring
  use gaspi
  use gaspi_ext
  use operators
  implicit none
  integer(gaspi_size_t), parameter :: word = 8
  integer(gaspi_segment_id_t), parameter :: high = -56 ! segment 200
  type(gaspi_config_t) :: config
  type(c_ptr) :: memory
  real(c_double), pointer, volatile :: cells(:)
  integer(gaspi_rank_t) :: me, ranks, right
  integer(gaspi_rank_t), target :: members(16)
  integer(gaspi_queue_id_t) :: queue
  integer(gaspi_segment_id_t), target :: segments(1) = high
  integer(gaspi_offset_t), target :: from(1) = 0, to(1) = 2 * word, sizes(1) = word
  integer(gaspi_number_t) :: found, number, level
  integer(gaspi_atomic_value_t) :: old
  integer(gaspi_time_t) :: before, after
  integer(gaspi_long) :: bytes
  integer(c_int), target :: mine(1), most(1)
  character(kind=c_char, len=64) :: name, description

  call ok(gaspi_config_get(config))
  if (c_sizeof(config) /= 144 .or. config%dev_config%params_tcp%tcp_port /= 19000) error stop 'layout'
  if (config%queue_num /= 8 .or. config%build_infrastructure /= GASPI_TOPOLOGY_STATIC) error stop 'defaults'
  config%allreduce_elem_max = 300
  call ok(gaspi_config_set(config))
  call ok(gaspi_proc_init(timeout_ms=GASPI_BLOCK))
  call ok(gaspi_allreduce_elem_max(number))
  if (number /= 300) error stop 'configuration'
  call ok(gaspi_proc_rank(me))
  call ok(gaspi_proc_num(ranks))
  right = modulo(me + 1_gaspi_rank_t, ranks)
  call ok(gaspi_proc_ping(right, GASPI_BLOCK))
  call ok(gaspi_group_ranks(GASPI_GROUP_ALL, c_loc(members)))
  if (members(me + 1) /= me) error stop 'members'
  call ok(gaspi_queue_create(queue, GASPI_BLOCK))
  if (queue /= 8) error stop 'queue'

  call ok(gaspi_segment_create(high, 4 * word, GASPI_GROUP_ALL, GASPI_BLOCK, GASPI_MEM_INITIALIZED))
  call ok(gaspi_segment_ptr(high, memory))
  call c_f_pointer(memory, cells, [4])
  cells(1) = me + 1
  call ok(gaspi_write_list(1, c_loc(segments), c_loc(from), right, c_loc(segments), c_loc(to), c_loc(sizes), queue, GASPI_BLOCK))
  call ok(gaspi_write_notify(high, 0 * word, right, high, word, word, 7, 1, queue, GASPI_BLOCK))
  call ok(gaspi_notify_waitsome(high, 0, 10, found, GASPI_BLOCK))
  if (found /= 7 .or. any(nint(cells(2:3)) /= modulo(me - 1_gaspi_rank_t, ranks) + 1)) error stop 'wrong data'
  call ok(gaspi_wait(queue, GASPI_BLOCK))
  call ok(gaspi_atomic_fetch_add(high, 3 * word, right, 5_gaspi_atomic_value_t, old, GASPI_BLOCK))
  if (old /= 0) error stop 'atomic'
  if (gaspi_wait(15_gaspi_queue_id_t, GASPI_TEST) /= GASPI_ERR_INV_QUEUE) error stop 'code'

  call ok(gaspi_time_get(before))
  if (gaspi_notify_waitsome(high, 8, 1, found, 20) /= GASPI_TIMEOUT) error stop 'timeout'
  call ok(gaspi_time_get(after))
  if (after - before < 19) error stop 'time'

  mine = me
  call ok(gaspi_allreduce_user(c_loc(mine), c_loc(most), 1, 4_gaspi_size_t, c_funloc(larger), c_null_ptr, GASPI_GROUP_ALL, -1))
  if (most(1) /= ranks - 1) error stop 'operator'
  call ok(gaspi_allreduce(c_loc(most), c_loc(mine), 1, GASPI_OP_SUM, GASPI_TYPE_INT, GASPI_GROUP_ALL, GASPI_BLOCK))
  if (mine(1) /= ranks * (ranks - 1)) error stop 'sum'

  call ok(gaspi_statistic_counter_info(0, number, name, description, level))
  call ok(gaspi_statistic_counter_get(0, 0, number))
  call ok(gaspi_statistic_counter_get(0, 0, bytes))
  if (name(:14) /= 'bytes_written' // c_null_char .or. number /= 16 .or. bytes /= 16) error stop 'counter'
  call gaspi_printf('100%s done' // c_new_line // c_null_char)
  call ok(gaspi_proc_term(GASPI_BLOCK))
contains
  subroutine ok(code)
    integer(gaspi_return_t), intent(in) :: code
    if (code /= GASPI_SUCCESS) error stop code
  end subroutine
end program
