"""Finds the ranks that are left, and has PyTorch make a process group of them."""

from __future__ import annotations

import operator
import os
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from ._backend import backend_of, required_backend_of, served_devices


def _is_gone(store: dist.Store, lost_global_ranks: list[int]) -> bool:
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    if not isinstance(store, dist.TCPStore):
        return False
    # A rank 0 that is only stuck would not even refuse.
    if 0 in lost_global_ranks and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        return True
    try:
        store.num_keys()
    except dist.DistError:
        return True
    return False


def _check_arguments(
    group: dist.ProcessGroup, exclude: list[int], timeout: timedelta | None
) -> None:
    for rank in exclude:
        if operator.index(rank) not in range(group.size()) or rank == group.rank():
            raise ValueError(
                f"cannot exclude {rank}: it is no other rank of this group of {group.size()}"
            )
    if timeout is not None and timeout < timedelta(milliseconds=1):
        raise ValueError(f"the timeout is {timeout.total_seconds()} s, but must be 1 ms or more")


def _abort_all_but(group: dist.ProcessGroup) -> None:
    """PyTorch does so after the agreement, to which a rank that waits in one would never come."""
    for other in list(c10d._world.pg_map):
        if other is not group and (backend := backend_of(other)) is not None:
            backend.abort_because("it is shrinking the default group")


def _serve(group: dist.ProcessGroup, devices: list[torch.device]) -> None:
    """PyTorch registers a shrunk group's backend for one type of device, as Gloo or NCCL."""
    if backend_of(group) is None:
        return
    (first,) = group._device_types
    kinds = dist.ProcessGroup.BackendType
    kind = kinds.NCCL if first.type == "cuda" else kinds.GLOO
    for device in devices:
        group._register_backend(device, kind, group._get_backend(first))


def shrink(
    group: dist.ProcessGroup | None,
    exclude: list[int],
    timeout: timedelta | None,
    allow_minority: bool,
) -> dist.ProcessGroup:
    backend = required_backend_of(group)
    group = c10d._get_default_group() if group is None else group
    # Before anything is aborted.
    _check_arguments(group, exclude, timeout)
    is_default = group is c10d._get_default_group()
    if is_default:
        _abort_all_but(group)
    lost = backend.agree_on_lost_ranks(exclude, timeout, bool(allow_minority))
    if not lost:
        raise ValueError("no rank is lost; the group has ended, so make another with new_group()")

    members = [dist.get_global_rank(group, rank) for rank in range(group.size())]
    name, store = c10d._world.pg_map[group]
    # PyTorch would try to connect to it again until the timeout, although ringfold needs none.
    if _is_gone(store, [members[rank] for rank in lost]):
        c10d._world.pg_map[group] = (name, dist.HashStore())
    devices = list(served_devices(group))
    shrunk = dist.shrink_group(lost, group, c10d.SHRINK_ABORT)
    _serve(shrunk, devices)

    # PyTorch takes the lost ranks for global ones, and does not renumber the default group's.
    left = [member for rank, member in enumerate(members) if rank not in lost]
    c10d._world.pg_group_ranks[shrunk] = {
        rank if is_default else member: rank for rank, member in enumerate(left)
    }
    return shrunk
