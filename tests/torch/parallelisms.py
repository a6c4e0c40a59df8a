"""Each of PyTorch's ways to train on several ranks, against one process. Run it under torchrun.

Usage: parallelisms.py FOLDER [NAME ...]. Rank 0 prints the name of each that held on all ranks.
TEST_DEVICE=cuda trains on GPUs, which ranks share if there are too few.
"""

import copy
import os
import sys

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.distributed.checkpoint as checkpoint
from torch import nn
from torch.distributed import pipelining
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

DEVICE = os.environ.get("TEST_DEVICE", "cpu")
WIDTH = 12
SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def models(depth=2):
    """Two equal ones: for the ranks, and for the one process."""
    torch.manual_seed(0)
    layers = [layer for _ in range(depth) for layer in (nn.Linear(WIDTH, WIDTH), nn.Tanh())]
    model = nn.Sequential(*layers).to(DEVICE)
    return model, copy.deepcopy(model)


def batch(step):
    return torch.randn(12, WIDTH, generator=torch.Generator().manual_seed(step)).to(DEVICE)


def own(examples):
    return examples.chunk(dist.get_world_size())[dist.get_rank()]


def loss_of(outputs):
    return (outputs - 0.5).square().mean()


def whole(tensor):
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def assert_same_gradients(model, reference, **tolerance):
    for ours, theirs in zip(model.parameters(), reference.parameters(), strict=True):
        assert_close(whole(ours.grad), theirs.grad, **tolerance)


def train_side_by_side(model, reference, share=own, optimizer=None, **tolerance):
    optimizers = [
        optimizer or torch.optim.SGD(model.parameters(), 0.1, 0.9, foreach=False),
        torch.optim.SGD(reference.parameters(), 0.1, 0.9),
    ]
    for step in range(4):
        loss_of(model(share(batch(step)))).backward()
        loss_of(reference(batch(step))).backward()
        assert_same_gradients(model, reference, **tolerance)
        for each in optimizers:
            each.step()
            each.zero_grad()


def in_many_buckets(model, **options):
    return DistributedDataParallel(model, bucket_cap_mb=0.0005, **options)


@scenario
def ddp():
    model, reference = models()
    model.register_buffer("mask", torch.arange(3, device=DEVICE) == dist.get_rank())
    if dist.get_rank() != 0:
        nn.init.zeros_(model[0].weight)
    train_side_by_side(in_many_buckets(model), reference)
    assert model.mask.tolist() == [True, False, False]


class Branches(nn.Sequential):
    def forward(self, examples, branch):
        return self[2 * branch](examples)


@scenario
def ddp_with_unused_parameters():
    size = dist.get_world_size()
    model, reference = (Branches(*layers) for layers in models(size + 1))
    wrapped = in_many_buckets(model, find_unused_parameters=True)
    loss_of(wrapped(own(batch(0)), dist.get_rank())).backward()
    for rank, examples in enumerate(batch(0).chunk(size)):
        (loss_of(reference(examples, rank)) / size).backward()
    assert_same_gradients(model, reference)
    assert model[2 * size].weight.grad is None


@scenario
def ddp_join():
    model, reference = models()
    wrapped = in_many_buckets(model)
    size = dist.get_world_size()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with wrapped.join():
        for step in range(dist.get_rank() + 1):
            loss_of(wrapped(own(batch(step)))).backward()
            optimizer.step()
            optimizer.zero_grad()
    optimizer = torch.optim.SGD(reference.parameters(), 0.1)
    for step in range(size):
        for examples in batch(step).chunk(size)[step:]:
            (loss_of(reference(examples)) / size).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert_close(model.state_dict(), reference.state_dict())


@scenario
def ddp_no_sync():
    model, reference = models()
    wrapped = in_many_buckets(model)
    with wrapped.no_sync():
        loss_of(wrapped(own(batch(0)))).backward()
    loss_of(wrapped(own(batch(1)))).backward()
    for step in range(2):
        loss_of(reference(batch(step))).backward()
    assert_same_gradients(model, reference)


@scenario
def ddp_with_sparse_gradients():
    torch.manual_seed(0)
    model = nn.Embedding(9, 4, sparse=True, device=DEVICE)
    reference = copy.deepcopy(model)
    words = torch.tensor([0, 3, 3, 8, 3, 1, 0, 0, 5, 8, 1, 3], device=DEVICE)
    wrapped = DistributedDataParallel(model)
    loss_of(wrapped(own(words))).backward()
    loss_of(reference(words)).backward()
    assert_close(model.weight.grad.to_dense(), reference.weight.grad.to_dense())


@scenario
def ddp_fp16_hook():
    model, reference = models()
    wrapped = in_many_buckets(model)
    wrapped.register_comm_hook(None, default_hooks.fp16_compress_hook)
    train_side_by_side(wrapped, reference, rtol=0, atol=2e-4)


