"""The first and the third check, which set the ranks' gradient beside one worker's."""

import copy
import dataclasses
import itertools
import math
from typing import NamedTuple

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from ._data import Deal
from ._ranks import gather, place_in
from ._subject import CheckResult, Replica, Subject, whole

# A ReLU that rounding tips over can spoil one batch, so the median of these counts.
_BATCHES = 3
# Enough halvings for any loss scale.
_MOST_ATTEMPTS = 64
_TOLERANCES = {torch.bfloat16: 3e-2, torch.float16: 5e-3}


class Trial(NamedTuple):
    """One step from the start."""

    gradients: list[torch.Tensor | None]
    gradient: torch.Tensor
    update: torch.Tensor


class Finding(NamedTuple):
    error: float
    cause: str
    """For when the error is too large."""


def _flat(tensors: list[torch.Tensor]) -> torch.Tensor:
    pieces = [whole(tensor).cpu().reshape(-1) for tensor in tensors]
    return torch.cat(
        [piece.to(torch.promote_types(piece.dtype, torch.float64)) for piece in pieces]
    )


def _try_step(subject: Subject, examples: list[int], *, wrapped: bool) -> Trial:
    replica = Replica(subject, wrapped=wrapped)
    parameters = list(replica.model.parameters())
    before = _flat([*parameters])
    gradients: list[torch.Tensor | None] = []

    def keep_gradients() -> None:
        gradients[:] = (None if one.grad is None else whole(one.grad).clone() for one in parameters)

    for _ in range(_MOST_ATTEMPTS):
        if replica.step(subject.data.batch_of(examples), keep_gradients):
            break
    pairs = zip(parameters, gradients, strict=True)
    gradient = _flat([torch.zeros(one.shape) if grad is None else grad for one, grad in pairs])
    return Trial(gradients, gradient, _flat([*parameters]) - before)


def _try_one_worker(subject: Subject, examples: list[int]) -> Trial:
    with subject.alone():
        return _try_step(subject, examples, wrapped=False)


def _update_from(subject: Subject, gradients: list[torch.Tensor | None]) -> torch.Tensor:
    """What one worker's optimizer makes of a given gradient.

    Adam's first step is nearly the gradient's sign, so updates from two gradients would differ
    wherever an element is only rounding noise.
    """
    with subject.alone():
        replica = Replica(subject, wrapped=False)
        parameters = list(replica.model.parameters())
        before = _flat([*parameters])
        sparse = isinstance(replica.optimizer, torch.optim.SparseAdam)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            if gradient is not None:
                parameter.grad = (gradient.to_sparse() if sparse else gradient).to(parameter)
        replica.optimizer.step()
        return _flat([*parameters]) - before


def _error_of(actual: torch.Tensor, expected: torch.Tensor) -> float:
    difference = (actual - expected).norm()
    error = 0.0 if difference == 0 else float(difference / expected.norm())
    return math.inf if math.isnan(error) else error


def _compare(actual: torch.Tensor, expected: torch.Tensor, tolerance: float) -> Finding:
    if not (actual.isfinite().all() and expected.isfinite().all()):
        return Finding(math.inf, "the gradient is not finite")
    error = _error_of(actual, expected)
    ratio = float(actual.norm() / expected.norm())
    if _error_of(actual / ratio, expected) <= 0.1 * error + tolerance:
        return Finding(
            error,
            f"the gradient is {ratio:.3g} times one worker's: "
            "is a sum taken for an average, or an average for a sum?",
        )
    return Finding(
        error,
        f"the gradient differs from one worker's by {error:.3g} of its norm: is the loss a mean of "
        "means, or does it depend on its rank or, as with batch norm, on other examples?",
    )


