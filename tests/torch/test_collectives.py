"""Every collective gives the right values, for every type, operation and memory layout."""

import functools
import itertools

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

import ringfold
from ranks import LONG, on_ranks, run_ranks, same, values

INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
COMPLEX = [torch.complex64, torch.complex128]
UNSIGNED = [torch.uint16, torch.uint32, torch.uint64]
ORDERED = [torch.bool, *INTEGERS, *FLOATS]
OPERATIONS = [
    (ReduceOp.SUM, torch.add, ORDERED + COMPLEX + UNSIGNED),
    (ReduceOp.PRODUCT, torch.mul, ORDERED),
    (ReduceOp.MIN, torch.minimum, ORDERED),
    (ReduceOp.MAX, torch.maximum, ORDERED + UNSIGNED),
    (ReduceOp.BAND, torch.bitwise_and, [torch.bool, *INTEGERS]),
    (ReduceOp.BOR, torch.bitwise_or, [torch.bool, *INTEGERS]),
    (ReduceOp.BXOR, torch.bitwise_xor, [torch.bool, *INTEGERS]),
]

all_gather_single = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)
reduce_scatter_single = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)


def total(size, *shape, dtype=torch.float32):
    return sum(values(rank, *shape, dtype=dtype) for rank in range(size))


def check_reductions(rank, size, op, dtype, expected):
    def own():
        return values(rank, size, 7, dtype=dtype)

    def check(actual, wanted):
        assert actual.dtype != torch.bool or actual.view(torch.uint8).max() <= 1
        torch.testing.assert_close(actual, wanted, msg=lambda text: f"{op}, {dtype}: {text}")

    dist.all_reduce(data := own(), op)
    check(data, expected)
    dist.reduce(data := own(), size - 1, op)
    check(data, expected if rank == size - 1 else own())
    reduce_scatter_single(share := torch.empty(1, 7, dtype=dtype), own(), op)
    check(share[0], expected[rank])
    dist.reduce_scatter(share := torch.empty(7, dtype=dtype), list(own()), op)
    check(share, expected[rank])


@on_ranks(1, 2, 3)
def test_every_operation_on_every_type(rank, size):
    for op, combine, dtypes in OPERATIONS:
        for dtype in dtypes:
            wide = torch.int64 if dtype in UNSIGNED else dtype
            terms = [values(r, size, 7, dtype=wide) for r in range(size)]
            check_reductions(rank, size, op, dtype, functools.reduce(combine, terms).to(dtype))
    for dtype in FLOATS + COMPLEX:
        check_reductions(rank, size, ReduceOp.AVG, dtype, total(size, size, 7, dtype=dtype) / size)
    for dtype, wrap in itertools.product(FLOATS, (float, torch.tensor)):
        op = dist._make_nccl_premul_sum(wrap(rank + 0.5))
        terms = [values(r, size, 7, dtype=dtype) * (r + 0.5) for r in range(size)]
        check_reductions(rank, size, op, dtype, sum(terms))


class Layout:
    """Puts values in a view of a larger tensor, whose other elements must stay as they are."""

    def __init__(self, kind):
        self.kind = kind
        self.neighbours = []

    def __call__(self, tensor):
        if self.kind == "transposed" and tensor.dim() == 2:
            return tensor.t().contiguous().t()
        if self.kind != "column":
            return tensor.clone()
        wide = torch.stack([tensor, tensor], -1)
        self.neighbours.append((wide[..., 1], tensor.clone()))
        return wide[..., 0]

    def check(self):
        for neighbour, before in self.neighbours:
            same(neighbour.to(torch.complex128), before.to(torch.complex128))


def check_copies(rank, size, shape, dtype, lay, asynchronous):
    def piece(source, destination=0):
        return values(source * size + destination, *shape, dtype=dtype)

    def blank(*more):
        return lay(torch.zeros(*more, *shape, dtype=dtype) if more or shape else piece(99))

    def call(collective, *arguments, **named):
        work = collective(*arguments, **named, async_op=asynchronous)
        assert not asynchronous or work.wait()

    def check(actual, expected):
        same(*(t.to(torch.complex128) for t in (torch.stack(list(actual)), torch.stack(expected))))

    ranks = range(size)
    root = size - 1
    call(dist.broadcast, data := lay(piece(rank)), root)
    check([data], [piece(root)])
    call(dist.all_gather, shares := [blank() for _ in ranks], lay(piece(rank)))
    check(shares, [piece(r) for r in ranks])
    call(all_gather_single, whole := blank(size), lay(piece(rank)))
    check(whole, [piece(r) for r in ranks])
    shares = [blank() for _ in ranks] if rank == root else None
    call(dist.gather, lay(piece(rank)), shares, root)
    if rank == root:
        check(shares, [piece(r) for r in ranks])
    if hasattr(dist, "gather_single"):
        call(dist.gather_single, lay(piece(rank)), whole := blank(size), root)
        if rank == root:
            check(whole, [piece(r) for r in ranks])
    shares = [lay(piece(root, r)) for r in ranks] if rank == root else None
    call(dist.scatter, data := blank(), shares, root)
    check([data], [piece(root, rank)])
    call(dist.all_to_all, shares := [blank() for _ in ranks], [lay(piece(rank, r)) for r in ranks])
    check(shares, [piece(r, rank) for r in ranks])
    outgoing = lay(torch.stack([piece(rank, r) for r in ranks]))
    call(dist.all_to_all_single, whole := blank(size), outgoing)
    check(whole, [piece(r, rank) for r in ranks])
    lay.check()


