"""The rank to blame is named, and the others can go on without it."""

import os
import signal
import socket
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch import ones
from torch.distributed import DistBackendError, ReduceOp
from torch.distributed.distributed_c10d import SHRINK_ABORT

import ringfold
from ranks import FORK, HANG, meet, run_ranks


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def killed(size, *ranks):
    return [-signal.SIGKILL if rank in ranks else 0 for rank in range(size)]


class Stopped:
    """One rank stops itself, and is killed once all the others are done."""

    def __init__(self, size):
        self.pid = FORK.Value("i", 0)
        self.started = FORK.Barrier(size)
        self.done = FORK.Barrier(size - 1)

    def stop(self):
        self.pid.value = os.getpid()
        meet(self.started)
        os.kill(os.getpid(), signal.SIGSTOP)

    def __enter__(self):
        meet(self.started)

    def __exit__(self, *_):
        if self.done.wait(HANG) == 0:
            os.kill(self.pid.value, signal.SIGKILL)


@pytest.mark.parametrize("transport", ["shm", "tcp"])
@pytest.mark.parametrize("victim", [0, 2])
def test_a_killed_rank_is_named_with_its_host(victim, transport, monkeypatch):
    monkeypatch.setenv("RINGFOLD_TRANSPORT", transport)

    def body(rank, size):
        with pytest.raises(DistBackendError, match=f"^rank {victim} .*peer_failed") as raised:
            for step in range(9):
                if (rank, step) == (victim, 3):
                    die()
                dist.all_reduce(ones(100_000))
        assert socket.gethostname() in str(raised.value)

    run_ranks(4, body, endings=killed(4, victim))


@pytest.mark.parametrize(
    "usual, odd, words",
    [
        (lambda: dist.all_reduce(ones(1000)), lambda: dist.all_reduce(ones(1001)), "1000 1001"),
        (lambda: dist.all_reduce(ones(8)), lambda: dist.all_reduce(ones(8).int()), "float32 int32"),
        (
            lambda: dist.all_reduce(ones(8)),
            lambda: dist.all_reduce(ones(8), ReduceOp.MAX),
            "sum max",
        ),
        (lambda: dist.all_reduce(ones(8)), dist.barrier, "all_reduce barrier"),
    ],
)
def test_the_rank_that_differs_is_named(usual, odd, words):
    told = FORK.Barrier(3)

    def body(rank, size):
        with pytest.raises(DistBackendError, match="^rank 1 .*mismatch") as raised:
            odd() if rank == 1 else usual()
        assert all(word in str(raised.value) for word in words.split()), raised.value
        meet(told)

    run_ranks(3, body)


def receive_from_the_next(group):
    dist.recv(ones(1), dist.get_rank() + 1, group)


@pytest.mark.parametrize(
    "wait",
    [
        dist.barrier,
        lambda group: dist.barrier(group, async_op=True).get_future().wait(),
        receive_from_the_next,
    ],
)
def test_a_stopped_rank_is_blamed_across_groups(wait):
    stopped = Stopped(3)

    def body(rank, size):
        # Rank 0 waits for rank 1, which is still waiting for rank 2 when rank 0 gives up.
        first = dist.new_group([0, 1], timeout=timedelta(seconds=1.5))
        second = dist.new_group([1, 2])
        if rank == 2:
            stopped.stop()
        if rank == 0:
            with stopped, pytest.raises(DistBackendError, match="^rank 2 .*timeout"):
                wait(first)
        else:
            watcher = threading.Thread(target=stopped.__exit__)
            stopped.__enter__()
            watcher.start()
            with pytest.raises(DistBackendError, match="^rank 2 "):
                wait(second)
            watcher.join()

    run_ranks(3, body, endings=killed(3, 2))


def test_another_thread_reads_the_flight_recorder_and_aborts_a_call():
    aborted = FORK.Barrier(2)

    def watchdog():
        deadline = time.monotonic() + HANG
        while "4321" not in "".join(ringfold.recent_calls()) and time.monotonic() < deadline:
            time.sleep(0.01)
        dist.group.WORLD.abort()

    def body(rank, size):
        dist.broadcast(ones(1234), 0)
        if rank == 0:
            threading.Thread(target=watchdog).start()
            with pytest.raises(DistBackendError, match="^rank 0 aborted"):
                dist.all_reduce(ones(4321))
            *_, finished, stuck = ringfold.recent_calls()
            assert "broadcast" in finished and "1234" in finished
            assert "all_reduce" in stuck and "4321" in stuck
        meet(aborted)

    run_ranks(2, body)


@pytest.mark.parametrize("peer", ["dead", "stopped"])
def test_destroying_a_group_gives_up_on_a_call_that_cannot_end(peer):
    stopped = Stopped(2)

    def body(rank, size, join):
        join()
        if rank == 1:
            die() if peer == "dead" else stopped.stop()
        work = dist.barrier(async_op=True)
        if peer == "dead":
            dist.destroy_process_group()
        else:
            with stopped:
                dist.destroy_process_group()
        with pytest.raises(DistBackendError, match="^rank 1 " if peer == "dead" else "destroyed"):
            work.wait()

    run_ranks(2, body, backend=None, timeout=100 * HANG, endings=killed(2, 1))


