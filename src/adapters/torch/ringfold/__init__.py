"""ringfold for PyTorch: `torch.distributed.init_process_group("ringfold")` needs no import.

Importing this package loads neither PyTorch nor the library. `__version__` is the installed
release, such as "0.1.0".
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from datetime import timedelta

    from torch.distributed import ProcessGroup

__all__ = ["Statistics", "recent_calls", "register", "replace", "shrink", "statistics"]

__version__: str

# Hidden from type checkers, which would otherwise accept any name in this module.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> str:
        # On demand, since every `import torch` imports this package.
        if name == "__version__":
            from importlib import metadata

            return metadata.version("ringfold")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


@dataclass(frozen=True)
class Statistics:
    """Totals over the library's calls that succeeded on this rank, in one process group."""

    calls: int
    """One of PyTorch's calls may make several."""
    sent_bytes: int
    """What those calls sent."""
    bound_bytes: int
    """The least that those calls could have sent."""


def register() -> None:
    """Makes the name "ringfold" known to PyTorch, which normally calls this itself."""
    from . import _backend

    _backend.register("ringfold")


def replace(*names: str) -> None:
    """Makes process groups that ask for "gloo" or "nccl" use ringfold, from now on.

    Any other name raises ValueError, and nothing changes. RINGFOLD_REPLACE does the same for a
    script that cannot be edited.
    """
    from . import _backend

    _backend.replace(names)


def statistics(group: ProcessGroup | None = None) -> Statistics:
    """This rank's totals in `group`, by default that of all ranks. Not collective.

    Raises ValueError if the group does not use ringfold.
    """
    from . import _backend

    return Statistics(*_backend.required_backend_of(group).statistics())


def recent_calls(group: ProcessGroup | None = None) -> list[str]:
    """The flight recorder: this rank's last calls, those in flight included, a line each.

    It covers the groups that share their links with `group`. Any thread may ask, at any time.
    Raises ValueError if the group, by default that of all ranks, does not use ringfold.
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
    group. Raises ValueError for a bad argument, before anything ends, or if no rank is lost.

    Missing ranks on other hosts may be going on beyond a broken network. So the survivors must
    outnumber those not known to have ended, or equal them and include the lowest rank, unless all
    set `allow_minority`.
    """
    from . import _shrinking

    return _shrinking.shrink(group, list(exclude), timeout, allow_minority)
