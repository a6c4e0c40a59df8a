! Every collective from Fortran, through the binding that the preprocessor picks.
#ifdef BINDING_mpi_f08
#define HANDLE(name) type(name)
#else
#define HANDLE(name) integer
#endif

module operations
#ifdef BINDING_mpi_f08
  use mpi_f08
#endif
  use, intrinsic :: iso_c_binding
  implicit none
  interface
    subroutine finalize_together() bind(c)
    end subroutine
  end interface
contains
  ! Writes the digits of the higher ranks after those of the lower.
#ifdef BINDING_mpi_f08
  subroutine append_digits(left_address, right_address, length, datatype)
    type(c_ptr), value :: left_address, right_address
    integer, pointer :: left, right
    integer :: length
    type(MPI_Datatype) :: datatype
    call c_f_pointer(left_address, left)
    call c_f_pointer(right_address, right)
#else
  subroutine append_digits(left, right, length, datatype)
    integer :: left, right, length, datatype
#endif
    right = left * 10**(int(log10(real(right))) + 1) + right
  end subroutine
end module

program collectives
  use operations
#if defined(BINDING_mpi_f08)
  use mpi_f08
#elif defined(BINDING_mpi)
  use mpi
#endif
  implicit none
#ifdef BINDING_mpif
  include 'mpif.h'
#endif
  HANDLE(MPI_Comm) :: comm
  integer :: rank, ranks, total, error, i, level

#ifdef BINDING_mpif
  call MPI_Init(error)
  level = MPI_THREAD_SINGLE
#else
  call MPI_Init_thread(MPI_THREAD_MULTIPLE, level, error)
  if (level /= MPI_THREAD_MULTIPLE) error stop 'threads'
#endif
  call finalize_together()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, comm, error)
  call MPI_Comm_rank(comm, rank, error)
  call MPI_Comm_size(comm, ranks, error)
  total = ranks * (ranks + 1) / 2
  error = -1

  call reduce_each_type()
  call reduce_to_shares()
  call copy_shares()
  call broadcast_derived_types()
  call reduce_with_own_operation()
  call reduce_in_threads()
  call keep_a_send_moving()

  call MPI_Barrier(comm, error)
  call check(.true., 'barrier')
#ifdef BINDING_mpi_f08
  call MPI_Barrier(comm)
#else
  call MPI_Barrier(comm, error)
#endif
  call MPI_Comm_free(comm, error)
  call check(comm == MPI_COMM_NULL, 'free')
  call MPI_Finalize(error)
  call check(.true., 'finalize')

  print '(a)', 'expect: MPI_Allreduce taken=205 passed=2', 'expect: MPI_Reduce taken=2 passed=0', &
    'expect: MPI_Reduce_scatter taken=2 passed=0', &
    'expect: MPI_Reduce_scatter_block taken=2 passed=0', 'expect: MPI_Bcast taken=2 passed=0', &
    'expect: MPI_Allgather taken=2 passed=0', 'expect: MPI_Alltoall taken=2 passed=0', &
    'expect: MPI_Barrier taken=2 passed=0'

