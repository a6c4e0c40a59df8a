"""The C++ sampler's batches, as a DataLoader's `batch_sampler`."""

import operator
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import torch.utils.data

from .._sampler import Order
from ._ranks import Group, place_in

Remainder = Literal["keep", "pad", "drop"]
_REMAINDERS = ("keep", "pad", "drop")
# More in a row look like a training loop.
_MOST_PEEKS = 3


class Position(NamedTuple):
    epoch: int
    batch: int


class Share(list[int]):
    """One rank's examples of one batch. There may be none."""

    epoch = 0
    """Counts from 0."""
    batch = 0
    """The batch's number in its epoch, from 0."""
    padded = 0
    """In an epoch's last batch: how many examples, over all ranks, are repeats."""
    dropped = 0
    """In an epoch's last batch: how many examples the epoch left out."""


def _unsigned(name: str, value: Any) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    number = operator.index(value)
    if not 0 <= number < 2**64:
        raise ValueError(f"{name} is {number}, but must be from 0 to 2^64 - 1")
    return number


def _numbered(groups: Iterable[Any]) -> list[int]:
    labels = [label.item() if hasattr(label, "item") else label for label in groups]
    if not labels:
        raise ValueError("groups is empty, but needs a label for each example")
    if all(isinstance(label, int) and 0 <= label < 2**64 for label in labels):
        return labels
    numbers = {label: number for number, label in enumerate(sorted(set(labels)))}
    return [numbers[label] for label in labels]


class Sampler(torch.utils.data.Sampler[list[int]]):
    """Each pass is the next epoch, which has each example once, in a new order.

    A peek, which takes only a pass's first batch, does not count as one.

    `batch` counts the examples of a step over all ranks, and the batches are the same on any
    number of them. Examples with equal labels in `groups` stay in one share of one batch.

    It never communicates, so all ranks must give the same options and make the same passes. The
    options that decide the order are read-only; bad ones raise TypeError or ValueError. Use it
    from one thread at a time.
    """

    def __init__(
        self,
        examples: int,
        batch: int,
        *,
        seed: int = 0,
        shuffle: bool = True,
        remainder: Remainder = "keep",
        groups: Iterable[Any] | None = None,
        process_group: Group = None,
    ) -> None:
        if remainder not in _REMAINDERS:
            raise ValueError(f"remainder is {remainder!r}, but must be one of {_REMAINDERS}")
        self._examples = _unsigned("examples", examples)
        self._batch = _unsigned("batch", batch)
        self._seed = _unsigned("seed", seed)
        self._shuffle = bool(shuffle)
        self._remainder = remainder
        self._groups = () if groups is None else tuple(_numbered(groups))
        self.process_group = process_group
        """The ranks that share each batch, read at each pass. None means all."""
        self._order = self._make_order()
        self._seeks = 0
        self._seek(Position(0, 0))

    @property
    def examples(self) -> int:
        """How many there are. They are numbered from 0."""
        return self._examples

    @property
    def batch(self) -> int:
        """The examples of a step, over all ranks."""
        return self._batch

    @property
    def seed(self) -> int:
        """With the epoch, it decides the order."""
        return self._seed

    @property
    def shuffle(self) -> bool:
        """Whether each epoch has a new order."""
        return self._shuffle

    @property
    def remainder(self) -> Remainder:
        """Whether a short last batch is kept, padded with repeats or dropped."""
        return self._remainder

    @property
    def groups(self) -> tuple[int, ...]:
        """A number for each example's label. Empty without groups."""
        return self._groups

    def _make_order(self) -> Order:
        remainder = _REMAINDERS.index(self.remainder)
        return Order(self.examples, self.batch, self.seed, self.shuffle, remainder, self.groups)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_order": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._order = self._make_order()

    def _seek(self, position: Position) -> None:
        self._next_pass = self._last_pass = position
        self._seeks += 1
        self._peeks = 0
        # Batches of the last pass that reached the training loop. Only a Loader can tell.
        self._taken: int | None = 0

    def _begin_pass(self) -> Position:
        if self._peeks == _MOST_PEEKS:
            warnings.warn(
                "each next(iter(loader)) gives the same batch: to go on, keep the iterator",
                stacklevel=3,
            )
        self._peeks += 1
        self._last_pass, self._taken = self._next_pass, None
        return self._last_pass

    def _count_pass(self, start: Position) -> None:
        if self._next_pass is start:
            self._next_pass, self._peeks = Position(start.epoch + 1, 0), 0

    def _pass_from(self, start: Position) -> Iterator[Share]:
        """It counts from its second request on, lest a peek put one rank an epoch ahead."""
        for share in self._shares(start):
            yield share
            self._count_pass(start)

    def _shares(self, start: Position) -> Iterator[Share]:
        rank, size = place_in(self.process_group)
        for batch in range(start.batch, self._order.batches(start.epoch)):
            examples, padded, dropped = self._order.share(start.epoch, batch, rank, size)
            share = Share(examples)
            share.epoch, share.batch = start.epoch, batch
            share.padded, share.dropped = padded, dropped
            yield share

    def __iter__(self) -> Iterator[Share]:
        """This rank's share of each batch of the next pass."""
        # A generator, since a DataLoader with workers makes an iterator that it never uses.
        yield from self._pass_from(self._begin_pass())

    def __len__(self) -> int:
        """The batches in the whole epoch of the last pass. Only groups make it vary."""
        return self._order.batches(self._last_pass.epoch)

    @property
    def epoch(self) -> int:
        """The epoch of the next pass, from 0."""
        return self._next_pass.epoch

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass that epoch's. A loop that takes the epochs in order needs no call.

        A sampler that is about to resume within that epoch still does.
        """
        if _unsigned("epoch", epoch) != self.epoch:
            self._seek(Position(operator.index(epoch), 0))

    def state_dict(self, taken: int | None = None) -> dict[str, Any]:
        """The place after `taken` batches of the last pass, which a Loader counts for you.

        Raises ValueError if nothing has counted them, or if the pass has fewer.
        """
        taken = self._taken if taken is None else _unsigned("taken", taken)
        if taken is None:
            raise ValueError(
                "a DataLoader reads ahead, so the sampler cannot tell which batches were used: "
                "give state_dict() the number taken in this pass, or use ringfold.train.Loader"
            )
        epoch, first = self._last_pass
        if taken > (most := len(self) - first):
            raise ValueError(f"{taken} batches cannot have been taken from a pass of {most}")
        position = Position(epoch + 1, 0) if taken == most else Position(epoch, first + taken)
        return {"fingerprint": f"{self._order.fingerprint():016x}", **position._asdict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass goes on from there, on any number of ranks.

        Raises ValueError, and stays where it is, unless a sampler with these options gave `state`.
        """
        for key in ("fingerprint", *Position._fields):
            if key not in state:
                raise ValueError(f'this is not the state of a sampler: it has no "{key}"')
        if state["fingerprint"] != f"{self._order.fingerprint():016x}":
            raise ValueError(
                "the state is of a sampler with other examples, batch, seed, shuffle, remainder or "
                f"groups; this has {self.examples} examples in batches of {self.batch}, "
                f"seed {self.seed}"
            )
        epoch, batch = (_unsigned(key, state[key]) for key in Position._fields)
        if batch >= (batches := self._order.batches(epoch)):
            raise ValueError(f"epoch {epoch} has {batches} batches, so no batch {batch}")
        self._seek(Position(epoch, batch))
