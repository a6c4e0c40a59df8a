"""The second check: what the ranks' loaders give, taken together."""

import itertools
from typing import NamedTuple

import torch
from torch.utils.data import SequentialSampler

from ._batches import Loader, stacks
from ._data import Data
from ._emptying import emptied_by_form
from ._ranks import gather, place_in
from ._sampling import Position, Sampler
from ._subject import CheckResult

# Fewer may well be shuffled into the same order twice.
_ENOUGH_TO_SHUFFLE = 10


class Census(NamedTuple):
    unknown: int = 0
    repeated: int = 0
    missing: int = 0


def _take_census(order: torch.Tensor, examples: int) -> Census:
    known = order[(order >= 0) & (order < examples)]
    seen = len(known.unique())
    return Census(len(order) - len(known), len(known) - seen, examples - seen)


def _allowance(data: Data) -> Census:
    """What the user asked for. DistributedSampler pads unasked."""
    examples, sampler = len(data.dataset), data.sampler
    if isinstance(sampler, Sampler):
        return Census(
            repeated=-examples % sampler.batch if sampler.remainder == "pad" else 0,
            missing=examples % sampler.batch if sampler.remainder == "drop" else 0,
        )
    size = place_in()[1]
    if getattr(data.batch_sampler, "drop_last", False):
        return Census(missing=examples % (size * getattr(data.batch_sampler, "batch_size", 1)))
    return Census(missing=examples % size if getattr(sampler, "drop_last", False) else 0)


def _fault_in(census: Census, allowed: Census, examples: int) -> str:
    unknown, repeated, missing = census
    if unknown > 0:
        return f"has {unknown} examples beyond the {examples} that exist"
    if repeated > allowed.repeated and missing > allowed.missing:
        return (
            f"repeats {repeated} examples and leaves out {missing}: "
            "do the ranks shuffle differently?"
        )
    if repeated > allowed.repeated:
        return (
            f"repeats {repeated} of {examples} examples: "
            "are the ranks' shares padded, or not shared out?"
        )
    if missing > allowed.missing:
        return f"leaves out {missing} of {examples} examples: is a remainder dropped?"
    return ""


def _crash_in(data: Data, shares: list[list[int]], *, outlasts_others: bool) -> str:
    if not all(shares) and not isinstance(data.loader, Loader):
        try:
            data.loader.collate_fn([])
        except Exception as error:
            return (
                f"has an empty share, for which collate_fn raises {type(error).__name__}: "
                "use ringfold.train.Loader"
            )
    if outlasts_others and data.filler is None:
        try:
            emptied_by_form(data.batch_of(shares[-1]), stacked=stacks(data.loader))
        except TypeError as error:
            return f"fails in lockstep(): {error}"
    return ""


def _stoppage_in(data: Data, shares: list[list[int]]) -> str:
    """Collective. Why the user's own loop would not get through these shares."""
    counts = gather(len(shares))
    fewest, most = min(counts), max(counts)
    if fewest < most and not data.lockstep:
        return (
            f"has {most} batches on rank {counts.index(most)} but {fewest} on rank "
            f"{counts.index(fewest)}, so the loop would hang: "
            "loop over lockstep(loader), and say `lockstep=True`"
        )
    return max(gather(_crash_in(data, shares, outlasts_others=len(shares) > fewest)))


def find_stoppage(data: Data) -> str:
    """Collective."""
    for epoch in range(2):
        if stoppage := _stoppage_in(data, list(data.own_shares(epoch))):
            return f"epoch {epoch} {stoppage}"
    return ""


def _find_lead(places: list[Position]) -> str:
    for rank, place in enumerate(places):
        if place != places[0]:
            return (
                f"rank 0 would begin at epoch {places[0].epoch}, batch {places[0].batch}, but rank "
                f"{rank} at epoch {place.epoch}, batch {place.batch}: "
                "did only some ranks read from the loader, or load its state?"
            )
    return ""


def _gather_epoch(data: Data, epoch: int) -> torch.Tensor:
    own = list(itertools.chain.from_iterable(data.own_shares(epoch)))
    return torch.cat(gather(torch.tensor(own, dtype=torch.int64)))


def check_sampler(data: Data, places: list[Position], stoppage: str) -> CheckResult:
    examples = len(data.dataset)
    orders = [_gather_epoch(data, epoch) for epoch in range(2)]
    for epoch, order in enumerate(orders):
        census = _take_census(order, examples)
        if fault := _fault_in(census, _allowance(data), examples):
            fault = f"epoch {epoch} {fault}"
            break
    fault = _find_lead(places) or fault or stoppage
    shuffles = getattr(data.sampler, "shuffle", not isinstance(data.sampler, SequentialSampler))
    should_reshuffle = shuffles and (len(set(data.groups)) or examples) >= _ENOUGH_TO_SHUFFLE
    if not fault and should_reshuffle and torch.equal(*orders):
        fault = "epochs 0 and 1 have the same order: is set_epoch called, and in `start_epoch`?"

    fine = "each epoch has each example once"
    fine += ", but for the remainder" if any(census) else ""
    fine += ", in a new order" if should_reshuffle else ""
    figures: dict[str, float] = {
        "examples": examples,
        "repeated_examples": census.repeated,
        "missing_examples": census.missing,
    }
    return CheckResult("sampler", not fault, fault or fine, figures)
