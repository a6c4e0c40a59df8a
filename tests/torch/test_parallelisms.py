"""Real training jobs, under real launchers."""

import sys

import pytest

from parallelisms import SCENARIOS
from ranks import HERE, LONG, run, sampled, torchrun


@pytest.mark.parametrize("size", sampled([2, 3], 2))
def test_each_matches_one_process_under_torchrun(size, tmp_path):
    names = sampled(SCENARIOS, 2)
    assert torchrun(size, "parallelisms.py", tmp_path, *names).stdout.split() == names


def test_mpirun_needs_no_variables(tmp_path):
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np", 4]
    on_loopback = ["--mca", "oob_tcp_if_include", "lo"]
    # Four ranks are the fewest that HSDP can both shard and replicate over.
    names = ["ddp", "hsdp"] if LONG else ["hsdp"]
    done = run(*mpirun, *on_loopback, sys.executable, HERE / "parallelisms.py", tmp_path, *names)
    assert done.stdout.split() == names
