"""Finds the ranks that are left, and has PyTorch make a process group of them."""

from __future__ import annotations

import os

import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from ._backend import required_backend_of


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


def shrink(group: dist.ProcessGroup | None, exclude: list[int]) -> dist.ProcessGroup:
    lost = required_backend_of(group).agree_on_lost_ranks(exclude)
    if not lost:
        raise ValueError("no rank is lost; the group has ended, so make another with new_group()")
    group = c10d._get_default_group() if group is None else group
    name, store = c10d._world.pg_map[group]
    # PyTorch would try to connect to it again until the timeout, although ringfold needs none.
    if _is_gone(store, [dist.get_global_rank(group, rank) for rank in lost]):
        c10d._world.pg_map[group] = (name, dist.HashStore())
    return dist.shrink_group(lost, group, c10d.SHRINK_ABORT)
