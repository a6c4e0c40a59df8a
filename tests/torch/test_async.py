"""Works, futures, callbacks and threads."""

import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

from ranks import FORK, meet, on_ranks, run_ranks, same, values


def test_calls_return_at_once_and_advance_while_nobody_waits():
    step = FORK.Barrier(2)

    def body(rank, size):
        tensors = [torch.full((100_000,), float(i)) for i in range(5)]
        if rank == 1:
            meet(step)
            for tensor in tensors:
                dist.all_reduce(tensor)
            return meet(step)
        works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
        futures = [work.get_future() for work in works]
        assert not works[0].is_completed() and not futures[0].done()
        with pytest.raises(dist.DistBackendError, match="not finished in 20 ms"):
            works[0].wait(timedelta(milliseconds=20))
        meet(step)
        meet(step)
        for i in reversed(range(5)):
            assert works[i].wait() and works[i].is_completed()
            assert futures[i].value()[0] is tensors[i] and (tensors[i] == 2 * i).all()

    run_ranks(2, body)


@on_ranks(2, 3)
def test_collectives_in_callbacks_have_the_same_order_on_all_ranks(rank, size):
    # All calls look alike, so a wrong order would give wrong sums and no error.
    dawdle = random.Random(rank)

    def pause():
        time.sleep(dawdle.choice([0, 0, 0.001]))

    def again(future):
        pause()
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()

    futures = []
    for i in range(200):
        pause()
        future = dist.all_reduce(torch.tensor([i]), async_op=True).get_future()
        pause()
        futures.append(future.then(again).then(again))
    assert [future.wait()[0].item() for future in futures] == [i * size**3 for i in range(200)]


def test_a_callback_may_wait_for_its_own_work_and_a_later_one_and_may_raise():
    attached = FORK.Barrier(2)

    def body(rank, size):
        if rank == 1:
            meet(attached)
        first, second = (dist.all_reduce(torch.ones(1), async_op=True) for _ in range(2))
        waited = first.get_future().then(lambda _: first.wait() and second.wait())
        raised = first.get_future().then(lambda _: 1 / 0)
        if rank == 0:
            meet(attached)
        assert waited.wait()
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            raised.wait()
        dist.barrier()

    run_ranks(2, body)


@on_ranks(2)
def test_a_synchronous_call_starts_no_thread(rank, size):
    def threads():
        return set(os.listdir("/proc/self/task"))

    before = threads()
    for _ in range(100):
        dist.all_reduce(torch.ones(2))
    assert threads() <= before


@on_ranks(2)
def test_other_threads_run_during_any_wait(rank, size):
    side = dist.new_group()
    waits = [
        dist.barrier,
        lambda: dist.barrier(async_op=True).wait(),
        lambda: (dist.send if rank else dist.recv)(torch.ones(1), 1 - rank),
        dist.monitored_barrier,
    ]
    for wait in waits:
        # Rank 1 comes only after a thread of rank 0, which needs the GIL, has let it.
        helper = threading.Timer(0.05, dist.barrier, [side])
        helper.start()
        if rank == 1:
            helper.join()
        wait()
        helper.join()


@on_ranks(3)
def test_threads_use_groups_side_by_side(rank, size):
    def work(group):
        for count in range(0, 50_000, 1000):
            data = values(rank, count)
            dist.all_reduce(data, group=group, async_op=True).wait()
            dist.all_reduce(data, dist.ReduceOp.MAX, group=group)
            same(data, sum(values(r, count) for r in range(size)))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, [None, dist.new_group(), dist.new_group()]))


@on_ranks(2, 3)
def test_so_do_those_of_callbacks_that_are_attached_after_later_calls(rank, size):
    dawdle = random.Random(rank)

    def follow_with(number):
        def callback(_):
            dist.all_reduce(data := torch.tensor([number]))
            return data.item()

        return callback

    for _ in range(100):
        tensors = [torch.tensor([number]) for number in (1, 10)]
        time.sleep(dawdle.choice([0, 0.002]))
        works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
        futures = []
        for work, number in zip(works, (100, 1000), strict=True):
            time.sleep(dawdle.choice([0, 0, 0.002]))
            futures.append(work.get_future().then(follow_with(number)))
        sums = [future.wait() for future in futures] + [tensor.item() for tensor in tensors]
        assert sums == [size * number for number in (100, 1000, 1, 10)]
