"""Training with ringfold.train's loss against one process that uses none of ringfold."""

import contextlib
import itertools
import runpy
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

from ranks import HERE, on_ranks, run_ranks
from ringfold.train import Loader, Sampler, global_mean, lockstep, loss_factor
from toy import (
    adam,
    assert_alike,
    exact_loss,
    local_mean,
    new_model,
    sequences,
    sharded,
    sums,
    update,
)


def gradient(parameter):
    return parameter.grad


@pytest.mark.parametrize("backend", ["ringfold", "gloo"])
def test_ddp_and_fsdp_train_as_one_worker_through_short_batches_and_empty_shares(backend):
    def body(rank, size):
        dataset = sequences(17)
        for wrap in (DistributedDataParallel, sharded):
            model, reference = wrap(new_model()), new_model()
            ours, theirs = (torch.optim.SGD(one.parameters(), 0.1) for one in (model, reference))
            loader = Loader(dataset, Sampler(17, 8))
            for examples, batch in zip(batches, itertools.chain(loader, loader), strict=True):
                loss, expected = exact_loss(model, batch), local_mean(reference, dataset[examples])
                assert_close(loss, expected)
                update(ours, loss)
                update(theirs, expected)
                assert_alike(model, reference)

    sampler = Sampler(17, 8)
    batches = [*sampler, *sampler]
    run_ranks(3, body, backend=backend)


@on_ranks(2)
def test_ranks_with_few_tokens_or_none_weigh_what_they_should(rank, size):
    inputs, targets, _ = sequences(40)[:]
    for counts, passes, wrap in itertools.product(
        [(1, 99), (0, 100)], (1, 3), (DistributedDataParallel, sharded)
    ):
        mask = torch.cat([torch.arange(120) < count for count in counts]).reshape(40, 6)
        model, reference = wrap(new_model()), new_model()
        local_mean(reference, (inputs, targets, mask)).backward()
        own = [tensor.chunk(2)[rank] for tensor in (inputs, targets, mask)]
        if passes == 1:
            exact_loss(model, own).backward()
        else:
            factor = loss_factor(counts[rank])
            for number, batch in enumerate(zip(*(part.chunk(passes) for part in own), strict=True)):
                hold_back = number < passes - 1 and wrap is DistributedDataParallel
                with model.no_sync() if hold_back else contextlib.nullcontext():
                    (sums(model, batch)[0] * factor).backward()
        assert_alike(model, reference, gradient)


@on_ranks(2)
def test_summed_gradients_and_a_step_without_weight(rank, size):
    dataset, model, reference = sequences(5), new_model(), new_model()
    global_mean(*sums(model, dataset[rank::2]), gradients="summed").backward()
    for parameter in model.parameters():
        dist.all_reduce(parameter.grad)
    local_mean(reference, dataset[:]).backward()
    assert_alike(model, reference, gradient)

    model.zero_grad()
    loss = exact_loss(model, dataset[:0])
    loss.backward()
    assert loss == 0 and loss_factor(0) == 0
    assert not any(parameter.grad.any() for parameter in model.parameters())
    assert not global_mean(torch.tensor(torch.inf if rank else 1.0), 1).isfinite()
    with pytest.raises(ValueError, match="loss_sum must be one number"):
        global_mean(torch.ones(3), 3)
    with pytest.raises(ValueError, match="'mean'"):
        loss_factor(1, gradients="mean")


@on_ranks(3)
def test_ranks_with_five_three_and_no_batches_end_with_one_workers_weights(rank, size):
    dataset = sequences(16)
    shares = [torch.arange(10).split(2), torch.arange(10, 16).split(2), []]
    reference = new_model()
    optimizer = adam(reference)
    for step in range(5):
        examples = torch.cat([own[step] for own in shares if step < len(own)])
        update(optimizer, local_mean(reference, dataset[examples]))
    for wrap in (DistributedDataParallel, sharded):
        model = wrap(new_model())
        optimizer = adam(model)
        for batch in lockstep(dataset[share] for share in shares[rank]):
            update(optimizer, exact_loss(model, batch))
        assert_alike(model, reference)

    assert list(lockstep(range(rank), filler=-1)) == [[-1, -1], [0, -1], [0, 1]][rank]
    with pytest.raises(TypeError, match="give `filler`"):
        list(lockstep(range(rank)))


def test_five_adam_steps_on_two_ranks_resume_on_three_and_on_one(tmp_path):
    def train(wrap, steps, state=None):
        model, sampler = new_model(), Sampler(50, 7)
        optimizer = adam(model)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, total_iters=8)
        parts = (model, optimizer, schedule, sampler)
        for part, saved in zip(parts, state or (), strict=False):
            part.load_state_dict(saved)
        replica, loader, losses = wrap(model), Loader(sequences(50), sampler), []
        for batch in itertools.islice(itertools.chain(loader, loader), steps):
            loss = exact_loss(replica, batch)
            update(optimizer, loss)
            schedule.step()
            losses.append(loss.item())
        return losses, [part.state_dict() for part in parts]

    def start(rank, size):
        torch.save(train(DistributedDataParallel, 5)[1], tmp_path / f"{rank}.pt")

    def resume(rank, size):
        losses, _ = train(DistributedDataParallel, 6, torch.load(tmp_path / "0.pt"))
        assert losses == pytest.approx(torch.load(tmp_path / "unbroken.pt")[5:], rel=1e-5)

    def unbroken(rank, size, join):
        torch.save(train(lambda model: model, 11)[0], tmp_path / "unbroken.pt")

    run_ranks(1, unbroken, backend=None)
    run_ranks(2, start)
    run_ranks(3, resume)
    run_ranks(1, resume)


def test_the_manuals_example(capfd):
    def body(rank, size, join):
        join()
        with mock.patch.object(dist, "init_process_group"):
            runpy.run_path(str(HERE.parents[1] / "docs/examples/train.py"))

    run_ranks(2, body, backend=None)
    *checks, score = capfd.readouterr().out.splitlines()
    assert [line.split()[0] for line in checks] == ["passed"] * 5
    right, _, total, *_ = score.split()
    assert int(total) == 1025 and int(right) > 950
