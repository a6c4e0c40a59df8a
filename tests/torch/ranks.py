"""Real ranks for tests. They are forked, since importing PyTorch takes seconds."""

import functools
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

# Only a hang lasts this long.
HANG = 120
HERE = Path(__file__).parent
LONG = "TEST_LONG" in os.environ
FORK = multiprocessing.get_context("fork")

os.environ["RINGFOLD_IFNAME"] = os.environ["GLOO_SOCKET_IFNAME"] = "lo"
# OpenMP's threads do not survive a fork.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


def run_ranks(size, body, *, backend="ringfold", timeout=HANG, endings=None, **init):
    """Runs body(rank, size) in each rank. With no backend, it joins by its third argument."""

    def rank_main(rank, folder):
        def join(backend="ringfold"):
            dist.init_process_group(
                backend,
                init_method=f"file://{folder}/store",
                rank=rank,
                world_size=size,
                timeout=timedelta(seconds=timeout),
                **init,
            )

        if backend is None:
            return body(rank, size, join)
        join(backend)
        body(rank, size)
        dist.destroy_process_group()

    with tempfile.TemporaryDirectory() as folder:
        processes = [FORK.Process(target=rank_main, args=(rank, folder)) for rank in range(size)]
        deadline = time.monotonic() + 2 * HANG
        try:
            for process in processes:
                process.start()
            for process in processes:
                process.join(max(deadline - time.monotonic(), 0))
            assert [process.exitcode for process in processes] == (endings or [0] * size)
        finally:
            for process in processes:
                process.kill()


def on_ranks(*sizes, **options):
    """Makes a test of a function of (rank, size)."""

    def decorate(body):
        @functools.wraps(body)
        def test():
            for size in sizes:
                run_ranks(size, body, **options)

        del test.__wrapped__
        return test

    return decorate


def sampled(cases, one_in):
    """All of them under TEST_LONG, and otherwise a share that TEST_SEED picks, in their order."""
    cases = list(cases)
    if LONG:
        return cases
    generator = random.Random(int(os.environ.get("TEST_SEED", 20091)))
    picked = generator.sample(range(len(cases)), -(-len(cases) // one_in))
    return [cases[index] for index in sorted(picked)]


def meet(barrier):
    """For a FORK.Barrier, by which ranks wait for each other behind the backend's back."""
    barrier.wait(HANG)


def run(*command, env=None, expect=0):
    done = subprocess.run(
        [str(word) for word in command],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=5 * HANG,
    )
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def torchrun(size, script, *arguments, env=None):
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={size}"]
    on_loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return run(*launcher, *on_loopback, HERE / script, *arguments, env=env)


def values(rank, *shape, dtype=torch.float32):
    """Small whole numbers that differ by rank and by position, so that results are exact."""
    generator = torch.Generator().manual_seed(rank)
    numbers = torch.randint(0, 2 if dtype == torch.bool else 5, (2, *shape), generator=generator)
    return (numbers[0] + 1j * numbers[1] if dtype.is_complex else numbers[0].clone()).to(dtype)


def same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