def _median(findings: list[Finding]) -> Finding:
    """Collective. Of the worst rank's finding for each batch."""
    worst: list[Finding] = [max(ranks) for ranks in zip(*gather(findings), strict=True)]
    return sorted(worst)[len(worst) // 2]


def _all_of(deal: Deal) -> list[int]:
    return list(itertools.chain.from_iterable(deal))


def _without_dropout(model: nn.Module) -> nn.Module:
    model = copy.deepcopy(model)
    for module in model.modules():
        if isinstance(module, nn.RNNBase):
            # cuDNN has no backward pass in evaluation mode.
            module.dropout = 0
        elif not isinstance(module, _BatchNorm):
            module.training = False
    return model


def _fastest_step(subject: Subject) -> tuple[int, float]:
    """Collective. Of the first steps, the last with the highest rate, and that rate.

    A warm-up may start at 0, where any two updates are equal.
    """
    with subject.alone():
        replica = Replica(subject, wrapped=False)
        rates = [replica.rate]
        for _ in range(subject.steps):
            replica.advance_schedule(1)
            rates.append(replica.rate)
    return gather(max(enumerate(rates), key=lambda step: step[::-1]))[0]


def _for_a_lone_share(subject: Subject) -> Subject:
    """Collective. SyncBatchNorm, which `wrap` may bring, takes one example only among ranks."""
    if not any(isinstance(module, _BatchNorm) for module in subject.model.modules()):
        return subject
    wrapped = Replica(subject, wrapped=True).module.named_modules()
    names = {name for name, module in wrapped if isinstance(module, nn.SyncBatchNorm)}
    if not names:
        return subject
    model = copy.deepcopy(subject.model)
    for name, module in model.named_modules():
        if name in names and isinstance(module, _BatchNorm):
            module.training = False
            if module.running_mean is None:
                like = next(module.parameters(), next(model.parameters()))
                module.running_mean = like.new_zeros(module.num_features)
                module.running_var = like.new_ones(module.num_features)
    return dataclasses.replace(subject, model=model)


def _other_deals(examples: list[int], labels: tuple[int, ...], size: int) -> list[Deal]:
    """In the order of _CIRCUMSTANCES. No deal parts a group."""
    runs = itertools.groupby(examples, labels.__getitem__ if labels else None)
    units = [list(run) for _, run in runs]

    def cut(units: Deal, parts: list[int]) -> Deal:
        ends = [len(units) * end // sum(parts) for end in itertools.accumulate(parts, initial=0)]
        return [_all_of(units[first:end]) for first, end in itertools.pairwise(ends)]

    return [
        cut(units, list(range(1, size + 1))),
        cut(units, [0] * (size - 1) + [1]),
        cut(units[: size + 1], [1] * size),
    ]


_CIRCUMSTANCES = {
    "uneven_shares_error": "with uneven shares",
    "idle_ranks_error": "with one rank taking all",
    "short_batch_error": "with a short batch",
}


class Arithmetic:
    """All of it is collective."""

    def __init__(self, subject: Subject, tolerance: float | None) -> None:
        types = {parameter.dtype for parameter in subject.model.parameters()}
        self._tolerance = tolerance or max(_TOLERANCES.get(dtype, 1e-4) for dtype in types)
        self._deals = subject.data.first_steps(_BATCHES)
        head_start, self._rate = _fastest_step(subject)
        self._subject = subject = dataclasses.replace(subject, head_start=head_start)
        self._proviso = ""
        if self._is_random():
            self._subject = dataclasses.replace(subject, model=_without_dropout(subject.model))
            self._proviso = ", without dropout"
        self._rehearsal = _for_a_lone_share(self._subject)

    def _is_random(self) -> bool:
        first, second = (_try_one_worker(self._subject, _all_of(self._deals[0])) for _ in range(2))
        return any(gather(self._tolerance < _error_of(first.gradient, second.gradient) < math.inf))

    def _refusal_of(self, deal: Deal) -> str:
        """A rank that raised in the midst of a step would leave the others waiting."""
        own = deal[place_in()[0]]
        refusal = ""
        try:
            _try_one_worker(self._subject if own == _all_of(deal) else self._rehearsal, own)
        except Exception as error:
            reason = f"{type(error).__name__}: {error}".splitlines()[0]
            advice = "" if own else "; give `filler`, a batch whose weight is zero"
            refusal = f"a share of {len(own)} examples raises {reason}{advice}"
        return max(gather(refusal))

    def _try(self, deal: Deal) -> tuple[Finding, Trial | None]:
        if refusal := self._refusal_of(deal):
            return Finding(math.inf, refusal), None
        ours = _try_step(self._subject, deal[place_in()[0]], wrapped=True)
        theirs = _try_one_worker(self._subject, _all_of(deal))
        return _compare(ours.gradient, theirs.gradient, self._tolerance), ours

    def check_gradients(self) -> CheckResult:
        findings, updates, sloped, moved = [], [], False, False
        for deal in self._deals:
            finding, trial = self._try(deal)
            error = math.inf
            if trial is not None:
                error = _error_of(trial.update, _update_from(self._subject, trial.gradients))
                sloped = sloped or bool(trial.gradient.any())
                moved = moved or bool(trial.update.any())
            findings.append(finding)
            updates.append(Finding(error, ""))

        gradient, update = _median(findings), _median(updates)
        fault = ""
        if gradient.error > self._tolerance:
            fault = gradient.cause
            if self._is_random():
                fault = "one worker's gradient changes from run to run: is the loss random?"
        elif not any(gather(sloped)):
            fault = "the gradient is zero, so nothing was compared: does the loss use the model?"
        elif update.error > self._tolerance:
            fault = (
                f"the update differs from one worker's by {update.error:.3g} of its norm: "
                "is the rate scaled by the number of ranks, for the same global batch?"
            )
        elif not any(gather(moved)):
            fault = f"the update is zero at a rate of {self._rate:.3g}, so it was not compared"
        fine = (
            f"the gradient and the update are one worker's at a rate of {self._rate:.3g}"
            f"{self._proviso}"
        )
        figures = {
            "gradient_error": gradient.error,
            "update_error": update.error,
            "tolerance": self._tolerance,
        }
        return CheckResult("gradients", not fault, fault or fine, figures)

    def check_units(self) -> CheckResult:
        labels, size = self._subject.data.groups, place_in()[1]
        ways = zip(
            *(_other_deals(_all_of(deal), labels, size) for deal in self._deals), strict=True
        )
        figures, fault = {}, ""
        for (name, circumstance), deals in zip(_CIRCUMSTANCES.items(), ways, strict=True):
            finding = _median([self._try(deal)[0] for deal in deals])
            figures[name] = finding.error
            if finding.error > self._tolerance and not fault:
                fault = f"{circumstance}, {finding.cause}"
        fine = "uneven shares, idle ranks and a short batch give one worker's gradient"
        return CheckResult("units", not fault, fault or fine + self._proviso, figures)
