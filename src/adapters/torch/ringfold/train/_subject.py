"""What the checks share: the user's recipe, and copies of the model to try it on."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.tensor import DTensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from ._data import Data


class CheckResult(NamedTuple):
    name: str
    """One of gradients, sampler, units, state and performance."""
    passed: bool
    detail: str
    """One line: what was compared, or what is wrong and its likely cause."""
    figures: dict[str, float]


def whole(tensor: torch.Tensor) -> torch.Tensor:
    """Collective, if it is sharded."""
    tensor = tensor.detach()
    return (tensor.full_tensor() if isinstance(tensor, DTensor) else tensor).to_dense()


@dataclass
class Subject:
    model: nn.Module
    data: Data
    loss: Callable[[Any, Any], torch.Tensor]
    wrap: Callable[[nn.Module], nn.Module]
    optimizer: Callable[[nn.Module], Optimizer]
    schedule: Callable[[Optimizer], LRScheduler] | None
    scaler: Callable[[], torch.amp.GradScaler] | None
    steps: int
    own_group: dist.ProcessGroup

    @contextmanager
    def alone(self) -> Iterator[None]:
        """The default group is this rank alone, so that the user's code is one worker's."""
        world = dist.group.WORLD
        dist.group.WORLD = self.own_group
        try:
            yield
        finally:
            dist.group.WORLD = world


class Replica:
    """A fresh copy of the model, and what trains it."""

    def __init__(self, subject: Subject, *, wrapped: bool) -> None:
        self.module = copy.deepcopy(subject.model)
        self.model = subject.wrap(self.module) if wrapped else self.module
        if not isinstance(self.model, nn.Module):
            raise TypeError(f"wrap must return the model, not {type(self.model).__name__}")
        self.optimizer = subject.optimizer(self.model)
        self.schedule = subject.schedule(self.optimizer) if subject.schedule else None
        self.scaler = subject.scaler() if subject.scaler else torch.amp.GradScaler(enabled=False)
        self._loss = subject.loss

    def step(self, batch: Any, see_gradient: Callable[[], object] = lambda: None) -> bool:
        """False if the loss scale had to come down instead."""
        self.model.zero_grad()
        loss = self._loss(self.model, batch)
        if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
            raise TypeError("the loss function must return a tensor of one number")
        # A function that accumulates has run its own backward passes.
        if loss.requires_grad:
            self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimizer)
        see_gradient()
        scale = self.scaler.get_scale()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        if self.scaler.get_scale() < scale:
            return False
        if isinstance(self.schedule, ReduceLROnPlateau):
            self.schedule.step(loss.item())
        elif self.schedule is not None:
            self.schedule.step()
        return True
