"""The user's loader as the checks see it: which examples it names, and batches of any of them."""

import itertools
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset

from ._batches import Loader, emptied
from ._ranks import gather
from ._sampling import Position, Sampler

# For each rank, its examples of one step.
Deal = list[list[int]]


@contextmanager
def keeping_random_state() -> Iterator[None]:
    numpy = sys.modules.get("numpy.random")
    python_state, numpy_state = random.getstate(), numpy and numpy.get_state()
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices):
            yield
    finally:
        random.setstate(python_state)
        if numpy:
            numpy.set_state(numpy_state)


def _seed_host(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed(seed % 2**32)


class Data:
    def __init__(
        self,
        loader: DataLoader[Any] | Loader,
        start_epoch: Callable[[int], object] | None,
        filler: Any,
    ) -> None:
        self.loader = loader
        self.batch_sampler: Any = getattr(loader, "batch_sampler", None)
        if self.batch_sampler is None or isinstance(loader.dataset, IterableDataset):
            raise TypeError(
                "the checks choose examples by number, so they need a DataLoader or Loader that "
                "makes batches from a dataset with indices"
            )
        self.dataset: Any = loader.dataset
        self.sampler: Any = getattr(self.batch_sampler, "sampler", self.batch_sampler)
        self.groups = self.sampler.groups if isinstance(self.sampler, Sampler) else []
        self.filler = getattr(loader, "filler", None) if filler is None else filler
        self._start_epoch = start_epoch

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Afterwards, the loader goes on from where it was."""
        parts = (self.batch_sampler, self.sampler)
        attributes = [(vars(part), dict(vars(part))) for part in parts if hasattr(part, "__dict__")]
        owned = (getattr(part, "generator", None) for part in (self.loader, *parts))
        generators = [(one, one.get_state()) for one in owned if isinstance(one, torch.Generator)]
        try:
            with keeping_random_state():
                yield
        finally:
            for now, before in attributes:
                now.update(before)
            for generator, state in generators:
                generator.set_state(state)

    def start(self, epoch: int) -> None:
        if epoch == 0 and isinstance(self.sampler, Sampler):
            self.sampler._seek(Position(0, 0))
        if self._start_epoch is not None:
            self._start_epoch(epoch)

    def own_shares(self, epoch: int) -> Iterator[list[int]]:
        self.start(epoch)
        return ([int(example) for example in share] for share in self.batch_sampler)

    def first_steps(self, count: int) -> list[Deal]:
        """Collective."""
        steps: list[Deal] = []
        epoch = 0
        while len(steps) < count:
            shares = gather(list(itertools.islice(self.own_shares(epoch), count - len(steps))))
            if not any(shares):
                raise ValueError(f"the loader has no batch in epoch {epoch}, on any rank")
            steps += map(list, itertools.zip_longest(*shares, fillvalue=list[int]()))
            epoch += 1
        return steps

    def batch_of(self, examples: list[int]) -> Any:
        if not examples:
            return emptied(self.batch_of([0])) if self.filler is None else self.filler
        rows = []
        with keeping_random_state():
            for example in examples:
                # Random augmentation must make the same of an example on every rank.
                _seed_host(example)
                rows.append(self.dataset[example])
        return self.loader.collate_fn(rows)
