"""ringfold for PyTorch: `torch.distributed.init_process_group("ringfold")` needs no import.

Importing this package loads neither PyTorch nor the library.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from datetime import timedelta

    from torch.distributed import ProcessGroup

__all__ = ["Statistics", "recent_calls", "register", "replace", "shrink", "statistics"]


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

    return Statistics(*_backend.required_backend_of(group).statistics())


def recent_calls(group: ProcessGroup | None = None) -> list[str]:
    """The flight recorder: this rank's last calls, those in flight included, a line each.

    It covers the groups that share their links with `group`. Any thread may ask, at any time.
    """
    from . import _backend

    return _backend.required_backend_of(group).recent_calls()


def shrink(
    group: ProcessGroup | None = None,
    exclude: Iterable[int] = (),
    *,
    timeout: timedelta | None = None,
    allow_minority: bool = False,
) -> ProcessGroup:
    """`torch.distributed.shrink_group`, for ranks that do not know which of them are left.

    All that are left call it, and get a group of the same ranks, whoever dies meanwhile. The old
    group ends, and with the default group all others. A rank that is stuck is waited for until
    `timeout`, by default the group's, unless any caller lists it in `exclude`, by its number in the
    group. Raises ValueError if no rank is lost.

    Missing ranks on other hosts may be going on beyond a broken network. So the survivors must
    outnumber those not known to have ended, or equal them and include the lowest rank, unless all
    set `allow_minority`.
    """
    from . import _shrinking

    return _shrinking.shrink(group, list(exclude), timeout, allow_minority)
