"""Registers the backend, and makes one for each process group."""

from __future__ import annotations

import os
from collections.abc import Iterable
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist

if TYPE_CHECKING:
    from ._C import Backend

_REPLACEABLE = ("gloo", "nccl")

# The job that met through its launcher, until the group of all ranks takes it over.
launched: list[Backend] = []


def has_cuda() -> bool:
    # Unlike is_available(), this leaves CUDA usable in a forked child.
    return torch.version.cuda is not None and torch.cuda.device_count() > 0


def chosen_timeout(given: timedelta, name: str = "ringfold") -> timedelta | None:
    """PyTorch passes its default as if it had been chosen; RINGFOLD_TIMEOUT wins over that."""
    is_default = given == dist.constants.default_pg_timeout or (
        name == "nccl" and given == dist.constants.default_pg_nccl_timeout
    )
    return None if is_default and os.environ.get("RINGFOLD_TIMEOUT") else given


def served_devices(group: dist.ProcessGroup) -> dict[torch.device, Backend]:
    from ._extension import _C

    served = {}
    for device in group._device_types:
        backend = group._get_backend(device)
        # TORCH_DISTRIBUTED_DEBUG=DETAIL wraps it.
        backend = getattr(backend, "wrapped_pg", backend)
        if isinstance(backend, _C.Backend):
            served[device] = backend
    return served


def backend_of(group: dist.ProcessGroup | None) -> Backend | None:
    group = dist.group.WORLD if group is None else group
    if not isinstance(group, dist.ProcessGroup):
        return None
    return next(iter(served_devices(group).values()), None)


def required_backend_of(group: dist.ProcessGroup | None) -> Backend:
    backend = backend_of(group)
    if backend is None:
        raise ValueError("this process group does not use ringfold")
    return backend


def _connect(options: Any, timeout: timedelta | None) -> Backend:
    from ._extension import _C

    ranks = options.global_ranks_in_group
    if ranks and (world := backend_of(None)) is not None:
        # It shares the world's links.
        return world.subgroup(ranks, options.group_id, timeout)
    if not ranks and launched:
        world = launched.pop()
        if (world.rank(), world.size()) == (options.group_rank, options.group_size):
            return world
    return _C.join_through_store(options.store, options.group_rank, options.group_size, timeout)


def _create(name: str, options: Any, _options_of_another_backend: object) -> Backend:
    # "cpu:gloo,cuda:nccl" asks twice, and PyTorch keeps only one custom backend a group.
    group = getattr(options, "process_group", None)
    backend = None if group is None else backend_of(group)
    if backend is None:
        backend = _connect(options, chosen_timeout(options.timeout, name))
    if name != "gloo" and has_cuda():
        backend.stand_in_for_nccl()
    return backend


def register(name: str) -> None:
    # A backend that claims CUDA where there is none is given CUDA tensors by some of PyTorch.
    devices = ["cpu", "cuda"] if has_cuda() else ["cpu"]
    dist.Backend.register_backend(name, partial(_create, name), extended_api=True, devices=devices)


def replace(names: Iterable[str]) -> None:
    wanted = [name.strip().lower() for name in names]
    for name in wanted:
        if name not in _REPLACEABLE:
            raise ValueError(f'ringfold can replace {" and ".join(_REPLACEABLE)}, but not "{name}"')
    for name in wanted:
        register(name)
