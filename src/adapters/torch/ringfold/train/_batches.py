"""Gives every rank a batch in every step, even a rank that has no examples."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any

import torch
from torch.utils.data import DataLoader

from ._ranks import Group, add_up, gather, place_in
from ._sampling import Position, Sampler, Share


def emptied(batch: Any) -> Any:
    """A batch of the same form, with no rows."""
    if isinstance(batch, torch.Tensor) and batch.ndim > 0:
        return batch.new_empty((0, *batch.shape[1:]))
    if isinstance(batch, Mapping):
        empty = copy.copy(batch) if isinstance(batch, MutableMapping) else {}
        empty.update({key: emptied(value) for key, value in batch.items()})
        return empty
    if isinstance(batch, list | tuple):
        parts = [emptied(part) for part in batch if not isinstance(part, str | bytes)]
        return getattr(batch, "_make", type(batch))(parts)
    if batch is None:
        return None
    raise TypeError(
        f"a rank has no examples, and a batch that holds a {type(batch).__name__} without rows "
        "cannot be emptied: give `filler`, a batch whose weight is zero"
    )


class _Requests:
    """What the DataLoader is asked for. An empty share takes its form from example 0."""

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self.start = Position(0, 0)

    def __iter__(self) -> Iterator[list[int]]:
        return (list(share) or [0] for share in self.sampler._shares(self.start))


class Loader:
    """A DataLoader, made with `options`, that tells its sampler which batches were really taken.

    For an empty share it gives `filler`, or by default a batch whose tensors have no rows.
    """

    def __init__(
        self, dataset: Any, sampler: Sampler, *, filler: Any = None, **options: Any
    ) -> None:
        if not isinstance(sampler, Sampler):
            raise TypeError(
                f"a Loader needs a ringfold.train.Sampler, not {type(sampler).__name__}"
            )
        if len(dataset) != sampler.examples:
            raise ValueError(
                f"the dataset has {len(dataset)} examples, and the sampler {sampler.examples}"
            )
        if not options.get("in_order", True):
            raise ValueError("in_order=False would give the ranks shares of different batches")
        self.dataset = dataset
        self.batch_sampler = sampler
        self.filler = filler
        self.share = Share()
        """The examples of the batch that was given last."""
        self._requests = _Requests(sampler)
        self._loader = DataLoader(dataset, batch_sampler=self._requests, **options)
        self.collate_fn = self._loader.collate_fn

    def __len__(self) -> int:
        return len(self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        sampler = self.batch_sampler
        start = self._requests.start = sampler._begin_pass()
        sampler._taken = 0
        for batch, share in zip(self._loader, sampler._shares(start), strict=True):
            if not share:
                batch = emptied(batch) if self.filler is None else self.filler
            self.share = share
            if sampler._last_pass is start:
                sampler._taken = share.batch + 1 - start.batch
            yield batch


def lockstep(batches: Iterable[Any], *, filler: Any = None, group: Group = None) -> Iterator[Any]:
    """Collective. This rank's batches, then `filler` for as long as another rank has any.

    By default, that is another rank's batch with no rows. Give it on all ranks or on none.
    """
    size = place_in(group)[1]
    ended = object()
    for batch in itertools.chain(batches, itertools.repeat(ended)):
        busy = int(add_up(torch.tensor([int(batch is not ended)]), group))
        if busy == 0:
            return
        if busy < size and filler is None:
            filler = _agree_on_filler([] if batch is ended else [batch], group)
        yield filler if batch is ended else batch


def _agree_on_filler(own: list[Any], group: Group) -> Any:
    try:
        offers = [emptied(batch) for batch in own]
    except TypeError as error:
        offers = [error]
    filler = next(itertools.chain.from_iterable(gather(offers, group)))
    if isinstance(filler, TypeError):
        raise filler
    return filler
