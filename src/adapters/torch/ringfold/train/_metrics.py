"""Gathers a row of values for each example."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ._ranks import Group, gather


# Tensors compare by element, so a generated == would raise.
@dataclass(frozen=True, eq=False)
class Metrics:
    """What gather_metrics() gives: the same on all ranks, in new tensors on the CPU."""

    examples: torch.Tensor
    """Ascending, and each once."""
    values: torch.Tensor
    """A row for each of them."""
    repeats: int
    """Rows left out because their example had one already, as after padding."""


def _on_host(values: Any) -> torch.Tensor:
    if isinstance(values, Sequence) and values and isinstance(values[0], torch.Tensor):
        values = torch.stack(list(values))
    if not isinstance(values, torch.Tensor) and torch.as_tensor(values).is_floating_point():
        return torch.as_tensor(values, dtype=torch.float64)
    # A view would be sent with all of its storage.
    return torch.as_tensor(values).detach().to("cpu", copy=True)


def gather_metrics(
    examples: torch.Tensor | Sequence[int],
    values: torch.Tensor | Sequence[Any],
    *,
    group: Group = None,
) -> Metrics:
    """Collective. Each rank gives a row for each of its examples, and gets all ranks' rows.

    Of an example's rows, the lowest rank's first counts. Rows of the wrong shape on any rank
    raise ValueError on all.
    """
    tables = gather((_on_host(examples), _on_host(values)), group)
    for rank, (numbers, rows) in enumerate(tables):
        if numbers.ndim != 1 or rows.shape[:1] != numbers.shape:
            raise ValueError(
                f"rank {rank} has values of shape {tuple(rows.shape)} "
                f"for examples of shape {tuple(numbers.shape)}"
            )
        if len(numbers) > 0 and numbers.is_floating_point():
            raise ValueError(f"rank {rank} numbers its examples with {numbers.dtype}, not integers")
    filled = [table for table in tables if len(table[0]) > 0] or tables[:1]
    if len(shapes := {tuple(rows.shape[1:]) for _, rows in filled}) > 1:
        raise ValueError(f"the ranks have rows of different shapes: {sorted(shapes)}")

    numbers, order = torch.cat([numbers.long() for numbers, _ in filled]).sort(stable=True)
    first = torch.ones_like(numbers, dtype=torch.bool)
    first[1:] = numbers[1:] != numbers[:-1]
    rows = torch.cat([rows for _, rows in filled])
    return Metrics(numbers[first], rows[order[first]], int((~first).sum()))
