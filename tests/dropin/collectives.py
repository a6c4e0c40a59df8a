"""Every collective from mpi4py, which loads MPI late and in a local scope."""

import ctypes
import os
import time
from array import array
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
ranks = range(size)
total = sum(ranks) + size
# Open MPI's plug-ins may bring it into the global scope.
assert MPI.get_vendor()[0] == "Open MPI" or not hasattr(ctypes.CDLL(None), "PMPI_Allreduce")


def use_every_collective(comm):
    values = array("d", [(rank + 1) * (peer + 0.5) for peer in ranks])
    sums = array("d", [total * (peer + 0.5) for peer in ranks])
    found = array("d", values)
    comm.Allreduce(MPI.IN_PLACE, found)
    assert found == sums
    found = array("d", values)
    comm.Reduce(values, found if rank == 1 else None, root=1)
    assert found == (sums if rank == 1 else values)
    for scatter in comm.Reduce_scatter_block, lambda *pair: comm.Reduce_scatter(*pair, [1] * size):
        share = array("d", [0])
        scatter(values, share)
        assert share[0] == sums[rank]

    found = array("i", [-1] * size)
    comm.Allgather(array("i", [rank]), found)
    assert list(found) == list(ranks)
    comm.Alltoall(array("i", [10 * rank + peer for peer in ranks]), found)
    assert list(found) == [10 * peer + rank for peer in ranks]
    if rank == 0:
        comm.Bcast(array("i", [4, 5]))
    else:
        found = array("i", [0, 0, 0])
        alternate = MPI.INT.Create_vector(2, 1, 2).Commit()
        comm.Bcast([found, 1, alternate])
        alternate.Free()
        assert list(found) == [4, 0, 5]
    comm.Barrier()
    comm.Free()


def keep_longer(left, right, _):
    if len(bytes(left).rstrip()) > len(bytes(right).rstrip()):
        right[:] = left


def finalize_together(*_):
    """See finalize_together.c."""
    arrivals = Path(os.environ["TEST_FOLDER"], "arrivals")
    with arrivals.open("a") as file:
        file.write("+")
    while arrivals.stat().st_size < size:
        time.sleep(0.001)


MPI.COMM_WORLD.Set_attr(MPI.Comm.Create_keyval(delete_fn=finalize_together), True)

with ThreadPoolExecutor(2) as pool:
    list(pool.map(use_every_collective, [world.Dup(), world.Dup()]))

word = bytearray((b"x" * (rank + 1)).ljust(size))
text = MPI.BYTE.Create_contiguous(size).Commit()
world.Allreduce(MPI.IN_PLACE, [word, 1, text], MPI.Op.Create(keep_longer, commute=True))
assert word == b"x" * size
text.Free()

# An object travels as its length and then its bytes.
assert world.bcast({"from": rank}, root=1) == {"from": 1}

# Rank 1 joins the collective only once it has the message.
length = 16 << 20
message = bytearray(b"m" * length if rank == 0 else length)
request = world.Isend(message, 1) if rank == 0 else MPI.REQUEST_NULL
if rank == 1:
    world.Recv(message, 0)
received = array("q", [message.count(b"m")])
world.Allreduce(MPI.IN_PLACE, received)
assert received[0] == 2 * length
request.Wait()
MPI.Finalize()

print("expect: MPI_Allreduce taken=3 passed=1")
print("expect: MPI_Bcast taken=4 passed=0")
for name in "Reduce", "Reduce_scatter", "Reduce_scatter_block", "Allgather", "Alltoall", "Barrier":
    print(f"expect: MPI_{name} taken=2 passed=0")
