"""The five checks: they pass on right recipes, and each of the first four catches its faults."""

import contextlib
import copy
import random
import weakref
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import LambdaLR, LinearLR, ReduceLROnPlateau
from torch.utils.data import DataLoader, DistributedSampler, Subset, TensorDataset, default_collate

from ranks import on_ranks, run_ranks, same
from ringfold.train import Loader, Sampler, global_mean, loss_factor, run_checks
from ringfold.train._check_arithmetic import Arithmetic
from toy import adam, exact_loss, local_mean, new_model, sequences, sharded, sums


def new_loader(dataset=None, **options):
    dataset = dataset or sequences(25)
    return Loader(dataset, Sampler(len(dataset), 12, **options))


def check(model=None, loader=None, loss=exact_loss, steps=3, **options):
    results = run_checks(model or new_model(), loader or new_loader(), loss, steps=steps, **options)
    return {result.name: result for result in results if result}


def check_but_units(*arguments, **options):
    """The third check takes half the time, and some tests are not about it."""
    with mock.patch.object(Arithmetic, "check_units", lambda _: None):
        return check(*arguments, **options)


def assert_faults(results, **causes):
    """These checks failed, for these causes, and no other did."""
    faults = {name: result.detail for name, result in results.items() if not result.passed}
    assert faults.keys() == causes.keys(), faults
    for name, cause in causes.items():
        assert cause in faults[name], faults


@pytest.mark.parametrize("backend", ["ringfold", "gloo"])
def test_a_right_recipe_passes_and_is_left_as_it_was(backend):
    def body(rank, size):
        model, loader = new_model(nn.Dropout(0.5)), new_loader()
        nn.init.constant_(model[0].bias, rank)
        model[0].bias.grad = torch.ones(6)
        next(iter(loader))
        before = copy.deepcopy(model.state_dict()), torch.get_rng_state()
        position, python_state = loader.batch_sampler.state_dict(), random.getstate()

        results = check(
            model,
            loader,
            optimizer=adam,
            schedule=LinearLR,
            scaler=lambda: torch.amp.GradScaler("cpu"),
        )
        assert list(results) == ["gradients", "sampler", "units", "state", "performance"]
        assert_faults(results)
        assert "without dropout" in results["gradients"].detail
        figures = results["performance"].figures
        assert (figures["gradient_bytes"], figures["optimizer_bytes"]) == (148, 2 * 148 + 16)
        assert figures["examples_per_second"] > 0 and figures["scaling_efficiency"] > 0
        if backend == "ringfold":
            assert figures["sent_bytes_per_step"] >= figures["bound_bytes_per_step"] >= 148
        else:
            assert "sent_bytes_per_step" not in figures

        same((model.state_dict(), torch.get_rng_state()), before)
        same(model[0].bias.grad, torch.ones(6))
        assert (loader.batch_sampler.state_dict(), random.getstate()) == (position, python_state)
        assert model[1].training and dist.get_world_size() == size

    run_ranks(3, body, backend=backend)


class Augmented(TensorDataset):
    def __getitem__(self, index):
        inputs, *rest = super().__getitem__(index)
        return inputs + torch.rand(1) + random.random(), *rest


def weighted_by_hand(model, batch):
    loss, weight = sums(model, batch)
    dist.all_reduce(weight)
    return loss / weight * dist.get_world_size()


def accumulated(model, batch, scaler=None):
    factor = loss_factor(batch[2].sum())
    for part, hold_back in ((slice(1), model.no_sync), (slice(1, None), contextlib.nullcontext)):
        with hold_back():
            loss = sums(model, [tensor[part] for tensor in batch])[0] * factor
            (scaler.scale(loss) if scaler else loss).backward()
    return loss.detach()


