"""Starts a PyTorch job under mpirun, mpiexec or srun, which do not set RANK and WORLD_SIZE.

It steps in only where PyTorch's env:// would raise for the lack of them.
"""

from __future__ import annotations

import json
import os
import socket
import sys
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs, urlparse

import torch
import torch.distributed as dist

from . import _backend

if TYPE_CHECKING:
    from ._C import Backend

_RECORD_BYTES = 512
_LOOPBACK = "127.0.0.1"


def _gather(world: Any, value: object) -> list[Any]:
    record = bytearray(json.dumps(value).ljust(_RECORD_BYTES), "ascii")
    own = torch.frombuffer(record, dtype=torch.uint8)
    everyone = [torch.empty_like(own) for _ in range(world.size())]
    world.allgather([everyone], [own]).wait()
    return [json.loads(bytes(record.tolist())) for record in everyone]


def _open_store(world: Backend, timeout: timedelta) -> dist.Store:
    hosts = _gather(world, socket.gethostname())
    # Hosts may share a name; the kernel and its network namespace tell them apart.
    with open("/proc/sys/kernel/random/boot_id") as boot:
        places = _gather(world, boot.read() + os.readlink("/proc/self/ns/net"))
    on_one_host = len(set(places)) == 1
    host = _LOOPBACK if on_one_host else os.environ.get("MASTER_ADDR") or hosts[0]
    if world.rank() != 0:
        port = _gather(world, None)[0]
        return dist.TCPStore(host, port, world.size(), is_master=False, timeout=timeout)
    listener = None
    port = int(os.environ.get("MASTER_PORT") or 0)
    if on_one_host:
        bound = socket.create_server((_LOOPBACK, 0), backlog=socket.SOMAXCONN)
        port, listener = bound.getsockname()[1], bound.detach()
    store = dist.TCPStore(
        _LOOPBACK,
        port,
        world.size(),
        is_master=True,
        timeout=timeout,
        wait_for_workers=False,
        master_listen_fd=listener,
    )
    _gather(world, store.port)
    return store


def _through_launcher(timeout: timedelta) -> tuple[dist.Store, int, int]:
    from ._extension import _C

    world = _C.join_through_launcher(_backend.chosen_timeout(timeout))
    store = _open_store(world, timeout)
    # Rank 0 must not exit, with the store, before the others have reached it.
    _gather(world, None)
    _backend.launched[:] = [world]
    return store, world.rank(), world.size()


def install() -> None:
    handlers = sys.modules["torch.distributed.rendezvous"]._rendezvous_handlers
    stock = handlers["env"]

    def handler(
        url: str, timeout: timedelta = dist.constants.default_pg_timeout, **more: Any
    ) -> Iterator[tuple[dist.Store, int, int]]:
        if "RANK" in os.environ or "rank" in parse_qs(urlparse(url).query):
            yield from stock(url, timeout=timeout, **more)
        else:
            yield _through_launcher(timeout)

    handlers["env"] = handler