def sum_of(number, group=None):
    dist.all_reduce(data := torch.tensor([number]), group=group)
    return data.item()


def test_shrink_group_leaves_out_a_stopped_rank():
    stopped = Stopped(3)

    def body(rank, size):
        if rank == 1:
            stopped.stop()
        with stopped:
            work = dist.barrier(async_op=True)
            dist.shrink_group([1], shrink_flags=SHRINK_ABORT)
            with pytest.raises(DistBackendError, match="aborted"):
                work.wait()
            assert (dist.get_rank(), dist.get_world_size(), sum_of(rank + 1)) == (rank // 2, 2, 4)

    run_ranks(3, body, endings=killed(3, 1))


def test_the_survivors_find_each_other_without_the_store_and_ddp_goes_on():
    port = FORK.Value("i", 0)
    met = FORK.Barrier(4)

    def body(rank, size, _):
        if rank == 0:
            store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
            port.value = store.port
        meet(met)
        if rank != 0:
            store = dist.TCPStore("127.0.0.1", port.value)
        dist.init_process_group("ringfold", store=store, rank=rank, world_size=size)
        meet(met)
        if rank == 0:
            die()
        with pytest.raises(DistBackendError, match="^rank 0 "):
            dist.barrier()
        if rank == 2:
            die()
        ringfold.shrink()
        assert (dist.get_world_size(), sum_of(rank)) == (2, 1 + 3)
        assert sum_of(rank, dist.new_group()) == 1 + 3
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        model(torch.tensor([float(rank)])).backward()
        assert model.module.weight.grad.item() == 2

    run_ranks(4, body, backend=None, endings=killed(4, 0, 2))


def test_shrinking_frees_a_rank_that_waits_in_another_group():
    met = FORK.Barrier(4)

    def body(rank, size):
        healthy, doomed = dist.new_group([0, 1]), dist.new_group([1, 3])
        meet(met)
        if rank == 3:
            die()
        if rank == 0:
            with pytest.raises(DistBackendError, match="^rank 1 .*shrinking the default group"):
                dist.barrier(healthy)
        if rank == 1:
            with pytest.raises(DistBackendError, match="^rank 3 "):
                dist.barrier(doomed)
        ringfold.shrink()
        assert sum_of(rank) == 0 + 1 + 2

    run_ranks(4, body, endings=killed(4, 3))


@pytest.mark.parametrize("members", [None, [2, 3, 4]])
def test_ranks_keep_their_meaning_through_two_shrinks(members):
    met = FORK.Barrier(5)
    size_at_first = len(members or range(5))
    checked = {count: FORK.Barrier(count) for count in (size_at_first - 1, size_at_first - 2)}

    def body(rank, size):
        group = dist.new_group(members) if members else None
        left = list(members or range(size))
        meet(met)
        while rank in left and len(left) > size_at_first - 2:
            if rank == left.pop(0):
                die()
            group = ringfold.shrink(group)
            names = left if members else list(range(len(left)))
            assert dist.get_process_group_ranks(group) == names
            for name, first_name in zip(names, left, strict=True):
                dist.broadcast(data := torch.tensor([rank]), name, group)
                assert data.item() == first_name
            meet(checked[len(left)])

    run_ranks(5, body, endings=killed(5, *(members or [0, 1])[:2]))


@pytest.mark.parametrize("allowed", [False, True])
def test_a_minority_gives_up_on_a_silent_host_only_if_allowed(allowed):
    done = FORK.Barrier(2)

    def body(rank, size, join):
        os.environ["RINGFOLD_HOST_ID"] = f"host{rank}"
        join()
        if rank == 1 and allowed:
            ringfold.shrink(timeout=timedelta(seconds=0.2), allow_minority=True)
            assert dist.get_world_size() == 1
        elif rank == 1:
            with pytest.raises(DistBackendError, match="allow_minority"):
                ringfold.shrink(timeout=timedelta(seconds=0.2))
        meet(done)

    run_ranks(2, body, backend=None, timeout=100 * HANG)


def test_a_shrink_that_is_refused_ends_no_group():
    def body(rank, size):
        other = dist.new_group()
        for bad in ({"exclude": [rank]}, {"exclude": [size]}, {"timeout": timedelta(0)}):
            with pytest.raises(ValueError, match=next(iter(bad))):
                ringfold.shrink(**bad)
        assert sum_of(1, other) == sum_of(1) == size

    run_ranks(2, body)


def test_a_late_message_is_not_blamed_on_a_rank_that_is_slow_to_answer():
    pid = FORK.Value("i", 0)
    waiting, blamed = FORK.Barrier(2), FORK.Barrier(2)

    def body(rank, size):
        first = dist.new_group([0, 1], timeout=timedelta(seconds=1.5))
        second = dist.new_group([1, 2])
        if rank == 0:
            meet(waiting)
            threading.Timer(1.0, os.kill, (pid.value, signal.SIGSTOP)).start()
            threading.Timer(1.8, os.kill, (pid.value, signal.SIGCONT)).start()
            with pytest.raises(DistBackendError, match="^rank 2 is late"):
                receive_from_the_next(first)
            meet(blamed)
        elif rank == 1:
            pid.value = os.getpid()
            meet(waiting)
            dist.barrier(second)
        else:
            meet(blamed)
            dist.barrier(second)

    run_ranks(3, body)
