"""The fifth check: speed, bytes, memory and time to quality, as separate numbers."""

import itertools
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch.distributed.tensor import DTensor

from .. import Statistics, statistics
from ._batches import lockstep
from ._data import Deal
from ._ranks import add_up, gather, place_in
from ._subject import CheckResult, Replica, Subject

# DDP lays out its buckets again in its second step.
_WARM_UP = 2


class Goal(NamedTuple):
    quality: Callable[[Any], float]
    target: float
    max_epochs: int


def _seconds_for(replica: Replica, batches: Iterable[Any]) -> float:
    def now() -> float:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter()

    start = now()
    for batch in batches:
        replica.step(batch)
    return now() - start


def _traffic() -> Statistics | None:
    try:
        return statistics()
    except (ImportError, ValueError):
        return None


def _bytes_in(values: Iterable[Any]) -> int:
    local = (value.to_local() if isinstance(value, DTensor) else value for value in values)
    tensors = (value for value in local if isinstance(value, torch.Tensor))
    return sum((one.coalesce().values() if one.is_sparse else one).nbytes for one in tensors)


def _time_one_worker(subject: Subject, deals: list[Deal]) -> float:
    def time_step(deal: Deal) -> float:
        batch = subject.data.batch_of(list(itertools.chain(*deal)))
        with subject.alone():
            return _seconds_for(replica, [batch])

    with subject.alone():
        replica = Replica(subject, wrapped=False)
    return sum([time_step(deal) for deal in deals][_WARM_UP:])


def _measure_step(replica: Replica, batch: Any) -> dict[str, float]:
    # The ranks meet first, or one's time would include another's loading.
    add_up(torch.zeros(1))
    before = _traffic()
    figures = {"seconds": _seconds_for(replica, [batch])}
    if before and (after := _traffic()):
        figures["sent_bytes_per_step"] = after.sent_bytes - before.sent_bytes
        figures["bound_bytes_per_step"] = after.bound_bytes - before.bound_bytes
    return figures


def _measure_steps(subject: Subject) -> dict[str, float]:
    rank, size = place_in()
    deals = subject.data.first_steps(_WARM_UP + subject.steps)
    examples = sum(len(share) for deal in deals[_WARM_UP:] for share in deal)
    alone = gather(_time_one_worker(subject, deals) if rank == 0 else 0.0)[0]

    replica = Replica(subject, wrapped=True)
    steps = [_measure_step(replica, subject.data.batch_of(deal[rank])) for deal in deals]
    own = {name: sum(step[name] for step in steps[_WARM_UP:]) / subject.steps for name in steps[0]}
    # ZeroRedundancyOptimizer keeps its shard in an optimizer of its own.
    states = getattr(replica.optimizer, "optim", replica.optimizer).state.values()
    own["optimizer_bytes"] = _bytes_in(value for state in states for value in state.values())
    own["gradient_bytes"] = _bytes_in(parameter.grad for parameter in replica.model.parameters())

    everyone = gather(own)
    most = {name: max(figures[name] for figures in everyone) for name in own}
    seconds = most.pop("seconds") * subject.steps
    return {
        "examples_per_second": examples / seconds,
        "one_worker_examples_per_second": examples / alone,
        "scaling_efficiency": alone / seconds / size,
        **most,
    }


def _train_to_quality(subject: Subject, goal: Goal) -> dict[str, float]:
    replica = Replica(subject, wrapped=True)
    seconds = 0.0
    for epoch in range(goal.max_epochs):
        subject.data.start(epoch)
        seconds += _seconds_for(replica, lockstep(subject.data.loader, filler=subject.data.filler))
        modes = [(module, module.training) for module in replica.model.modules()]
        quality = gather(float(goal.quality(replica.model)))[0]
        for module, training in modes:
            module.training = training
        if quality >= goal.target:
            return {
                "quality": quality,
                "epochs_to_quality": epoch + 1,
                "seconds_to_quality": seconds,
            }
    return {"quality": quality}


def check_performance(subject: Subject, goal: Goal | None, stoppage: str) -> CheckResult:
    figures = _measure_steps(subject)
    fault = ""
    if goal is not None and stoppage:
        fault = f"time to quality was not measured, since {stoppage}"
    elif goal is not None:
        figures |= _train_to_quality(subject, goal)
        if "epochs_to_quality" not in figures:
            fault = (
                f"the quality is {figures['quality']:.4g} after epoch {goal.max_epochs}, "
                f"short of the target of {goal.target:g}"
            )
    fine = f"{subject.steps} steps were timed on all ranks and on one, at the same batch"
    return CheckResult("performance", not fault, fault or fine, figures)
