"""CUDA tensors, with PyTorch's own streams, events and allocator. CMakeLists.txt puts them on GPUs,
and on the simulator, where PyTorch can copy contiguous tensors but run no kernel."""

import contextlib
import ctypes
import os
import signal
import tempfile
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

import ringfold
from ranks import FORK, HANG, meet, run_ranks, same, values
from test_collectives import all_gather_single, reduce_scatter_single

HostFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
opened = threading.Event()
wait_until_opened = HostFunction(lambda _: opened.wait(HANG) and None)


def take_device(rank):
    torch.cuda.set_device(rank % torch.cuda.device_count())
    return torch.device("cuda", torch.cuda.current_device())


def on_devices(size, body, **options):
    def on_own_device(rank, size, join):
        take_device(rank)
        join()
        dist.all_reduce(torch.ones(1).cuda())
        torch.cuda.synchronize()
        body(rank, size)
        dist.destroy_process_group()

    run_ranks(size, on_own_device, backend=None, **options)


@contextlib.contextmanager
def current_stream_held_up():
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    opened.clear()
    assert ctypes.CDLL(None).cudaLaunchHostFunc(stream, wait_until_opened, None) == 0
    yield
    opened.set()


def results_on(device, rank, size, async_op):
    results, works = [], []

    def given(count=3000, dtype=torch.float32):
        return values(rank, count, dtype=dtype).to(device)

    def result(count=3000, dtype=torch.float32):
        results.append(given(count, dtype))
        return results[-1]

    def call(collective, *arguments):
        works.append(collective(*arguments, async_op=async_op))

    for op in (dist.ReduceOp.SUM, dist.ReduceOp.AVG, dist.ReduceOp.MAX):
        call(dist.all_reduce, result(dtype=torch.bfloat16), op)
    call(dist.all_reduce, result(0))
    call(dist.all_reduce, result(100_000, torch.complex64))
    call(dist.broadcast, result(dtype=torch.bool), 1)
    call(dist.reduce, result(), 1)
    call(all_gather_single, result(3000 * size), given())
    call(reduce_scatter_single, result(), given(3000 * size))
    call(dist.all_to_all_single, result(6), given(6))
    call(dist.all_gather, [result(peer + 1) for peer in range(size)], given(rank + 1))
    call(dist.reduce_scatter, result(), list(given(3000 * size).chunk(size)))
    call(dist.all_to_all, [result(2) for _ in range(size)], list(given(2 * size).chunk(size)))
    call(dist.gather, given(), [result() for _ in range(size)] if rank == 0 else None)
    call(dist.scatter, result(2), list(given(2 * size).chunk(size)) if rank == 0 else None)
    works += dist.batch_isend_irecv(
        [
            dist.P2POp(dist.isend, given(100_000), (rank + 1) % size),
            dist.P2POp(dist.irecv, result(100_000), (rank - 1) % size),
        ]
    )
    if rank < 2:
        works.append(dist.isend(given(), 1) if rank == 0 else dist.irecv(result(), 0))
    for work in filter(None, works):
        work.wait()
    dist.barrier()
    return [each.cpu() for each in results]


@pytest.mark.parametrize("size", [2, 3])
def test_every_call_gives_what_it_does_on_the_host(size):
    def body(rank, size):
        for async_op in (False, True):
            same(results_on("cuda", rank, size, async_op), results_on("cpu", rank, size, async_op))

    on_devices(size, body)


@pytest.mark.parametrize("async_op", [False, True])
def test_a_call_follows_the_current_stream_and_does_not_hold_up_the_host(async_op):
    def body(rank, size):
        data, fresh = torch.zeros(1000).cuda(), torch.ones(1000).cuda()
        with torch.cuda.stream(torch.cuda.Stream()):
            with current_stream_held_up():
                data.copy_(fresh)
                work = dist.all_reduce(data, async_op=async_op)
                # A call that did not wait would have summed the zeros by now.
                time.sleep(0.3)
                assert not async_op or (not work.is_completed() and work.wait())
            assert (data.cpu() == size).all()

    on_devices(2, body)


@pytest.mark.parametrize("way", ["work", "block", "future", "callback", "batch", "batch future"])
def test_waiting_holds_up_the_current_stream_alone(way):
    checked = FORK.Barrier(2)

    def body(rank, size):
        data, copy = torch.ones(1000).cuda(), torch.zeros(1000).cuda()
        if way.startswith("batch"):
            # Its first half is on the host.
            pair = (torch.ones(1), data.copy_(torch.full((1000,), 2.0 * rank)))
            if rank == 1:
                dist.send(pair[0], 0)
                meet(checked)
                return dist.batch_isend_irecv([dist.P2POp(dist.isend, data, 0)])[0].wait()
            (work,) = dist.batch_isend_irecv([dist.P2POp(dist.irecv, each, 1) for each in pair])
        elif rank == 1:
            meet(checked)
            return dist.all_reduce(data)
        else:
            work = dist.all_reduce(data, async_op=True)
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            if way == "callback":
                work.get_future().then(lambda future: copy.copy_(future.value()[0])).wait()
            else:
                waited = work.get_future() if way.endswith("future") else work
                waited.block_current_stream() if way == "block" else waited.wait()
                copy.copy_(data)
            with pytest.raises(dist.DistBackendError, match="not finished in 300 ms"):
                work.wait(timedelta(milliseconds=300))
            assert not stream.query()
            meet(checked)
            assert (copy.cpu() == size).all()

    on_devices(2, body)


