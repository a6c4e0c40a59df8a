"""A process group's calls, for which a process without torch.distributed is a group of one."""

from typing import Any, TypeVar

import torch
import torch.distributed as dist

Group = dist.ProcessGroup | None
T = TypeVar("T")


def place_in(group: Group = None) -> tuple[int, int]:
    """This rank, and the number of ranks."""
    if not dist.is_initialized():
        return 0, 1
    if dist.get_rank(group) < 0:
        raise ValueError(f"rank {dist.get_rank()} is not in the process group that it was given")
    return dist.get_rank(group), dist.get_world_size(group)


def gather(own: T, group: Group = None) -> list[T]:
    everyone: list[Any] = [own] * place_in(group)[1]
    if len(everyone) > 1:
        dist.all_gather_object(everyone, own, group)
    return everyone


def add_up(own: torch.Tensor, group: Group = None) -> torch.Tensor:
    if place_in(group)[1] == 1:
        return own
    devices = [pair.partition(":")[0] for pair in dist.get_backend_config(group).split(",")]
    total = own.to(own.device if own.device.type in devices else devices[0], copy=True)
    dist.all_reduce(total, group=group)
    return total.to(own.device)