@on_ranks(1, 2, 3)
def test_copies_of_every_type_shape_and_layout(rank, size):
    dtypes = [torch.bool, torch.int16, torch.bfloat16, torch.complex64, torch.float8_e4m3fn]
    shapes = [(), (0,), (3, 0), (5,), (3, 4)]
    kinds = ["plain", "transposed", "column"]
    for turn, (shape, dtype, kind) in enumerate(itertools.product(shapes, dtypes, kinds)):
        check_copies(rank, size, shape, dtype, Layout(kind), asynchronous=turn % 2 == 1)
    check_copies(rank, size, (300, 500), torch.float32, Layout("transposed"), True)


@on_ranks(2)
def test_ddp_broadcasts_a_buffer_of_bool(rank, size):
    module = torch.nn.Linear(4, 1)
    module.register_buffer("mask", values(rank, 9, dtype=torch.bool))
    model = torch.nn.parallel.DistributedDataParallel(module)
    same(module.mask, values(0, 9, dtype=torch.bool))
    module.mask.copy_(values(rank + 2, 9, dtype=torch.bool))
    model(torch.ones(4)).backward()
    same(module.mask, values(2, 9, dtype=torch.bool))


if LONG:

    @pytest.mark.parametrize("transport", ["shm", "tcp"])
    def test_an_object_of_more_than_2_gib(transport, monkeypatch):
        monkeypatch.setenv("RINGFOLD_TRANSPORT", transport)

        def body(rank, size):
            period = bytes(range(251))
            repeats, rest = divmod(2**31 + 1, len(period))
            objects = [period * repeats + period[:rest] if rank == 0 else None]
            dist.broadcast_object_list(objects, 0)
            assert len(objects[0]) == 2**31 + 1
            assert objects[0].count(period) == repeats and objects[0].endswith(period[:rest])

        run_ranks(2, body)


@on_ranks(2, 3)
def test_reductions_of_views_leave_their_neighbours_alone(rank, size):
    for shape, kind in itertools.product([(size, 0), (size, 5)], ["transposed", "column"]):
        # The ranks need not have the same strides.
        lay = Layout(kind if rank != 1 else "plain")
        expected = total(size, *shape)
        dist.all_reduce(data := lay(values(rank, *shape)))
        same(data, expected)
        dist.reduce(data := lay(values(rank, *shape)), 0)
        same(data, expected if rank == 0 else values(rank, *shape))
        reduce_scatter_single(share := lay(torch.zeros(1, shape[1])), lay(values(rank, *shape)))
        same(share[0], expected[rank])
        lay.check()


@on_ranks(2)
def test_lazily_conjugated_and_expanded_inputs_give_their_values(rank, size):
    whole = values(rank, size, dtype=torch.complex64)
    reduce_scatter_single(share := torch.empty(1, dtype=torch.complex64), whole.conj())
    same(share[0], total(size, size, dtype=torch.complex64)[rank].conj())
    all_gather_single(gathered := torch.empty(6), torch.tensor(rank + 1.0).expand(3))
    assert gathered.tolist() == [1, 1, 1, 2, 2, 2]


@on_ranks(3)
def test_an_input_may_overlap_the_output_anywhere(rank, size):
    for place in (4 * rank, 0, 1):
        whole = torch.zeros(4 * size)
        share = whole[place : place + 4].copy_(values(rank, 4))
        all_gather_single(whole, share)
        same(whole, torch.cat([values(r, 4) for r in range(size)]))
        whole = values(rank, 4 * size)
        reduce_scatter_single(share := whole[place : place + 4], whole)
        same(share, total(size, 4 * size).chunk(size)[rank])
    whole = values(rank, size)
    dist.all_to_all_single(whole, whole)
    same(whole, torch.stack([values(r, size)[rank] for r in range(size)]))


