"""A small model of weighted sequences, whose lengths vary, for the tests of ringfold.train."""

import torch
import torch._dynamo  # An optimizer imports it, which would take each forked rank seconds.
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.testing import assert_close
from torch.utils.data import TensorDataset

from ringfold.train import global_mean

LONGEST = 6


def sequences(count):
    """Inputs, targets and each token's weight, which is 0 beyond the sequence's end."""
    generator = torch.Generator().manual_seed(count)
    inputs = torch.randn(count, LONGEST, 4, generator=generator)
    mask = torch.arange(LONGEST) < torch.randint(1, LONGEST + 1, (count, 1), generator=generator)
    weights = mask * (0.5 + torch.rand(count, 1, generator=generator))
    return TensorDataset(inputs, inputs.sum(2).sin(), weights)


def new_model(*middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 6), *middle, nn.Tanh(), nn.Linear(6, 1))


def sums(model, batch):
    inputs, targets, weights = batch
    return ((model(inputs)[..., 0] - targets).square() * weights).sum(), weights.sum()


def exact_loss(model, batch):
    return global_mean(*sums(model, batch))


def local_mean(model, batch):
    return torch.div(*sums(model, batch))


def sharded(model):
    mesh = init_device_mesh("cpu", (torch.distributed.get_world_size(),))
    fully_shard(model[0], mesh=mesh)
    return fully_shard(model, mesh=mesh)


def adam(model):
    return torch.optim.Adam(model.parameters(), 0.01)


def update(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def assert_alike(model, reference, part=lambda parameter: parameter):
    for ours, theirs in zip(model.parameters(), reference.parameters(), strict=True):
        ours = part(ours)
        assert_close(ours.full_tensor() if isinstance(ours, DTensor) else ours, part(theirs))