@scenario
def ddp_powersgd_hook():
    model, reference = models(3)
    wrapped = in_many_buckets(model)
    # At full rank, the factors lose nothing.
    state = powerSGD_hook.PowerSGDState(
        None, WIDTH, start_powerSGD_iter=2, min_compression_rate=0.1
    )
    wrapped.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    train_side_by_side(wrapped, reference, rtol=0, atol=1e-4)
    assert state.p_memory_dict


def sharded(model, *shape):
    mesh = init_device_mesh(DEVICE, shape, mesh_dim_names=("replicas", "shards")[-len(shape) :])
    for layer in model[::2]:
        fully_shard(layer, mesh=mesh)
    return fully_shard(model, mesh=mesh)


@scenario
def fsdp2():
    model, reference = models()
    train_side_by_side(sharded(model, dist.get_world_size()), reference)


@scenario
def hsdp():
    size = dist.get_world_size()
    for replicas in range(1, size + 1):
        if size % replicas == 0:
            model, reference = models()
            train_side_by_side(sharded(model, replicas, size // replicas), reference)


@scenario
def zero_redundancy_optimizer():
    model, reference = models(3)
    wrapped = in_many_buckets(model)
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.1, momentum=0.9)
    train_side_by_side(wrapped, reference, optimizer=optimizer)
    assert_close(model.state_dict(), reference.state_dict())


@scenario
def tensor_parallelism():
    model, reference = models()
    mesh = init_device_mesh(DEVICE, (dist.get_world_size(),))
    parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    train_side_by_side(model, reference, share=lambda examples: examples)


@scenario
def pipelines():
    rank, size = dist.get_rank(), dist.get_world_size()
    part = slice(2 * rank, 2 * rank + 2)
    for kind in (pipelining.ScheduleGPipe, pipelining.Schedule1F1B):
        model, reference = models(size)
        stage = pipelining.PipelineStage(model[part], rank, size, batch(0).device)
        schedule = kind(stage, n_microbatches=4, loss_fn=nn.functional.mse_loss)
        schedule.step(*[batch(0)] * (rank == 0), target=batch(1) if rank == size - 1 else None)
        nn.functional.mse_loss(reference(batch(0)), batch(1)).backward()
        assert_same_gradients(model[part], reference[part])


@scenario
def compiled_functional_collectives():
    group, size = dist.group.WORLD, dist.get_world_size()

    @torch.compile(fullgraph=True)
    def step(share):
        everything = functional.all_gather_tensor(share, 0, group)
        total = functional.all_reduce(share, "sum", group)
        mean = functional.reduce_scatter_tensor(everything, "avg", 0, group)
        swapped = functional.all_to_all_single(everything, None, None, group)
        return [functional.wait_tensor(each) for each in (everything, total, mean, swapped)]

    share = own(batch(0))
    expected = [batch(0), sum(batch(0).chunk(size)), share, share.repeat(size, 1)]
    assert_close(step(share.clone()), expected)


@scenario
def compiled_tensor_parallelism():
    model, reference = models()
    mesh = init_device_mesh(DEVICE, (dist.get_world_size(),))
    parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    train_side_by_side(compiled, reference, share=lambda examples: examples)


@scenario
def checkpoints():
    model, reference = models()
    state = sharded(model, dist.get_world_size()).state_dict()
    checkpoint.save(state, checkpoint_id=f"{sys.argv[1]}/now")
    checkpoint.async_save(state, checkpoint_id=f"{sys.argv[1]}/later").result()
    for name in ("now", "later"):
        loaded = {key: torch.zeros_like(value) for key, value in reference.state_dict().items()}
        checkpoint.load(loaded, checkpoint_id=f"{sys.argv[1]}/{name}")
        assert_close(loaded, dict(reference.state_dict()), rtol=0, atol=0)


@scenario
def objects():
    rank, size = dist.get_rank(), dist.get_world_size()
    everyone = [{"rank": each, "text": "é" * 5000 * each} for each in range(size)]
    dist.all_gather_object(gathered := [None] * size, everyone[rank])
    assert gathered == everyone
    dist.gather_object(everyone[rank], gathered := [None] * size if rank == 1 else None, dst=1)
    assert rank != 1 or gathered == everyone
    dist.scatter_object_list(share := [None], everyone if rank == 0 else None)
    assert share == [everyone[rank]]
    dist.broadcast_object_list(share, src=1)
    assert share == [everyone[1]]
    if rank == 0:
        dist.send_object_list(everyone, dst=1)
    elif rank == 1:
        dist.recv_object_list(received := [None] * size, src=0)
        assert received == everyone


if __name__ == "__main__":
    if DEVICE == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group("ringfold")
    for name in sys.argv[2:] or SCENARIOS:
        SCENARIOS[name]()
        dist.barrier()
        if dist.get_rank() == 0:
            print(name, flush=True)
