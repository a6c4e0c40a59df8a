"""What the checks share: the user's recipe, and copies of the model to try it on."""

import copy
import functools
import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.tensor import DTensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from ._data import Data


@dataclass(frozen=True)
class CheckResult:
    """The verdict of one of run_checks()'s checks, the same on all ranks."""

    name: str
    """One of gradients, sampler, units, state and performance."""
    passed: bool
    """False if the check found a fault."""
    detail: str
    """One line: what was compared, or what is wrong and its likely cause."""
    figures: dict[str, float]
    """What was measured, by names in snake_case."""


def whole(tensor: torch.Tensor) -> torch.Tensor:
    """Collective, if it is sharded."""
    tensor = tensor.detach()
    return (tensor.full_tensor() if isinstance(tensor, DTensor) else tensor).to_dense()


@dataclass
class Subject:
    model: nn.Module
    data: Data
    loss: Callable[..., torch.Tensor]
    wrap: Callable[[nn.Module], nn.Module]
    optimizer: Callable[[nn.Module], Optimizer]
    schedule: Callable[[Optimizer], LRScheduler] | None
    scaler: Callable[[], torch.amp.GradScaler] | None
    steps: int
    own_group: dist.ProcessGroup
    head_start: int = 0
    """The updates that a replica's schedule skips."""

    @contextmanager
    def alone(self) -> Iterator[None]:
        """The default group is this rank alone, so that the user's code is one worker's."""
        world = dist.group.WORLD
        dist.group.WORLD = self.own_group
        try:
            yield
        finally:
            dist.group.WORLD = world


_ACCUMULATION_CALLS: dict[str, Any] = {
    "no_sync": nullcontext,
    "set_requires_gradient_sync": lambda *_, **__: None,
}


class Replica:
    """A fresh copy of the model, and what trains it."""

    def __init__(self, subject: Subject, *, wrapped: bool) -> None:
        self.module = copy.deepcopy(subject.model)
        self.model = subject.wrap(self.module) if wrapped else self.module
        if not isinstance(self.model, nn.Module):
            raise TypeError(f"wrap must return the model, not {type(self.model).__name__}")
        if not wrapped:
            # One worker has nothing to hold back, but a loss that accumulates will ask it to.
            for name, call in _ACCUMULATION_CALLS.items():
                if not hasattr(self.model, name):
                    setattr(self.model, name, call)
        self.optimizer = subject.optimizer(self.model)
        self.schedule = subject.schedule(self.optimizer) if subject.schedule else None
        self.advance_schedule(subject.head_start)
        self.scaler = subject.scaler() if subject.scaler else torch.amp.GradScaler(enabled=False)
        self._loss = subject.loss
        self._scaler_is_hidden = self.scaler.is_enabled()
        if subject.scaler and "scaler" in inspect.signature(subject.loss).parameters:
            self._loss = functools.partial(subject.loss, scaler=self.scaler)
            self._scaler_is_hidden = False

    @property
    def rate(self) -> float:
        return max(float(group.get("lr") or 0) for group in self.optimizer.param_groups)

    def advance_schedule(self, updates: int) -> None:
        if self.schedule is None or isinstance(self.schedule, ReduceLROnPlateau):
            return
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Detected call of `lr_scheduler.step")
            for _ in range(updates):
                self.schedule.step()

    def step(self, batch: Any, see_gradient: Callable[[], object] = lambda: None) -> bool:
        """False if the loss scale had to come down instead."""
        self.model.zero_grad()
        loss = self._loss(self.model, batch)
        if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
            raise TypeError("the loss function must return a tensor of one number")
        # A function that accumulates has run its own backward passes.
        if loss.requires_grad:
            self.scaler.scale(loss).backward()
        elif self._scaler_is_hidden:
            raise TypeError(
                "a loss that runs its own backward passes must scale them: "
                "give it a parameter named `scaler`"
            )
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
