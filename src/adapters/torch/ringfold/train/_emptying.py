"""Batches without examples, made from batches that have some."""

import copy
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import torch


def _refusal(what: str) -> TypeError:
    return TypeError(
        f"a rank has no examples, and a batch cannot be emptied that holds {what}: "
        "give `filler`, a batch whose weight is zero"
    )


def _like_mapping(batch: Mapping[Any, Any], part: Callable[[Any], Any]) -> Any:
    empty = copy.copy(batch) if isinstance(batch, MutableMapping) else {}
    empty.update({key: part(key) for key in batch})
    return empty


def _like_sequence(batch: Any, parts: list[Any]) -> Any:
    return getattr(batch, "_make", type(batch))(parts)


def emptied(once: Any, twice: Any) -> Any:
    """From the batches of one example and of the same one twice: what doubles holds examples."""
    if isinstance(once, torch.Tensor):
        sizes = enumerate(zip(once.shape, twice.shape, strict=False))
        if doubled := [(one == 0, one, axis) for axis, (one, two) in sizes if two == 2 * one]:
            shape = list(once.shape)
            shape[min(doubled)[-1]] = 0
            return once.new_empty(shape)
    elif isinstance(once, Mapping):
        return _like_mapping(once, lambda key: emptied(once[key], twice[key]))
    elif isinstance(once, list | tuple):
        if len(twice) == 2 * len(once):
            return _like_sequence(once, [])
        if len(twice) == len(once):
            return _like_sequence(once, list(map(emptied, once, twice)))
    elif once is None:
        return None
    raise _refusal(f"a {type(once).__name__} without a row for each example")


def _kind_of(part: Any) -> object:
    return (part.dtype, part.ndim) if isinstance(part, torch.Tensor) else type(part)


def emptied_by_form(batch: Any, *, stacked: bool) -> Any:
    """From one batch alone. If default_collate `stacked` it, lists are fields, or else text."""
    if isinstance(batch, torch.Tensor) and batch.ndim > 0:
        return batch.new_empty((0, *batch.shape[1:]))
    if isinstance(batch, Mapping):
        return _like_mapping(batch, lambda key: emptied_by_form(batch[key], stacked=stacked))
    if isinstance(batch, list | tuple):
        if not hasattr(batch, "_fields"):
            if all(isinstance(part, str | bytes) for part in batch):
                return _like_sequence(batch, [])
            if not stacked and len({_kind_of(part) for part in batch if part is not None}) == 1:
                raise _refusal(f"a {type(batch).__name__} whose items may be examples or fields")
        return _like_sequence(batch, [emptied_by_form(part, stacked=stacked) for part in batch])
    if batch is None:
        return None
    raise _refusal(f"a {type(batch).__name__} without a row for each example")
