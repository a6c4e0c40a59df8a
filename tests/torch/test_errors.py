"""Bad arguments, and ranks that disagree, are late or die."""

import os
import resource
import signal
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch import ones
from torch.distributed import DistBackendError, ReduceOp

import ringfold
from ranks import FORK, HANG, meet, on_ranks, run_ranks
from test_collectives import all_gather_single, reduce_scatter_single


def backend():
    return dist.group.WORLD._get_backend(torch.device("cpu"))


def freed():
    tensor = ones(4)
    tensor.untyped_storage().resize_(0)
    return tensor


BAD_CALLS = [
    (ValueError, "root is 2, but", lambda: dist.broadcast(ones(1), 2)),
    (ValueError, "root is -1, but", lambda: dist.reduce(ones(1), -1)),
    (ValueError, "root is 7, but", lambda: dist.gather(ones(1), None, 7)),
    (ValueError, "destination is 2, but", lambda: dist.isend(ones(1), 2)),
    (ValueError, "source is -1, but", lambda: dist.irecv(ones(1), -1)),
    (ValueError, "tag is -1", lambda: dist.irecv(ones(1), tag=-1)),
    (ValueError, "5 elements, but 2 shares of 2", lambda: all_gather_single(ones(5), ones(2))),
    (ValueError, "3 elements, but 2 shares of 2", lambda: reduce_scatter_single(ones(2), ones(3))),
    (ValueError, "3 tensors, for 2 ranks", lambda: dist.all_gather([ones(1)] * 3, ones(1))),
    (ValueError, "2 elements in the input but 1", lambda: dist.all_gather([ones(1)] * 2, ones(2))),
    (ValueError, "cannot share evenly", lambda: dist.all_to_all_single(ones(3), ones(3))),
    (
        ValueError,
        "do not add up",
        lambda: dist.all_to_all_single(ones(2), ones(2), [3, -1], [1, 1]),
    ),
    (ValueError, "no dimension", lambda: dist.all_to_all_single(ones(()), ones(()))),
    (ValueError, "share memory", lambda: dist.all_reduce(ones(1).expand(3))),
    (ValueError, "storage was freed", lambda: dist.all_reduce(freed())),
    (ValueError, "one tensor", lambda: dist.group.WORLD.allreduce([ones(1), ones(1)])),
    (ValueError, "is on meta", lambda: backend().allreduce([ones(1, device="meta")])),
    (ValueError, "by max", lambda: dist.all_reduce(ones(1).to_sparse(), ReduceOp.MAX)),
    (TypeError, "Double, but .* Float", lambda: all_gather_single(ones(2).double(), ones(1))),
    (TypeError, "average .* Long", lambda: dist.all_reduce(ones(1).long(), ReduceOp.AVG)),
    (TypeError, "bit_or .* Float", lambda: dist.all_reduce(ones(1), ReduceOp.BOR, async_op=True)),
    (TypeError, "sum .* Float8", lambda: dist.all_reduce(ones(1).to(torch.float8_e5m2))),
    (TypeError, "max .* Complex", lambda: backend().reduce(ones(1) * 1j, 0, ReduceOp.MAX)),
    (TypeError, "must be dense", lambda: backend().broadcast(ones(1).to_sparse(), 0)),
]


@on_ranks(2)
def test_bad_arguments_raise_before_any_data_moves(rank, size):
    before = ringfold.statistics()
    for kind, text, call in BAD_CALLS:
        with pytest.raises(kind, match=text):
            call()
    assert ringfold.statistics() == before
    dist.all_reduce(data := ones(1))
    assert data.item() == size


@on_ranks(2)
def test_a_rank_that_alone_was_refused_is_not_paired_with_the_wrong_call(rank, size):
    if rank == 0:
        with pytest.raises(ValueError):
            dist.all_reduce(ones(1).expand(3))
    with pytest.raises(DistBackendError, match="mismatch"):
        dist.all_reduce(ones(3))


@on_ranks(2)
def test_an_error_reaches_the_wait_the_future_and_later_calls_whole(rank, size):
    work = dist.all_reduce(ones(1000 + rank), async_op=True)
    chained = work.get_future().then(lambda future: future.value())
    messages = set()
    for wait in (work.get_future().wait, work.wait, dist.barrier):
        with pytest.raises(DistBackendError, match=r"^rank \d.*(1000.*1001|1001.*1000)") as raised:
            wait()
        messages.add(str(raised.value))
    (message,) = messages
    with pytest.raises(RuntimeError) as raised:
        chained.wait()
    assert message in str(raised.value) and work.is_completed()


