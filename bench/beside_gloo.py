"""Times dist.all_reduce on ringfold and on Gloo, in alternating rounds of one job.

torchrun --standalone --nproc-per-node 2 bench/beside_gloo.py [BYTES ...]
"""

import argparse
import statistics
import time
from typing import Any

import torch
import torch.distributed as dist

ROUNDS = 15


def mean_seconds(group: Any, tensor: torch.Tensor, calls: int) -> float:
    """Of the slowest rank. The tensor is rewritten before each call, as by a backward pass."""
    rank, size = dist.get_rank(), dist.get_world_size()
    seconds = 0.0
    dist.barrier(group)
    for call in range(calls):
        tensor.fill_(rank + call)
        start = time.perf_counter()
        dist.all_reduce(tensor, group=group)
        seconds += time.perf_counter() - start
    if not (tensor == sum(range(size)) + size * (calls - 1)).all():
        raise SystemExit(f"{dist.get_backend(group)} gave a wrong sum")
    slowest = torch.tensor(seconds / calls)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return slowest.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bytes", nargs="*", type=int, default=[8, 16 << 10, 1 << 20, 25 << 20])
    sizes = parser.parse_args().bytes
    dist.init_process_group("ringfold")
    groups = [dist.new_group(backend=name) for name in ("ringfold", "gloo")]
    if dist.get_rank() == 0:
        print(f"{'bytes':>10} {'ringfold µs':>12} {'Gloo µs':>10} {'ratio':>6}")
    for size in sizes:
        tensor = torch.empty(max(size // 4, 1))
        calls = max(5, min(200, (64 << 20) // tensor.nbytes))
        # The first round warms up.
        rounds = [[mean_seconds(each, tensor, calls) for each in groups] for _ in range(1 + ROUNDS)]
        ours, theirs = (1e6 * statistics.median(times) for times in zip(*rounds[1:], strict=True))
        ratio = statistics.median(gloo / ringfold for ringfold, gloo in rounds[1:])
        if dist.get_rank() == 0:
            print(f"{tensor.nbytes:>10} {ours:>12.1f} {theirs:>10.1f} {ratio:>6.1f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