def test_the_allocator_does_not_hand_out_memory_that_a_call_still_uses():
    checked = FORK.Barrier(2)

    def body(rank, size):
        data = torch.ones(1000).cuda()
        if rank == 1:
            meet(checked)
            dist.all_reduce(data)
            return same(data.cpu(), torch.full((1000,), 2.0))
        address = data.data_ptr()
        dist.all_reduce(data, async_op=True)
        del data
        assert torch.empty(1000, device="cuda").data_ptr() != address
        meet(checked)
        torch.cuda.synchronize()
        assert torch.empty(1000, device="cuda").data_ptr() == address

    on_devices(2, body)


def test_groups_and_coalesced_calls():
    def body(rank, size):
        group = dist.new_group([0, 2])
        if rank != 1:
            tensors = [values(rank, count).cuda() for count in (5, 50_000)]
            device = tensors[0].device
            with dist._coalescing_manager(group, device, async_ops=True) as batch:
                for tensor in tensors:
                    dist.all_reduce(tensor, group=group)
            batch.wait()
            for tensor in tensors:
                same(tensor.cpu(), values(0, len(tensor)) + values(2, len(tensor)))
            assert ringfold.statistics(group).sent_bytes >= 4 * 50_005
        dist.all_gather_object(gathered := [None] * size, rank)
        assert gathered == [0, 1, 2]

    on_devices(3, body)


def test_bad_arguments():
    def body(rank, size):
        data = torch.ones(2).cuda()
        if (other := (rank + 1) % torch.cuda.device_count()) != data.device.index:
            with pytest.raises(ValueError, match=f"on cuda:{other}, but .* uses {data.device}"):
                dist.all_reduce(torch.ones(2).cuda(other))
        with pytest.raises((ValueError, RuntimeError), match="cpu"):
            all_gather_single(torch.ones(4), data)
        with pytest.raises(ValueError, match="any source"):
            dist.irecv(data)
        dist.all_reduce(data)
        assert data.tolist() == [2, 2]

    on_devices(2, body)


@pytest.mark.parametrize("fault, text", [("count", "mismatch"), ("death", "^rank 1 .*peer_failed")])
def test_a_failure_drains_the_stream_and_reaches_the_wait_and_the_next_call(fault, text):
    def body(rank, size):
        data = torch.ones(1000 + rank).cuda()
        dist.barrier()
        if (rank, fault) == (1, "death"):
            os.kill(os.getpid(), signal.SIGKILL)
        work = dist.all_reduce(data, async_op=True)
        torch.cuda.synchronize()
        for wait in (work.wait, work.get_future().wait, lambda: dist.all_reduce(data)):
            with pytest.raises(dist.DistBackendError, match=text):
                wait()

    on_devices(2, body, endings=[0, -signal.SIGKILL * (fault == "death")])


def test_with_a_device_id_lone_messages_go_round_a_ring_and_meet_batches():
    def body(rank, size, _):
        device = take_device(rank)
        dist.init_process_group("ringfold", path, rank=rank, world_size=size, device_id=device)
        for group in (None, dist.split_group(split_ranks=[[0, 1, 2]])):
            sent = dist.isend(torch.tensor([rank]).cuda(), (rank + 1) % size, group)
            data = torch.tensor([-1]).cuda()
            receive = dist.P2POp(dist.irecv, data, (rank - 1) % size, group)
            for work in (sent, *dist.batch_isend_irecv([receive])):
                work.wait()
            assert data.item() == (rank - 1) % size
        dist.destroy_process_group()

    with tempfile.TemporaryDirectory() as folder:
        path = f"file://{folder}/store"
        run_ranks(3, body, backend=None)


def test_shrinking_frees_a_waiting_stream_and_the_new_group_serves_host_and_device():
    met = FORK.Barrier(3)

    def body(rank, size):
        data = torch.ones(1).cuda()
        if rank < 2:
            dist.send(data, 0) if rank == 1 else dist.recv(data, 1)
            torch.cuda.synchronize()
        work = dist.irecv(data, 1) if rank == 0 else None
        meet(met)
        if rank == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        if rank == 0:
            torch.cuda.synchronize()
            with pytest.raises(dist.DistBackendError, match="^rank 1 .*shrinking"):
                work.wait()
        ringfold.shrink()
        for device in ("cuda", "cpu"):
            dist.all_reduce(data := torch.ones(1).to(device))
            assert data.cpu().item() == 2

    on_devices(3, body, endings=[0, 0, -signal.SIGKILL])