@on_ranks(2)
def test_sparse_tensors_of_different_shapes(rank, size):
    with pytest.raises(DistBackendError, match=r"shape \[4\].*shape \[3\]"):
        dist.all_reduce(ones(3 + rank).to_sparse())


@on_ranks(3, endings=[0, -signal.SIGKILL, 0])
def test_ddp_names_a_rank_that_died(rank, size):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    with pytest.raises(RuntimeError, match="rank 1 .*peer_failed"):
        for step in range(5):
            if (rank, step) == (1, 3):
                os.kill(os.getpid(), signal.SIGKILL)
            model(ones(4)).backward()


@pytest.mark.parametrize("way", ["group", "call", "set", "variable", "receive"])
def test_timeouts(way):
    failed = FORK.Barrier(2)
    short = timedelta(milliseconds=200)

    def body(rank, size, join):
        if way == "variable":
            os.environ["RINGFOLD_TIMEOUT"] = "3s"
            meet(failed)
        join()
        group = dist.new_group(timeout=short if way in ("group", "receive") else None)
        if way == "set":
            group.set_timeout(short)
        options = dist.BarrierOptions()
        options.device = torch.device("cpu")
        if way == "call":
            options.timeout = short
        if rank == 0:
            with pytest.raises(DistBackendError, match="^rank 1 .* timeout "):
                dist.recv(ones(1), 1, group) if way == "receive" else group.barrier(options).wait()
        meet(failed)

    run_ranks(2, body, backend=None, timeout=30 * 60 if way == "variable" else 120)


def test_abort_ends_the_waits_of_all_ranks_and_spares_other_groups():
    posted = FORK.Barrier(3)

    def body(rank, size):
        group = dist.new_group()
        # Rank 1 never joins the barrier.
        works = [dist.irecv(ones(1), (rank + 1) % size, group)]
        works += [dist.barrier(group, async_op=True)] if rank != 1 else []
        meet(posted)
        if rank == 2:
            group.abort()
        for work in works:
            with pytest.raises(DistBackendError, match="^rank 2 aborted"):
                work.wait()
        dist.barrier()

    run_ranks(3, body)


@pytest.mark.parametrize("wait_all, text", [(False, "Rank 1 failed"), (True, "Ranks 1, 3 failed")])
def test_the_monitored_barrier_tells_every_rank_who_is_missing(wait_all, text):
    over = FORK.Barrier(4)

    def body(rank, size):
        dist.monitored_barrier(wait_all_ranks=wait_all)
        late = rank % 2 == 1
        if late:
            meet(over)
        with pytest.raises(DistBackendError, match=text):
            dist.monitored_barrier(timeout=timedelta(seconds=2), wait_all_ranks=wait_all)
        if not late:
            meet(over)

    run_ranks(4, body)


@on_ranks(2)
def test_a_rank_without_memory_for_a_copy_is_not_paired_with_the_wrong_call(rank, size):
    if rank == 0:
        strided = torch.empty(1 << 30, dtype=torch.uint8)[::2]
        with open("/proc/self/statm") as usage:
            room = int(usage.read().split()[0]) * resource.getpagesize() + (200 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (room, room))
        with pytest.raises(RuntimeError, match="allocate"):
            dist.all_reduce(strided)
    with pytest.raises(DistBackendError, match="^rank 0 aborted.*allocate"):
        dist.all_reduce(ones(1))


@on_ranks(2)
def test_the_timeout_of_a_message_runs_only_while_it_is_waited_for(rank, size):
    group = dist.new_group(timeout=timedelta(milliseconds=100))
    work = dist.irecv(data := torch.zeros(1), 0, group) if rank == 1 else None
    time.sleep(0.5)
    dist.barrier()
    work = work or dist.isend(data := ones(1), 1, group)
    assert work.wait(timedelta(seconds=HANG)) and data.item() == 1
    if rank == 1:
        with pytest.raises(DistBackendError, match="^rank 0 did not send .* timeout "):
            dist.irecv(data, 0, group).get_future().wait()
    dist.barrier()
