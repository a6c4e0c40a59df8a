"""Trains an MLP with stock DDP on each backend, in alternating epochs of one job.

torchrun --standalone --nproc-per-node 2 bench/ddp_fashion_mnist.py

Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf (Zalando Research, MIT licence), and
comes from Debian's dataset-fashion-mnist.
"""

import argparse
import gzip
import json
import statistics
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

BATCH = 256
Examples = tuple[torch.Tensor, torch.Tensor]


def read(folder: Path, part: str) -> Examples:
    def payload(name: str, header_bytes: int) -> torch.Tensor:
        data = bytearray(gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes()))
        return torch.frombuffer(data, dtype=torch.uint8, offset=header_bytes)

    return payload("images-idx3", 16).view(-1, 784) / 255, payload("labels-idx1", 8).long()


class Run:
    def __init__(self, backend: str) -> None:
        torch.manual_seed(0)
        layers: list[nn.Module] = []
        for inputs, outputs in ((784, 256), (256, 128), (128, 100), (100, 10)):
            layers += [nn.Linear(inputs, outputs), nn.ReLU()]
        self.model = nn.parallel.DistributedDataParallel(
            nn.Sequential(*layers[:-1]), process_group=dist.new_group(backend=backend)
        )
        self.optimizer = torch.optim.Adam(self.model.parameters())
        self.seconds: list[float] = []

    def epoch(self, images: torch.Tensor, labels: torch.Tensor) -> None:
        shuffle = torch.Generator().manual_seed(len(self.seconds))
        dist.barrier()
        start = time.perf_counter()
        for batch in torch.randperm(len(labels), generator=shuffle).split(BATCH):
            own = batch[dist.get_rank() :: dist.get_world_size()]
            loss = nn.functional.cross_entropy(self.model(images[own]), labels[own])
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
        self.seconds.append(time.perf_counter() - start)

    @torch.no_grad()
    def accuracy(self, images: torch.Tensor, labels: torch.Tensor) -> float:
        return float((self.model.module(images).argmax(1) == labels).double().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backends", default="ringfold,gloo")
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--json", type=Path, help="where to write the results, by backend")
    arguments = parser.parse_args()
    names = arguments.backends.split(",")
    torch.set_num_threads(1)
    dist.init_process_group(names[0])
    train, test = read(arguments.data, "train"), read(arguments.data, "t10k")
    runs = {name: Run(name) for name in names}
    for _ in range(arguments.epochs):
        for run in runs.values():
            run.epoch(*train)
    if dist.get_rank() == 0:
        results = {}
        for name, run in runs.items():
            seconds, accuracy = statistics.median(run.seconds), run.accuracy(*test)
            print(f"{name}: {seconds:.3f} s an epoch, {accuracy:.2%} test accuracy")
            results[name] = {"seconds_per_epoch": seconds, "test_accuracy": accuracy}
        if arguments.json:
            arguments.json.write_text(json.dumps(results))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