@on_ranks(3)
def test_uneven_shares(rank, size):
    ranks = range(size)
    dist.all_gather(shares := [torch.empty(r, 2) for r in ranks], values(rank, rank, 2))
    same(shares, [values(r, r, 2) for r in ranks])
    dist.reduce_scatter(share := torch.empty(rank), [values(rank, r) for r in ranks])
    same(share, total(size, rank))

    def piece(source, destination):
        # Rank 0's own shares are all equal, and all empty.
        return values(source * size + destination, source * destination, 2)

    splits = [rank * r for r in ranks]
    whole = torch.empty(sum(splits), 2)
    dist.all_to_all_single(whole, torch.cat([piece(rank, r) for r in ranks]), splits, splits)
    same(whole, torch.cat([piece(r, rank) for r in ranks]))
    shares = [torch.empty(rows, 2) for rows in splits]
    dist.all_to_all(shares, [piece(rank, r) for r in ranks])
    same(shares, [piece(r, rank) for r in ranks])


@pytest.mark.filterwarnings("ignore:.*deprecated")
@on_ranks(2, 3)
def test_coalesced_forms(rank, size):
    ranks = range(size)
    for counts, device in itertools.product([(1, 0, 5), (100_000, 3)], [None, torch.device("cpu")]):
        tensors = [values(rank, count) for count in counts]
        with dist._coalescing_manager(device=device, async_ops=True) as batch:
            for tensor in tensors:
                dist.all_reduce(tensor)
        batch.wait()
        same(tensors, [total(size, count) for count in counts])

        wholes = [torch.empty(size * count) for count in counts]
        with dist._coalescing_manager(device=device):
            for whole, count in zip(wholes, counts, strict=True):
                all_gather_single(whole, values(rank, count))
        same(wholes, [torch.cat([values(r, count) for r in ranks]) for count in counts])

        shares = [torch.empty(count) for count in counts]
        with dist._coalescing_manager(device=device):
            for share, count in zip(shares, counts, strict=True):
                reduce_scatter_single(share, values(rank, size * count), ReduceOp.AVG)
        same(shares, [total(size, size * n).view(size, n)[rank] / size for n in counts])

        by_rank = [[torch.empty(count) for count in counts] for _ in ranks]
        dist.all_gather_coalesced(by_rank, [values(rank, count) for count in counts])
        same(by_rank, [[values(r, count) for count in counts] for r in ranks])

    mixed = [values(rank, 3), values(rank, 3, dtype=torch.int64)]
    dist.group.WORLD.allreduce_coalesced(mixed).wait()
    same(mixed, [total(size, 3), total(size, 3, dtype=torch.int64)])


@on_ranks(1, 2, 3)
def test_sparse_all_reduce(rank, size):
    def dense(r):
        # Rank 1 has no entries.
        return values(r, 6, 4) * (values(r + 9, 6, 1) > 1) * (r != 1)

    expected = sum(dense(r) for r in range(size))
    for sparse_dimensions in (1, 2):
        dist.all_reduce(data := dense(rank).to_sparse(sparse_dimensions))
        same(data.to_dense(), expected)
        half = (dense(rank) / 2).to_sparse(sparse_dimensions)
        twice = [torch.cat([half.indices()] * 2, 1), torch.cat([half.values()] * 2)]
        data = torch.sparse_coo_tensor(*twice, half.shape, check_invariants=True)
        future = dist.all_reduce(data, ReduceOp.AVG, async_op=True).get_future()
        same(future.wait()[0].to_dense(), expected / size)


@on_ranks(2)
def test_parameters_and_inference_tensors_are_written(rank, size):
    with torch.inference_mode():
        frozen = values(rank, 4, 3).t()
    for tensor in (frozen, torch.nn.Parameter(values(rank, 4, 3).t())):
        dist.all_reduce(tensor, async_op=True).get_future().wait()
        dist.all_reduce(tensor)
        same(tensor.detach(), size * total(size, 4, 3).t())


@on_ranks(3)
def test_a_large_all_reduce_sends_the_bound(rank, size):
    before = ringfold.statistics()
    dist.all_reduce(data := values(rank, 3 << 20))
    after = ringfold.statistics()
    same(data, total(size, 3 << 20))
    assert after.calls == before.calls + 1
    assert (
        after.sent_bytes - before.sent_bytes == after.bound_bytes - before.bound_bytes == 16 << 20
    )


@on_ranks(2)
def test_calls_appear_in_the_profiler(rank, size):
    with torch.autograd.profiler.profile(record_shapes=True) as profile:
        dist.all_reduce(torch.ones(3, 2))
        dist.broadcast(torch.ones(5), 0, async_op=True).wait()
        (dist.recv if rank else dist.send)(torch.ones(7), 1 - rank)
    events = {e.name: e.input_shapes for e in profile.function_events if "ringfold" in e.name}
    message = "ringfold:recv" if rank else "ringfold:send"
    assert events == {"ringfold:all_reduce": [[3, 2]], "ringfold:broadcast": [[5]], message: [[7]]}
