"""Averages a loss by the weight of all ranks' examples, not by each rank's own."""

from typing import Literal

import torch

from ._ranks import Group, add_up, place_in

Gradients = Literal["averaged", "summed"]


def _number(name: str, value: torch.Tensor | float) -> torch.Tensor:
    number = torch.as_tensor(value, dtype=torch.float64).detach()
    if number.numel() != 1:
        raise ValueError(f"{name} must be one number, a sum, but has shape {tuple(number.shape)}")
    return number.reshape(())


def _divisor_of(gradients: Gradients, group: Group) -> int:
    if gradients not in ("averaged", "summed"):
        raise ValueError(f'gradients is {gradients!r}, but must be "averaged" or "summed"')
    return place_in(group)[1] if gradients == "averaged" else 1


def _reciprocal(weight: torch.Tensor) -> torch.Tensor:
    return torch.where(weight == 0, 0, 1 / weight)


def global_mean(
    loss_sum: torch.Tensor,
    weight: torch.Tensor | float,
    *,
    gradients: Gradients = "averaged",
    group: Group = None,
) -> torch.Tensor:
    """Collective. All ranks' `loss_sum` over all ranks' `weight`, or 0 if there is no weight.

    Its backward pass gives one worker's gradient, once the ranks' gradients are averaged, as by
    DDP and FSDP, or else summed. No gradient flows through `weight`. Raises ValueError, on this
    rank alone, unless `loss_sum` and `weight` are one number each.
    """
    divisor = _divisor_of(gradients, group)
    own = [_number("loss_sum", loss_sum), _number("weight", weight).to(loss_sum.device)]
    total_loss, total_weight = add_up(torch.stack(own), group)
    reciprocal = _reciprocal(total_weight)
    # Zero, but with this rank's part of the gradient.
    slope = (loss_sum - loss_sum.detach()).reshape(()) * (divisor * reciprocal)
    mean: torch.Tensor = total_loss * reciprocal + slope
    return mean.to(torch.promote_types(loss_sum.dtype, torch.float32))


def loss_factor(
    weight: torch.Tensor | float, *, gradients: Gradients = "averaged", group: Group = None
) -> torch.Tensor:
    """Collective. For accumulation: what to multiply the summed loss of each pass by.

    `weight` is that of all this rank's passes in the step. `gradients` and the errors are as in
    global_mean().
    """
    divisor = _divisor_of(gradients, group)
    return divisor * _reciprocal(add_up(_number("weight", weight), group))
