"""Signals, fork and exit."""

import os
import signal
import sys

import pytest
import torch
import torch.distributed as dist

from ranks import FORK, HERE, LONG, meet, on_ranks, run, run_ranks


def signal_soon(handler):
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)


def behind_another():
    dist.barrier(async_op=True)
    dist.barrier()


def watched_receive():
    work = dist.irecv(torch.ones(1), 1)
    work.get_future()
    work.wait()


def destroy_with_a_call_in_flight():
    dist.barrier(async_op=True)
    dist.destroy_process_group()


WAITS = {
    "call": dist.barrier,
    "work": lambda: dist.barrier(async_op=True).wait(),
    "queued": behind_another,
    "receive": lambda: dist.recv(torch.ones(1), 1),
    "watched": watched_receive,
    "monitored": dist.monitored_barrier,
    "destroy": destroy_with_a_call_in_flight,
}


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_interrupts_a_wait_and_the_other_ranks_learn_why(wait):
    interrupted = FORK.Barrier(2)

    def body(rank, size):
        if rank == 0:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            signal_soon(lambda *_: os.kill(os.getpid(), signal.SIGINT))
            with pytest.raises(KeyboardInterrupt):
                WAITS[wait]()
        meet(interrupted)
        with pytest.raises(dist.DistBackendError, match="^rank 0 .* interrupted"):
            dist.recv(torch.ones(1), 1 - rank)

    run_ranks(2, body)


@on_ranks(2, backend=None)
def test_ctrl_c_interrupts_the_start(rank, size, join):
    if rank == 0:
        signal_soon(signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            join()


@on_ranks(2)
def test_a_harmless_signal_breaks_no_wait_and_its_handler_may_call_collectives(rank, size):
    side = dist.new_group()
    if rank == 0:
        signal_soon(lambda *_: dist.barrier(side))
    else:
        dist.barrier(side)
    dist.all_reduce(data := torch.ones(1))
    assert data.item() == size


@on_ranks(2)
def test_data_loader_workers_do_not_disturb_the_group(rank, size):
    dist.barrier(async_op=True).get_future().wait()
    FORK.current_process()._config["daemon"] = False
    loader = torch.utils.data.DataLoader(range(8), batch_size=2, num_workers=2)
    for step, batch in enumerate(loader):
        dist.all_reduce(batch, async_op=True).wait()
        assert batch.tolist() == [4 * step, 4 * step + 2]


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_scripts_that_destroy_nothing_exit_cleanly(transport):
    rounds = 100 if LONG else 1
    done = run(sys.executable, HERE / "endings.py", rounds, env={"RINGFOLD_TRANSPORT": transport})
    assert done.stderr == ""
