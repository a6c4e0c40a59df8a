"""The user's loader as the checks see it: which examples it names, and batches of any of them."""

import hashlib
import itertools
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset, Subset

from ._batches import Loader
from ._emptying import emptied
from ._ranks import gather
from ._sampling import Position, Sampler

# For each rank, its examples of one step.
Deal = list[list[int]]
# How many examples are compared between the ranks' datasets.
_SAMPLES = 8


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


def _numbers_in(value: Any) -> Iterator[bytes]:
    """Not text, which may be a path that differs by rank."""
    if isinstance(value, torch.Tensor):
        yield value.detach().to_dense().cpu().flatten().to(torch.complex64).numpy().tobytes()
    elif isinstance(value, Mapping):
        yield from _numbers_in([value[key] for key in sorted(value, key=str)])
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _numbers_in(part)
    elif isinstance(value, int | float):
        yield repr(value).encode()
    elif getattr(getattr(value, "dtype", None), "kind", "O") in "biufc":
        yield value.tobytes()


class Data:
    def __init__(
        self,
        loader: DataLoader[Any] | Loader,
        start_epoch: Callable[[int], object] | None,
        filler: Any,
        lockstep: bool,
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
        self.groups = self.sampler.groups if isinstance(self.sampler, Sampler) else ()
        self.filler = getattr(loader, "filler", None) if filler is None else filler
        self.lockstep = lockstep
        self._start_epoch = start_epoch

    def _digest(self) -> bytes:
        count = len(self.dataset)
        examples = sorted({count * part // _SAMPLES for part in range(_SAMPLES) if count})
        chosen = self.dataset.indices if isinstance(self.dataset, Subset) else []
        digest = hashlib.sha256()
        for numbers in _numbers_in([torch.as_tensor(chosen), self._rows_of(examples)]):
            digest.update(numbers)
        return digest.digest()

    def require_one_dataset(self) -> None:
        """Collective."""
        everyone = gather((len(self.dataset), self._digest(), self._digest()))
        # Examples that change from one reading to the next tell nothing.
        steady = all(first == second for _, first, second in everyone)
        first_count, first_digest, _ = everyone[0]
        for rank, (count, digest, _) in enumerate(everyone):
            if count != first_count or (steady and digest != first_digest):
                raise ValueError(
                    f"the datasets of rank 0 ({first_count} examples) and rank {rank} ({count}) "
                    "differ, but the checks need a number to mean one example on all ranks: "
                    "give each the whole dataset, not its own Subset, and let a sampler split it"
                )

    def places(self) -> list[Position]:
        """Collective. Where the training loop's first pass would begin, if a Sampler makes it."""
        if not isinstance(self.sampler, Sampler):
            return []
        if self._start_epoch is not None:
            self._start_epoch(0)
        return gather(self.sampler._next_pass)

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
        if examples:
            return self.loader.collate_fn(self._rows_of(examples))
        if self.filler is None:
            return emptied(self.batch_of([0]), self.batch_of([0, 0]))
        return self.filler

    def _rows_of(self, examples: list[int]) -> list[Any]:
        rows = []
        with keeping_random_state():
            for example in examples:
                # Random augmentation must make the same of an example on every rank.
                _seed_host(example)
                rows.append(self.dataset[example])
        return rows
