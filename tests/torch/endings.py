"""Ends jobs carelessly, through the interpreter's real exit. Usage: endings.py ROUNDS

The first ending is repeated that often, and the others up to three times.
"""

import atexit
import contextlib
import gc
import os
import signal
import sys
import tempfile
import time

import torch
import torch.distributed as dist

from ranks import HANG

kept = []


def drops_its_work(rank):
    dist.all_reduce(torch.ones(500_000), async_op=True)


def leaves_callbacks_in_flight(rank):
    def slowly(future):
        time.sleep(0.01)
        dist.all_reduce(future.value()[0])

    for _ in range(3):
        dist.all_reduce(torch.ones(1000), async_op=True).get_future().then(slowly)


def leaves_what_another_rank_needs(rank):
    work = dist.all_reduce(data := torch.ones(500_000), async_op=True)
    assert rank == 0 or (work.wait() and (data == 2).all())


def leaves_calls_that_cannot_end(rank):
    if rank == 0:
        kept.extend([dist.barrier(async_op=True), dist.irecv(torch.ones(1), 1)])
        kept.append(dist.irecv(torch.ones(1), 1).get_future())


def crashes_with_a_callback_stuck_on_another_group(rank):
    other = dist.new_group()
    if rank == 0:
        sys.excepthook = lambda *_: None
        work = dist.barrier(async_op=True)
        work.get_future().then(lambda _: dist.barrier(other))
        dist.send(torch.ones(1), 1)
        raise ZeroDivisionError
    dist.recv(torch.ones(1), 0)
    with contextlib.suppress(dist.DistBackendError):
        dist.barrier()
        dist.recv(torch.ones(1), 0)


def crashes_while_the_other_waits(rank):
    sys.excepthook = lambda *_: os._exit(2) if rank == 1 else None
    if rank == 0:
        dist.barrier(async_op=True)
        raise ZeroDivisionError
    try:
        dist.recv(torch.ones(1), 0)
    except dist.DistBackendError:
        return
    raise AssertionError


def forks_a_child_that_exits(rank):
    dist.barrier(async_op=True).get_future().wait()
    kept.append(dist.irecv(torch.ones(1), 1 - rank))
    if (child := os.fork()) == 0:
        try:
            dist.barrier()
        except dist.DistBackendError as error:
            assert "forked child" in str(error)
            dist.destroy_process_group()
            sys.exit()
        raise AssertionError
    assert os.waitpid(child, 0)[1] == 0
    dist.send(torch.ones(1), 1 - rank)
    kept[0].wait()
    dist.barrier()


def calls_from_atexit(rank):
    dist.barrier(async_op=True).get_future().wait()


def last_call():
    dist.all_reduce(data := torch.ones(1), async_op=True).get_future().wait()
    assert data.item() == 2


ENDINGS = [
    drops_its_work,
    leaves_callbacks_in_flight,
    leaves_what_another_rank_needs,
    leaves_calls_that_cannot_end,
    crashes_with_a_callback_stuck_on_another_group,
    crashes_while_the_other_waits,
    forks_a_child_that_exits,
    calls_from_atexit,
]


def start(ending, rank, path):
    if child := os.fork():
        return child
    signal.alarm(HANG)
    if ending is calls_from_atexit:
        # It runs after the backend's own, which is registered later.
        atexit.register(last_call)
    dist.init_process_group("ringfold", f"file://{path}", rank=rank, world_size=2)
    ending(rank)
    sys.exit()


# Or each exit spends a second on collecting what importing PyTorch made.
gc.freeze()
folder = tempfile.mkdtemp()
for turn in range(int(sys.argv[1])):
    for ending in ENDINGS if turn < 3 else ENDINGS[:1]:
        path = f"{folder}/{ending.__name__}{turn}"
        children = [start(ending, rank, path) for rank in range(2)]
        codes = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
        assert codes == [ending.__name__.startswith("crashes"), 0], (ending.__name__, codes)
        if os.path.exists(path):
            os.remove(path)
os.rmdir(folder)
