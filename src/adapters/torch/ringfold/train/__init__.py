"""Data-parallel training that equals one worker's, on any backend of torch.distributed."""

from ._batches import Loader, lockstep
from ._checks import run_checks
from ._loss import global_mean, loss_factor
from ._metrics import Metrics, gather_metrics
from ._sampling import Sampler, Share
from ._subject import CheckResult

__all__ = [
    "CheckResult",
    "Loader",
    "Metrics",
    "Sampler",
    "Share",
    "gather_metrics",
    "global_mean",
    "lockstep",
    "loss_factor",
    "run_checks",
]
