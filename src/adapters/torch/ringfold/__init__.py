"""ringfold for PyTorch: `torch.distributed.init_process_group("ringfold")` needs no import.

Importing this package loads neither PyTorch nor the library.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

__all__ = ["Statistics", "register", "replace", "statistics"]


class Statistics(NamedTuple):
    """Totals over the library's calls that succeeded on this rank, in one process group."""

    calls: int
    sent_bytes: int
    bound_bytes: int
    """The least that those calls could have sent."""


def register() -> None:
    """Makes the name "ringfold" known to PyTorch, which normally calls this itself."""
    from . import _backend

    _backend.register("ringfold")


def replace(*names: str) -> None:
    """Makes process groups that ask for "gloo" or "nccl" use ringfold, from now on.

    RINGFOLD_REPLACE does the same for a script that cannot be edited.
    """
    from . import _backend

    _backend.replace(names)


def statistics(group: ProcessGroup | None = None) -> Statistics:
    """Raises ValueError if the group, by default that of all ranks, does not use ringfold."""
    from . import _backend

    backend = _backend.backend_of(group)
    if backend is None:
        raise ValueError("this process group does not use ringfold")
    return Statistics(*backend.statistics())
