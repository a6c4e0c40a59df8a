"""Five checks that data-parallel training of a model is what one worker would do."""

import copy
import dataclasses
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.tensor import DTensor
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import DataLoader

from ._batches import Loader
from ._check_arithmetic import Arithmetic
from ._check_performance import Goal, check_performance
from ._check_sampler import check_sampler, find_stoppage
from ._check_state import check_state
from ._data import Data
from ._ranks import gather
from ._subject import CheckResult, Subject


def _plain_sgd(model: nn.Module) -> Optimizer:
    return torch.optim.SGD(model.parameters(), lr=0.01)


def _require_plain(model: nn.Module) -> None:
    if any(isinstance(module, DistributedDataParallel) for module in model.modules()) or any(
        isinstance(parameter, DTensor) for parameter in model.parameters()
    ):
        raise TypeError(
            "the checks compare with one worker: give the model as it is before DDP or FSDP, "
            "and as `wrap` the function that applies them"
        )
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise ValueError("the model has no parameter to train")


def _require_alike(facts: dict[str, object]) -> None:
    everyone = gather(facts)
    for rank, theirs in enumerate(everyone):
        for name in everyone[0] | theirs:
            if (first := everyone[0].get(name)) != theirs.get(name):
                raise ValueError(
                    f"{name} is {first} on rank 0, but {theirs.get(name)} on rank {rank}"
                )


def _tensors_of(model: nn.Module) -> dict[str, torch.Tensor]:
    return {**dict(model.named_parameters()), **dict(model.named_buffers())}


def _copy_of_rank_0(model: nn.Module) -> nn.Module:
    model = copy.deepcopy(model)
    model.zero_grad()
    for tensor in _tensors_of(model).values():
        values = tensor.detach().contiguous()
        dist.broadcast(values, 0)
        tensor.detach().copy_(values)
    return model


def run_checks(
    model: nn.Module,
    loader: DataLoader[Any] | Loader,
    loss: Callable[..., torch.Tensor],
    *,
    wrap: Callable[[nn.Module], nn.Module] = DistributedDataParallel,
    optimizer: Callable[[nn.Module], Optimizer] = _plain_sgd,
    schedule: Callable[[Optimizer], LRScheduler] | None = None,
    scaler: Callable[[], torch.amp.GradScaler] | None = None,
    start_epoch: Callable[[int], object] | None = None,
    filler: Any = None,
    lockstep: bool = False,
    tolerance: float | None = None,
    steps: int = 20,
    quality: Callable[[Any], float] | None = None,
    target_quality: float | None = None,
    max_epochs: int = 10,
) -> list[CheckResult]:
    """Collective over the default group; all ranks get the same five results, in order.

    `loss(model, batch)` returns what the training loop calls backward() on. The checks train
    copies of `model`, through `wrap` and without, and leave it as it was.

    A fault in the training is a result that has not passed. Bad arguments, and ranks that differ in
    them, raise TypeError or ValueError. While it runs it swaps the default group, so no other
    thread may use that. docs/pytorch-training.md describes the options.
    """
    if not dist.is_initialized():
        raise ValueError("the checks need a process group: call init_process_group() first")
    _require_plain(model)
    data = Data(loader, start_epoch, filler, lockstep)
    _require_alike(
        {
            "lockstep": lockstep,
            "steps": steps,
            "max_epochs": max_epochs,
            "tolerance": str(tolerance),
            "target_quality": str(target_quality),
            "quality": "unset" if quality is None else "set",
            **{name: (tuple(one.shape), one.dtype) for name, one in _tensors_of(model).items()},
        }
    )
    for name, count in (("steps", steps), ("max_epochs", max_epochs)):
        if count < 1:
            raise ValueError(f"{name} is {count}, but must be 1 or more")
    if tolerance is not None and not 0 < tolerance < math.inf:
        raise ValueError(f"tolerance is {tolerance}, but must be finite, and more than 0")
    goal = None
    if quality is not None and target_quality is not None:
        goal = Goal(quality, target_quality, max_epochs)
    elif quality is not None or target_quality is not None:
        raise ValueError("quality and target_quality need each other")
    data.require_one_dataset()

    start = _copy_of_rank_0(model)
    own_group, _ = dist.new_subgroups(1)
    subject = Subject(start, data, loss, wrap, optimizer, schedule, scaler, steps, own_group)
    try:
        with data.borrowed(), torch.enable_grad():
            places = data.places()
            stoppage = find_stoppage(data)
            arithmetic = Arithmetic(subject, tolerance)
            results = [
                arithmetic.check_gradients(),
                check_sampler(data, places, stoppage),
                arithmetic.check_units(),
                # Each rank's own model, since `wrap` may not hand out rank 0's.
                check_state(dataclasses.replace(subject, model=model)),
                check_performance(subject, goal, stoppage),
            ]
    finally:
        dist.destroy_process_group(own_group)
    return gather(results)[0]
