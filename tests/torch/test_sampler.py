"""ringfold.train's sampler, loader and metrics."""

import copy
import itertools
import json
from collections import UserDict, namedtuple

import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

from ranks import on_ranks, same
from ringfold.train import Loader, Sampler, gather_metrics, lockstep


def everyones(own):
    everyone = [None] * dist.get_world_size()
    dist.all_gather_object(everyone, own)
    return everyone


def global_batches(sampler):
    return [sum(shares, []) for shares in zip(*everyones(list(sampler)), strict=True)]


def lists(batches):
    return [batch.tolist() for batch in batches]


@on_ranks(1, 3, 5, backend="gloo")
def test_the_batches_are_those_of_the_cpp_sampler_on_any_number_of_ranks(rank, size):
    # tests/train/sampler_test.cpp pins the same numbers.
    sampler = Sampler(10, 4, seed=7)
    assert sampler.state_dict()["fingerprint"] == "126759a29b2e02cb"
    assert global_batches(sampler) == [[2, 0, 5, 7], [3, 9, 8, 1], [4, 6]]
    assert global_batches(sampler) == [[4, 7, 5, 3], [1, 9, 6, 0], [8, 2]]


def test_the_options_that_decide_the_order_are_read_only():
    options = dict(examples=3, batch=2, seed=7, shuffle=False, remainder="keep", groups=(4, 5, 4))
    sampler = Sampler(**options)
    for name, value in options.items():
        assert getattr(sampler, name) == getattr(copy.deepcopy(sampler), name) == value
        with pytest.raises(AttributeError):
            setattr(sampler, name, value)


@on_ranks(3)
def test_a_group_stays_in_one_share(rank, size):
    for labels in (torch.arange(40) % 11, [f"patient {i % 11}" for i in range(40)]):
        sampler = Sampler(40, 10, groups=labels)
        for _ in range(3):
            shares = sum(everyones(list(sampler)), [])
            assert len(shares) == size * len(sampler)
            assert sorted(sum(shares, [])) == list(range(40))
            assert sum(len({i % 11 for i in share}) for share in shares) == 11


@on_ranks(3)
def test_the_ranks_of_a_subgroup_share_the_examples(rank, size):
    pair = dist.new_group([0, 2])
    sampler = Sampler(4, 4, shuffle=False, process_group=pair)
    if rank == 1:
        with pytest.raises(ValueError, match="rank 1 is not in"):
            list(sampler)
    else:
        assert list(sampler) == [[rank, rank + 1]]


def test_padding_and_dropping_are_asked_for_and_counted():
    for remainder, last, counts in (
        ("keep", [8, 9], (0, 0)),
        ("pad", [8, 9, 0, 1], (2, 0)),
        ("drop", [4, 5, 6, 7], (0, 2)),
    ):
        *others, share = Sampler(10, 4, shuffle=False, remainder=remainder)
        assert (share, (share.padded, share.dropped)) == (last, counts)
        assert not any(other.padded or other.dropped for other in others)


@pytest.mark.parametrize(
    "workers", [{}, {"num_workers": 2}, {"num_workers": 1, "persistent_workers": True}]
)
def test_it_resumes_after_the_batches_taken_however_far_the_loader_read(workers):
    reference = Sampler(22, 4)
    epochs = [list(reference) for _ in range(3)]
    assert epochs[0] != epochs[1]
    for taken in (2, 5, 6):
        ours = Loader(range(22), Sampler(22, 4), **workers)
        stock = DataLoader(range(22), batch_sampler=Sampler(22, 4), **workers)
        for loader in (ours, stock):
            assert lists(loader) == epochs[0]
            assert lists(itertools.islice(loader, taken)) == epochs[1][:taken]
        state = json.loads(json.dumps(ours.batch_sampler.state_dict()))
        assert stock.batch_sampler.state_dict(taken) == state
        with pytest.raises(ValueError, match="reads ahead"):
            stock.batch_sampler.state_dict()

        ours.batch_sampler.load_state_dict(state)
        assert ours.batch_sampler.state_dict() == state
        assert lists(ours) == (epochs[1][taken:] or epochs[2])


def test_a_resumed_pass_survives_set_epoch_and_a_copy_and_can_be_saved_again():
    sampler = Sampler(20, 4)
    sampler.set_epoch(3)
    epoch = list(sampler)
    sampler.load_state_dict(sampler.state_dict(taken=1))
    sampler.set_epoch(3)
    loader = Loader(range(20), copy.deepcopy(sampler))
    assert next(iter(loader)).tolist() == loader.share == epoch[1]
    sampler.load_state_dict(loader.batch_sampler.state_dict())
    assert (sampler.epoch, list(sampler), sampler.epoch) == (3, epoch[2:], 4)


def test_bad_input_is_refused_with_its_cause():
    sampler = Sampler(10, 4)
    state = sampler.state_dict()
    for call, cause in (
        (lambda: Sampler(0, 4), "1 to 2\\^48 examples, not 0"),
        (lambda: Sampler(10, -1), "batch is -1"),
        (lambda: Sampler(range(10), 4), "examples must be an integer"),
        (lambda: Sampler(10, 4, remainder="wrap"), "'wrap'"),
        (lambda: Sampler(10, 4, groups=[1, 2]), "2 group labels for 10"),
        (lambda: Sampler(10, 4, groups=[]), "groups is empty"),
        (lambda: Sampler(2, 1, groups=[1, 2], remainder="pad"), "neither padded nor dropped"),
        (lambda: Sampler(10, 4, seed=1).load_state_dict(state), "a sampler with other"),
        (lambda: sampler.load_state_dict(state | {"batch": 3}), "no batch 3"),
        (lambda: sampler.load_state_dict({}), 'no "fingerprint"'),
        (lambda: sampler.state_dict(4), "a pass of 3"),
        (lambda: Loader(range(11), sampler), "has 11 examples, and the sampler 10"),
        (lambda: Loader(range(10), sampler, in_order=False), "different batches"),
    ):
        with pytest.raises((TypeError, ValueError), match=cause):
            call()
    assert sampler.state_dict() == state


