"""Gives every rank a batch in every step, even a rank that has no examples."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, default_collate

from ._emptying import emptied, emptied_by_form
from ._ranks import Group, add_up, gather, place_in
from ._sampling import Position, Sampler, Share


class _Requests:
    """What the DataLoader is asked for. An empty share takes its form from example 0, twice."""

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self.start = Position(0, 0)

    def __iter__(self) -> Iterator[list[int]]:
        shares = self.sampler._shares(self.start)
        return (one for share in shares for one in ([list(share)] if share else [[0], [0, 0]]))


class Loader:
    """A DataLoader, made with `options`, that tells its sampler which batches were really taken.

    For an empty share it gives `filler`, or by default a batch without examples. Raises
    ValueError if the dataset's length is not the sampler's, or for `in_order=False`. Like its
    sampler, it never communicates, and is for one thread at a time.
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
        """As given, not a copy."""
        self.batch_sampler = sampler
        """The sampler, whose state_dict() is this loader's place."""
        self.filler = filler
        """The batch for an empty share, or None for one without examples."""
        self.share = Share()
        """The examples of the batch that was given last."""
        self._requests = _Requests(sampler)
        self._loader = DataLoader(dataset, batch_sampler=self._requests, **options)
        self.collate_fn = self._loader.collate_fn
        """The DataLoader's. To choose another, give it among the options."""

    def __len__(self) -> int:
        """As the sampler's: the batches in a whole epoch."""
        return len(self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        """The sampler's next pass. Every rank gets the same number of batches."""
        sampler = self.batch_sampler
        start = self._requests.start = sampler._begin_pass()
        sampler._taken, seeks = 0, sampler._seeks
        batches = iter(self._loader)
        for batch, share in zip(batches, sampler._pass_from(start), strict=True):
            if not share:
                twice = next(batches)
                batch = emptied(batch, twice) if self.filler is None else self.filler
            self.share = share
            if sampler._seeks == seeks:
                sampler._last_pass, sampler._taken = start, share.batch + 1 - start.batch
            yield batch


def stacks(batches: object) -> bool:
    return getattr(batches, "collate_fn", None) is default_collate


def lockstep(batches: Iterable[Any], *, filler: Any = None, group: Group = None) -> Iterator[Any]:
    """Collective. This rank's batches, then `filler` for as long as another rank has any.

    By default, that is another rank's batch with no rows. Give it on all ranks or on none.
    If it is needed and the batches' form does not tell how to empty one, all raise TypeError.
    """
    size = place_in(group)[1]
    ended = object()
    for batch in itertools.chain(batches, itertools.repeat(ended)):
        busy = int(add_up(torch.tensor([int(batch is not ended)]), group))
        if busy == 0:
            return
        if busy < size and filler is None:
            filler = _agree_on_filler([] if batch is ended else [batch], stacks(batches), group)
        yield filler if batch is ended else batch


def _agree_on_filler(own: list[Any], stacked: bool, group: Group) -> Any:
    try:
        offers = [emptied_by_form(batch, stacked=stacked) for batch in own]
    except TypeError as error:
        offers = [error]
    filler = next(itertools.chain.from_iterable(gather(offers, group)))
    if isinstance(filler, TypeError):
        raise filler
    return filler
