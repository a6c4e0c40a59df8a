"""The fourth check: that the ranks' states stay the same, bit for bit."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from ._ranks import gather, place_in
from ._subject import CheckResult, Replica, Subject, whole


def _digests(name: str, value: Any) -> Iterator[tuple[str, object]]:
    if isinstance(value, torch.Tensor):
        data = whole(value).cpu().contiguous().reshape(-1).view(torch.uint8)
        yield name, hashlib.sha256(data.numpy().data).digest()
    elif isinstance(value, Mapping | list | tuple):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _digests(f"{name}{'' if name.endswith(' ') else '.'}{key}", part)
    elif isinstance(value, int | float | str):
        yield name, repr(value)


def _buffers_of(replica: Replica) -> dict[str, object]:
    return dict(_digests("buffer ", dict(replica.module.named_buffers())))


def _rest_of(replica: Replica) -> dict[str, object]:
    optimizer = replica.optimizer
    parameters = dict(replica.module.named_parameters())
    state = {
        "optimizer setting ": [group | {"params": None} for group in optimizer.param_groups],
        "schedule state ": replica.schedule.state_dict() if replica.schedule else {},
        "scaler state ": replica.scaler.state_dict(),
        "parameter ": parameters,
        "optimizer state ": {name: optimizer.state.get(one) for name, one in parameters.items()},
    }
    return dict(pair for name, value in state.items() for pair in _digests(name, value))


def _find_drift(own: dict[str, object]) -> str:
    states = gather(own)
    for rank, state in enumerate(states):
        for name in states[0] | state:
            if state.get(name) != states[0].get(name):
                return f"{name} differs between rank 0 and rank {rank}"
    return ""


def check_state(subject: Subject) -> CheckResult:
    replica = Replica(subject, wrapped=True)
    # DDP hands out rank 0's buffers just before a forward pass, so that is when they must agree.
    buffers: list[dict[str, object]] = []

    def see_buffers(*_: object) -> None:
        if not buffers:
            buffers.append(_buffers_of(replica))

    replica.module.register_forward_pre_hook(torch.compiler.disable(see_buffers))
    steps, updates, fault = 0, 0, ""
    for deal in subject.data.first_steps(subject.steps):
        buffers.clear()
        updates += replica.step(subject.data.batch_of(deal[place_in()[0]]))
        steps += 1
        see_buffers()
        if drift := _find_drift(buffers[0] | _rest_of(replica)):
            fault = f"in step {steps}, {drift}"
            break
    if not fault and updates == 0:
        fault = "no step ended in an update, so nothing could drift"
    fine = "parameters, buffers, optimizer, schedule and loss scale agree in each step"
    return CheckResult("state", not fault, fault or fine, {"steps": steps, "updates": updates})