Pair = namedtuple("Pair", "first second")


@on_ranks(2)
def test_an_empty_share_is_a_batch_with_no_rows_or_the_filler(rank, size):
    dataset = [UserDict(pair=Pair(torch.ones(3), 7), name="only")]
    (batch,) = Loader(dataset, Sampler(1, 1))
    assert isinstance(batch, UserDict) and batch["name"] == ["only"] * rank
    assert (batch["pair"].first.shape, batch["pair"].second.shape) == ((rank, 3), (rank,))

    assert list(Loader([5], Sampler(1, 1), collate_fn=sum, filler=0)) == [5 * rank]
    if rank == 0:
        with pytest.raises(TypeError, match="give `filler`"):
            list(Loader([5], Sampler(1, 1), collate_fn=sum))


@on_ranks(2)
def test_a_list_of_examples_is_emptied_or_refused_but_keeps_no_phantom(rank, size):
    def ragged(rows):
        return list(rows), torch.ones(len(rows))

    def only_batch(collate_fn):
        (batch,) = Loader([torch.ones(1, 3)], Sampler(1, 1), collate_fn=collate_fn)
        return batch

    assert len(only_batch(list)) == rank
    assert [len(part) for part in only_batch(ragged)] == [rank, rank]
    assert only_batch(lambda rows: torch.stack(rows, 2)).shape == (1, 3, rank)

    for collate_fn in (list, ragged):
        with pytest.raises(TypeError, match="examples or fields: give `filler`"):
            list(lockstep(DataLoader([torch.ones(1, 3)] * rank, collate_fn=collate_fn)))
    (batch,) = lockstep(DataLoader([(1, 2)] * rank))
    assert lists(batch) == [[1] * rank, [2] * rank]


@on_ranks(2)
def test_a_peek_or_an_evaluation_on_one_rank_leaves_the_ranks_together(rank, size):
    ours = Loader(range(12), Sampler(12, 4), num_workers=1)
    for loader in (DataLoader(range(12), batch_sampler=Sampler(12, 4)), ours):
        if rank == 0:
            next(iter(loader))
            assert len(list(Loader(range(8), Sampler(8, 4)))) == 2
        assert sorted(sum(sum(everyones(lists(loader)), []), [])) == list(range(12))
        assert loader.batch_sampler.epoch == 1


def test_a_peek_within_a_pass_keeps_its_place_and_a_loop_of_peeks_is_warned():
    sampler = Sampler(16, 4)
    loader = Loader(range(16), sampler)
    batches = iter(loader)
    next(batches), next(batches), next(iter(loader)), next(batches)
    assert (sampler.state_dict()["epoch"], sampler.state_dict()["batch"]) == (0, 3)
    with pytest.warns(UserWarning, match="the same batch"):
        for _ in range(4):
            next(iter(loader))
    assert sampler.epoch == 1


def evaluate(loader, batches=None):
    examples, squares = [], []
    for batch in itertools.islice(loader, batches):
        examples += loader.share
        squares += batch.square()
    return examples, squares


@on_ranks(3)
def test_each_example_counts_once_in_a_metric(rank, size):
    for count, remainder in itertools.product((10, 2), ("keep", "pad")):
        dataset = torch.rand(count, 2, generator=torch.Generator().manual_seed(1))
        metrics = gather_metrics(*evaluate(Loader(dataset, Sampler(count, 3, remainder=remainder))))
        same(metrics.examples, torch.arange(count))
        same(metrics.values, dataset.square())
        assert metrics.repeats == (-count % 3 if remainder == "pad" else 0)
    assert len(gather_metrics([], []).values) == 0


@on_ranks(2, backend="gloo")
def test_a_resumed_evaluation_gives_the_metrics_of_an_unbroken_one(rank, size):
    dataset = torch.arange(10.0)
    for stop, remainder in itertools.product((0, 1), ("keep", "pad")):
        first, second = (Loader(dataset, Sampler(10, 4, remainder=remainder)) for _ in range(2))
        examples, squares = evaluate(first, stop)
        second.batch_sampler.load_state_dict(first.batch_sampler.state_dict())
        more_examples, more_squares = evaluate(second)
        metrics = gather_metrics(examples + more_examples, squares + more_squares)
        same(metrics.values, dataset.square())
        assert metrics.repeats == (2 if remainder == "pad" else 0)


@on_ranks(2)
def test_one_ranks_bad_metrics_are_refused_on_all(rank, size):
    with pytest.raises(ValueError, match="rank 1 has values of shape"):
        gather_metrics([rank], torch.ones(1 + rank))
    with pytest.raises(ValueError, match="different shapes"):
        gather_metrics([rank], torch.ones(1, 1 + rank))
    assert gather_metrics([4], [rank + 0.1]).values.tolist() == [0.1]