contains

  ! The call before it must also have set the error code.
  subroutine check(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what
    if (.not. condition .or. error /= MPI_SUCCESS) error stop what
    error = -1
  end subroutine

  subroutine reduce_each_type()
    integer :: whole(2), least(2), place(2)
    double precision :: doubles(2)
    real :: singles(2), greatest(2)
    complex :: point(1)
    logical :: truths(2)

    whole = [rank + 1, -rank]
    call MPI_Allreduce(whole, least, 2, MPI_INTEGER, MPI_MIN, comm, error)
    call check(all(least == [1, 1 - ranks]), 'integers')
    doubles = [0.5d0, -2d0] * (rank + 1)
    call MPI_Allreduce(MPI_IN_PLACE, doubles, 2, MPI_DOUBLE_PRECISION, MPI_SUM, comm, error)
    call check(all(doubles == [0.5d0, -2d0] * total), 'doubles')
    point = cmplx(rank + 1, -1)
    call MPI_Allreduce(MPI_IN_PLACE, point, 1, MPI_COMPLEX, MPI_SUM, comm, error)
    call check(point(1) == cmplx(total, -ranks), 'complex numbers')
    truths = [.true., rank /= 1]
    call MPI_Allreduce(MPI_IN_PLACE, truths, 2, MPI_LOGICAL, MPI_LAND, comm, error)
    call check(truths(1) .and. .not. truths(2), 'logicals')
    place = [abs(rank - 1), rank]
    call MPI_Allreduce(MPI_IN_PLACE, place, 1, MPI_2INTEGER, MPI_MINLOC, comm, error)
    call check(all(place == [0, 1]), 'a location')

    singles = [real(rank), real(-rank)]
    call MPI_Reduce(singles, greatest, 2, MPI_REAL, MPI_MAX, 1, comm, error)
    call check(rank /= 1 .or. all(greatest == [ranks - 1, 0]), 'reduce')
    if (rank == 0) then
      call MPI_Reduce(MPI_IN_PLACE, singles, 2, MPI_REAL, MPI_MAX, 0, comm, error)
    else
      call MPI_Reduce(singles, greatest, 2, MPI_REAL, MPI_MAX, 0, comm, error)
    end if
    call check(rank /= 0 .or. all(singles == [ranks - 1, 0]), 'reduce in place')
  end subroutine

  subroutine reduce_to_shares()
    integer :: input(total), output(ranks), counts(ranks), expected(rank + 1)

    counts = [(i, i = 1, ranks)]
    expected = [((rank * (rank + 1) / 2 + i) * total, i = 1, rank + 1)]
    input = [(i * (rank + 1), i = 1, total)]
    call MPI_Reduce_scatter(input, output, counts, MPI_INTEGER, MPI_SUM, comm, error)
    call check(all(output(:rank + 1) == expected), 'uneven shares')
    call MPI_Reduce_scatter(MPI_IN_PLACE, input, counts, MPI_INTEGER, MPI_SUM, comm, error)
    call check(all(input(:rank + 1) == expected), 'uneven shares in place')

    input = [(i * (rank + 1), i = 1, total)]
    call MPI_Reduce_scatter_block(input, output, 1, MPI_INTEGER, MPI_SUM, comm, error)
    call check(output(1) == (rank + 1) * total, 'even shares')
    call MPI_Reduce_scatter_block(MPI_IN_PLACE, input, 1, MPI_INTEGER, MPI_SUM, comm, error)
    call check(input(1) == (rank + 1) * total, 'even shares in place')
  end subroutine

  subroutine copy_shares()
    integer :: input(ranks), output(ranks)

    input = [(10 * rank + i, i = 0, ranks - 1)]
    call MPI_Allgather(input, 1, MPI_INTEGER, output, 1, MPI_INTEGER, comm, error)
    call check(all(output == [(10 * i, i = 0, ranks - 1)]), 'allgather')
    output = rank
    call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, output, 1, MPI_INTEGER, comm, error)
    call check(all(output == [(i, i = 0, ranks - 1)]), 'allgather in place')
    call MPI_Alltoall(input, 1, MPI_INTEGER, output, 1, MPI_INTEGER, comm, error)
    call check(all(output == [(10 * i + rank, i = 0, ranks - 1)]), 'alltoall')
    call MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, input, 1, MPI_INTEGER, comm, error)
    call check(all(input == output), 'alltoall in place')
  end subroutine

  subroutine broadcast_derived_types()
    integer, volatile :: values(6)
    integer(MPI_ADDRESS_KIND) :: address(1)
    HANDLE(MPI_Datatype) :: layout

    values = [(merge(i, 0, rank == 0), i = 1, 6)]
    if (rank == 0) then
      call MPI_Bcast(values, 3, MPI_INTEGER, 0, comm, error)
    else
      call MPI_Type_vector(3, 1, 2, MPI_INTEGER, layout, error)
      call MPI_Type_commit(layout, error)
      call MPI_Bcast(values, 1, layout, 0, comm, error)
      call MPI_Type_free(layout, error)
    end if
    call check(rank == 0 .or. all(values == [1, 0, 2, 0, 3, 0]), 'a vector')

    call MPI_Get_address(values, address(1), error)
    call MPI_Type_create_hindexed(1, [6], address, MPI_INTEGER, layout, error)
    call MPI_Type_commit(layout, error)
    call MPI_Bcast(MPI_BOTTOM, 1, layout, 0, comm, error)
    call check(all(values == [(i, i = 1, 6)]), 'an absolute address')
    call MPI_Type_free(layout, error)
  end subroutine

  subroutine reduce_with_own_operation()
    HANDLE(MPI_Op) :: operation
    integer :: digits(1)

    call MPI_Op_create(append_digits, .false., operation, error)
    digits = rank + 1
    call MPI_Allreduce(MPI_IN_PLACE, digits, 1, MPI_INTEGER, operation, comm, error)
    call check(digits(1) == 123, 'an operation of its own')
    call MPI_Op_free(operation, error)
  end subroutine

  subroutine reduce_in_threads()
    HANDLE(MPI_Comm) :: copies(2)
    integer :: thread, turn, status, values(1)

    call MPI_Comm_dup(comm, copies(1), error)
    call MPI_Comm_dup(comm, copies(2), error)
    !$omp parallel do num_threads(2) private(turn, status, values) if (level == MPI_THREAD_MULTIPLE)
    do thread = 1, 2
      do turn = 1, 100
        values = 1000 * thread + turn
        call MPI_Allreduce(MPI_IN_PLACE, values, 1, MPI_INTEGER, MPI_SUM, copies(thread), status)
        if (values(1) /= ranks * (1000 * thread + turn)) error stop 'a thread'
      end do
    end do
    call MPI_Comm_free(copies(1), error)
    call MPI_Comm_disconnect(copies(2), error)
    call check(copies(2) == MPI_COMM_NULL, 'disconnect')
  end subroutine

  ! Rank 1 joins the collective only once it has the message.
  subroutine keep_a_send_moving()
    integer, parameter :: length = 2**22
    integer, allocatable, asynchronous :: message(:)
    integer :: received(1)
    HANDLE(MPI_Request) :: request

    allocate (message(length), source=merge(7, 0, rank == 0))
    request = MPI_REQUEST_NULL
    if (rank == 0) call MPI_Isend(message, length, MPI_INTEGER, 1, 0, comm, request, error)
    if (rank == 1) call MPI_Recv(message, length, MPI_INTEGER, 0, 0, comm, MPI_STATUS_IGNORE, error)
    received = count(message == 7)
    call MPI_Allreduce(MPI_IN_PLACE, received, 1, MPI_INTEGER, MPI_SUM, comm, error)
    call check(received(1) == 2 * length, 'a pending send')
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  end subroutine

end program
