"""Sends and receives."""

import pytest
import torch
import torch.distributed as dist

from ranks import FORK, meet, on_ranks, run_ranks, same, values

LARGE = 300_000


@on_ranks(2)
def test_tags_match_in_any_order_and_hold_up_no_collective(rank, size):
    counts = [0, 3, LARGE]
    if rank == 0:
        sends = [dist.isend(values(tag, count), 1, tag=tag) for tag, count in enumerate(counts)]
    dist.barrier()
    if rank == 0:
        assert all(send.wait() for send in sends)
        return
    for tag, count in reversed(list(enumerate(counts))):
        assert dist.recv(data := torch.empty(count), 0, tag=tag) == 0
        same(data, values(tag, count))


@on_ranks(3)
def test_a_receive_from_any_source_names_it(rank, size):
    group = dist.new_group([1, 2])
    if rank == 1:
        sources = set()
        for _ in range(2):
            sources.add(source := dist.recv(data := torch.empty(4), tag=7))
            same(data, values(source, 4))
        assert sources == {0, 2}
        assert dist.recv(data, group=group) == 2
    else:
        dist.send(values(rank, 4), 1, tag=7)
    if rank == 2:
        dist.send(values(rank, 4), 1, group=group)


@on_ranks(2, 3)
def test_a_batch_of_views_goes_round_a_ring(rank, size):
    room = torch.full((LARGE, 2), -1.0)
    batch = [
        dist.P2POp(dist.isend, values(rank, LARGE, 2)[:, 1], (rank + 1) % size),
        dist.P2POp(dist.irecv, room[:, 0], (rank - 1) % size),
    ]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    same(room[:, 0], values((rank - 1) % size, LARGE, 2)[:, 1])
    assert (room[:, 1] == -1).all()


@on_ranks(2)
def test_coalesced_messages_are_one_work(rank, size):
    data = torch.empty(LARGE)
    with dist._coalescing_manager(device=torch.device("cpu"), async_ops=True) as batch:
        dist.isend(values(rank, LARGE), 1 - rank)
        dist.irecv(data, 1 - rank)
    (work,) = batch.works
    assert len(work.get_future().wait()) == 2
    same(data, values(1 - rank, LARGE))


def test_a_future_completes_though_nobody_waits_for_its_work():
    posted = FORK.Barrier(2)

    def body(rank, size):
        if rank == 1:
            meet(posted)
            dist.send(values(1, LARGE), 0, tag=1)
            dist.recv(torch.empty(1), 0)
            return dist.send(values(2, LARGE), 0, tag=0)
        works = [dist.irecv(torch.empty(LARGE), 1, tag=tag) for tag in (0, 1)]
        late, early = (work.get_future() for work in works)
        assert not works[1].is_completed() and not early.done()
        meet(posted)
        same(early.wait(), [values(1, LARGE)])
        assert not late.done()
        dist.send(torch.empty(1), 1)
        works[0].wait()
        same(late.wait(), [values(2, LARGE)])

    run_ranks(2, body)


@on_ranks(2)
def test_a_send_whose_work_was_dropped_arrives(rank, size):
    if rank == 0:
        dist.isend(values(5, LARGE), 1)
    dist.barrier()
    if rank == 1:
        dist.recv(data := torch.empty(LARGE), 0)
        same(data, values(5, LARGE))
    dist.barrier()


@on_ranks(2)
def test_a_message_that_does_not_fit_is_kept_for_a_receive_that_does(rank, size):
    if rank == 0:
        return dist.send(values(0, 4), 1)
    with pytest.raises(dist.DistBackendError, match="4 float32 elements"):
        dist.recv(torch.empty(3), 0)
    with pytest.raises(dist.DistBackendError, match="float32"):
        dist.recv(torch.empty(4, dtype=torch.int32), 0)
    dist.recv((room := torch.full((6, 2), -1.0))[:, 0], 0)
    assert room[:, 0].tolist() == [*values(0, 4).tolist(), -1, -1]
