"""Making, mixing and ending process groups."""

import gc
import os
import time

import pytest
import torch
import torch.distributed as dist

import ringfold
from ranks import HANG, on_ranks, run_ranks


def members(group=None):
    gathered = [None] * dist.get_world_size(group)
    dist.all_gather_object(gathered, dist.get_rank(), group)
    return gathered


@on_ranks(4)
def test_overlapping_groups(rank, size):
    for ranks in ([0, 1, 3], [1, 2], [1, 2], [2], [0, 1, 2, 3]):
        group = dist.new_group(ranks)
        if rank in ranks:
            assert members(group) == ranks and dist.get_backend(group) == "ringfold"
            dist.destroy_process_group(group)
    if rank != 1:
        assert members(dist.new_group([0, 2, 3], use_local_synchronization=True)) == [0, 2, 3]


@on_ranks(4)
def test_split(rank, size):
    world = dist.group.WORLD
    part = world.split_group([3, 1] if rank % 2 else [0, 2], group_name="part")
    shares = [torch.empty(1) for _ in range(2)]
    part.allgather([shares], [torch.tensor([rank + 0.0])]).wait()
    assert torch.cat(shares).tolist() == ([3, 1] if rank % 2 else [0, 2])
    if torch.__version__ >= "2.15":
        most = dist.split_group(split_ranks=[[0, 1, 3]])
        assert rank == 2 or members(most) == [0, 1, 3]


@on_ranks(3, device_id=torch.device("cpu", 0))
def test_groups_of_a_world_that_is_bound_to_a_device(rank, size):
    group = dist.new_group([0, 2])
    assert rank == 1 or members(group) == [0, 2]


@pytest.mark.parametrize("outer, inner", [("gloo", "ringfold"), ("cpu:ringfold", "gloo")])
def test_backends_mix(outer, inner):
    def body(rank, size):
        group = dist.new_group([0, 2], backend=inner)
        assert members() == [0, 1, 2]
        if rank != 1:
            assert members(group) == [0, 2]
            ours, theirs = (group, None) if inner == "ringfold" else (None, group)
            assert ringfold.statistics(ours).calls >= 2
            with pytest.raises(ValueError, match="does not use ringfold"):
                ringfold.statistics(theirs)
        dist.barrier()

    run_ranks(3, body, backend=outer)


def test_debug_wrapper_and_ddp():
    def body(rank, size, join):
        dist.set_debug_level(dist.DebugLevel.DETAIL)
        join()
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
        model(torch.tensor([rank + 1.0])).backward()
        assert model.module.weight.grad.item() == 1.5 and members(dist.new_group()) == [0, 1]
        assert ringfold.statistics().calls > 0
        dist.destroy_process_group()

    run_ranks(2, body, backend=None)


def test_starting_again_on_one_store_leaves_nothing_behind(tmp_path):
    def held():
        return [len(os.listdir(f"/proc/self/{kind}")) for kind in ("fd", "task")]

    def body(rank, size, _):
        store = dist.FileStore(str(tmp_path / "store"))
        before = None
        for _ in range(4):
            dist.init_process_group("ringfold", store=store, rank=rank, world_size=size)
            kept = dist.group.WORLD
            for group in (kept, dist.new_group()):
                dist.barrier(group, async_op=True).get_future().wait()
            # It finishes what nobody waited for.
            dist.all_reduce(data := torch.ones(100_000), async_op=True)
            dist.destroy_process_group()
            assert (data == size).all()
            with pytest.raises(dist.DistBackendError, match="destroyed"):
                kept.allreduce([data]).wait()
            gc.collect()
            deadline = time.monotonic() + HANG
            while before and any(now > then for now, then in zip(held(), before, strict=True)):
                assert time.monotonic() < deadline
                time.sleep(0.01)
            before = before or held()

    run_ranks(2, body, backend=None)


def test_a_job_restarts_on_the_same_store_with_other_ranks(tmp_path):
    def body(rank, size, _):
        os.environ["TORCHELASTIC_RESTART_COUNT"] = str(rank)
        store = dist.FileStore(str(tmp_path / "store"))
        dist.init_process_group("ringfold", store=store, rank=rank, world_size=size)
        assert members() == list(range(size))
        os._exit(0)

    for size in (1, 3, 2, 3):
        run_ranks(size, body, backend=None)


def test_two_replaced_names_make_one_backend():
    def body(rank, size, join):
        ringfold.replace("gloo", "nccl")
        join("cpu:gloo,cuda:nccl")
        assert members() == members(dist.new_group()) == [0, 1] and ringfold.statistics().calls > 0

    run_ranks(2, body, backend=None, device_id=torch.device("cpu", 0))