@on_ranks(2)
def test_other_right_recipes_pass(rank, size):
    def zero(model):
        return ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam)

    assert_faults(check(wrap=sharded, optimizer=adam, loader=new_loader(remainder="pad")))
    assert_faults(check(loss=weighted_by_hand, loader=new_loader(remainder="drop"), optimizer=zero))
    assert_faults(check(loss=accumulated, loader=new_loader(groups=torch.arange(25) // 2)))
    assert_faults(check(loader=new_loader(Augmented(*sequences(25).tensors), shuffle=False)))


@on_ranks(2)
def test_the_sampler_check_catches_padding_and_a_missing_set_epoch(rank, size):
    def stock(count, set_epoch=True, **options):
        sampler = DistributedSampler(range(count), **options)
        loader = DataLoader(sequences(count), 6, sampler=sampler)
        results = check_but_units(
            loader=loader, start_epoch=sampler.set_epoch if set_epoch else None
        )
        assert sampler.epoch == 0
        return results

    assert_faults(stock(24))
    assert_faults(stock(25, drop_last=True))
    assert_faults(padded := stock(25), sampler="repeats 1 of 25 examples")
    assert padded["sampler"].figures["repeated_examples"] == 1
    assert_faults(stock(24, set_epoch=False), sampler="set_epoch")
    assert_faults(stock(24, seed=rank), sampler="shuffle differently")


@on_ranks(2)
def test_a_mean_of_means_is_caught_even_where_equal_shares_hide_it(rank, size):
    def mean_of_means(model, batch):
        loss, weight = sums(model, batch)
        return loss / weight.clamp(min=1)

    assert_faults(check(loss=mean_of_means), gradients="mean of means", units="mean of means")
    inputs, targets, weights = sequences(48).tensors
    even = new_loader(TensorDataset(inputs, targets, torch.ones_like(weights)))
    assert_faults(check(loader=even, loss=local_mean), units="with uneven shares")


@on_ranks(2)
def test_a_sum_taken_for_an_average_and_a_rate_scaled_by_the_ranks_are_caught(rank, size):
    def summing(model):
        def hook(_, bucket):
            work = dist.all_reduce(bucket.buffer(), async_op=True)
            return work.get_future().then(lambda done: done.value()[0])

        model = DistributedDataParallel(model)
        model.register_comm_hook(None, hook)
        return model

    def for_sums(model, batch):
        return global_mean(*sums(model, batch), gradients="summed")

    def scaled(model):
        return torch.optim.SGD(model.parameters(), 0.01 * dist.get_world_size())

    assert_faults(check(wrap=summing), gradients="is 2 times", units="a sum taken for an average")
    assert_faults(check(loss=for_sums), gradients="is 0.5 times", units="is 0.5 times")
    assert_faults(check(wrap=summing, loss=for_sums))
    assert_faults(check(optimizer=scaled), gradients="is the rate scaled")


@on_ranks(2)
def test_a_warm_up_from_zero_hides_no_wrong_rate(rank, size):
    def warm_up(scale):
        return lambda optimizer: LambdaLR(optimizer, lambda step: step / 30 * scale())

    assert_faults(results := check_but_units(schedule=warm_up(lambda: 1)))
    assert "at a rate of 0.001" in results["gradients"].detail
    assert_faults(
        check_but_units(schedule=warm_up(dist.get_world_size)), gradients="is the rate scaled"
    )
    assert_faults(check_but_units(schedule=warm_up(lambda: 0)), gradients="the update is zero")


@on_ranks(2)
def test_a_loss_that_accumulates_is_given_the_scaler(rank, size):
    def scaler():
        return torch.amp.GradScaler("cpu")

    assert_faults(check_but_units(loss=accumulated, scaler=scaler))
    with pytest.raises(TypeError, match="a parameter named `scaler`"):
        check_but_units(loss=lambda *both: accumulated(*both), scaler=scaler)


@on_ranks(2)
def test_a_loader_whose_loop_would_hang_or_crash_is_caught(rank, size):
    def uneven(**options):
        loader = DataLoader(sequences(9), 4, sampler=range(rank, 9, size), **options)
        return {"loader": loader, "steps": 1}

    def alike(rows):
        return list(default_collate(rows)[1:])

    def of_alike(model, batch):
        return exact_loss(model, (batch[0][..., None].expand(-1, -1, 4), *batch))

    assert_faults(check_but_units(**uneven()), sampler="2 batches on rank 0 but 1 on rank 1")
    assert_faults(check_but_units(**uneven(), lockstep=True))
    results = check_but_units(**uneven(collate_fn=alike), loss=of_alike, lockstep=True)
    assert_faults(results, sampler="give `filler`")
    stock = DataLoader(sequences(25), batch_sampler=Sampler(25, 12))
    results = check_but_units(loader=stock, quality=lambda _: 1, target_quality=1)
    assert_faults(results, sampler="collate_fn raises", performance="was not measured")


@on_ranks(2)
def test_a_rank_that_is_an_epoch_ahead_is_caught_unless_the_loop_sets_the_epoch(rank, size):
    loader = new_loader()
    if rank == 1:
        list(loader)
    assert_faults(check_but_units(loader=loader), sampler="but rank 1 at epoch 1")
    assert_faults(check_but_units(loader=loader, start_epoch=loader.batch_sampler.set_epoch))


@on_ranks(2)
def test_replicas_that_start_differently_are_caught(rank, size):
    model = new_model()
    nn.init.constant_(model[0].bias, rank)
    results = check_but_units(
        model, wrap=lambda model: DistributedDataParallel(model, init_sync=False)
    )
    assert_faults(results, state="parameter 0.bias differs")


@on_ranks(2)
def test_the_checks_hold_one_batch_at_a_time(rank, size):
    made, held = [], []

    def collate(rows):
        held.append(sum(batch() is not None for batch in made))
        batch = default_collate(rows)
        made.append(weakref.ref(batch[0]))
        return batch

    assert_faults(
        check_but_units(loader=Loader(sequences(24), Sampler(24, 12), collate_fn=collate), steps=6)
    )
    assert max(held) <= 1


class HostSyncBatchNorm(nn.SyncBatchNorm):
    """PyTorch's own synchronises only on a GPU."""

    def forward(self, inputs):
        if not self.training or dist.get_world_size() == 1:
            return nn.functional.batch_norm(
                inputs, self.running_mean, self.running_var, training=self.training
            )
        own = torch.stack([(inputs**power).sum(0) for power in range(3)])
        count, total, squares = SumOverRanks.apply(own)
        mean = total / count
        return (inputs - mean) / (squares / count - mean.square() + self.eps).sqrt()


class SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(_, own):
        dist.all_reduce(total := own.clone())
        return total

    backward = forward


@on_ranks(2)
def test_sync_batch_norm_may_have_a_share_of_one_example(rank, size):
    def synchronised(model):
        # DDP refuses a SyncBatchNorm on the host, so this one comes afterwards.
        replica = DistributedDataParallel(model)
        model[1] = HostSyncBatchNorm(6, **plain)
        return replica

    def loss(model, batch):
        return exact_loss(model, [tensor[:, 0] for tensor in batch])

    plain = {"affine": False, "track_running_stats": False}
    model = new_model(nn.BatchNorm1d(6, **plain))
    options = {"loader": new_loader(sequences(24)), "loss": loss, "tolerance": 1e-3}
    assert_faults(check(model, wrap=synchronised, **options))


class Watcher(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, inputs):
        self.seen += inputs.detach().sum()
        return inputs


@on_ranks(2)
def test_a_buffer_or_a_schedule_that_drifts_is_caught(rank, size):
    def without_broadcasts(model):
        model = DistributedDataParallel(model)
        model.broadcast_buffers = False
        return model

    def own_value(model, batch):
        return exact_loss(model, batch) + batch[0].sum()

    model = new_model(Watcher())
    assert_faults(check_but_units(model))
    for wrap in (without_broadcasts, sharded):
        assert_faults(
            check_but_units(model, wrap=wrap),
            state="buffer 1.seen differs between rank 0 and rank 1",
        )
    assert model[1].seen == 0
    assert_faults(
        check_but_units(loss=own_value, schedule=ReduceLROnPlateau), state="schedule state best"
    )


@on_ranks(2)
def test_batch_norm_over_each_ranks_share_is_not_one_workers(rank, size):
    results = check(new_model(nn.BatchNorm1d(6)))
    assert_faults(results, gradients="batch norm", units="batch norm")


@on_ranks(2)
def test_a_loss_that_needs_rows_is_told_of_the_filler(rank, size):
    def needs_rows(model, batch):
        batch[0].view(len(batch[0]), -1)
        return exact_loss(model, batch)

    dataset = sequences(24)
    assert_faults(check(loader=new_loader(dataset), loss=needs_rows), units="give `filler`")
    inputs, targets, weights = dataset[:1]
    assert_faults(check(loss=needs_rows, filler=(inputs, targets, 0 * weights)))


@on_ranks(2)
def test_time_to_quality_is_reported_or_missed(rank, size):
    def quality(model):
        with torch.no_grad():
            return -local_mean(model, sequences(25)[:]).item()

    goal = {"optimizer": adam, "quality": quality, "target_quality": 0.9 * quality(new_model())}
    figures = check_but_units(**goal)["performance"].figures
    assert figures["quality"] >= goal["target_quality"]
    assert figures["epochs_to_quality"] >= 1 and figures["seconds_to_quality"] > 0
    missed = check_but_units(**goal | {"target_quality": 1, "max_epochs": 2})
    assert_faults(missed, performance="after epoch 2, short of the target of 1")


@on_ranks(2)
def test_bad_input_is_refused_on_all_ranks(rank, size):
    for options, cause in (
        ({"model": DistributedDataParallel(new_model())}, "before DDP or FSDP"),
        ({"model": nn.Linear(4, 1 + rank)}, "weight is .* on rank 0, but .* on rank 1"),
        ({"loader": DataLoader(sequences(5), batch_size=None)}, "by number"),
        ({"loader": new_loader(Subset(sequences(24), range(rank, 24, 2)))}, "its own Subset"),
        ({"loader": new_loader(TensorDataset(*sequences(24)[rank::2]))}, "datasets .* differ"),
        ({"loader": new_loader(sequences(24 + rank))}, r"\(24 examples\) and rank 1 \(25\)"),
        ({"steps": rank}, "steps is 0 on rank 0"),
        ({"steps": 0}, "must be 1 or more"),
        ({"tolerance": -1}, "tolerance is -1"),
        ({"target_quality": 1}, "need each other"),
        ({"loss": sums}, "a tensor of one number"),
    ):
        with pytest.raises((TypeError, ValueError), match=cause):
            check_but_units(**options)
        assert dist.get_world_size() == size
    assert_faults(
        check_but_units(loss=lambda *both: 0 * exact_loss(*both)), gradients="gradient is zero"
    )
