"""Pageable memory beside a real GPU's. tests/client/transfer_test.cpp has every kind of request."""

import mmap
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import permuted

torch = pytest.importorskip("torch")

from tensors import (  # noqa: E402
    assert_unchanged,
    calls_of,
    facts_of,
    needs_gpu,
    noise,
    random_view,
)

pytestmark = needs_gpu


def test_random_views_go_both_ways():
    rng = random.Random(0)
    for _ in range(40):
        shape = [rng.choice([1, 3, 40, 301]) for _ in range(rng.randint(1, 3))]
        dtype = rng.choice([torch.uint8, torch.int16, torch.int32, torch.int64])
        for here, there in [("cpu", "cuda"), ("cuda", "cpu")]:
            x = random_view(rng, shape, dtype, here)
            out = torch.empty(shape[::-1], dtype=dtype, device=there).permute(
                *range(len(shape))[::-1]
            )
            permuted.copy(out, x)
            assert torch.equal(out.cpu(), x.cpu())


def test_options_give_the_bits_of_a_call_on_the_gpu():
    images, scale = noise((24, 224, 224, 3), torch.uint8, "cpu"), torch.rand(3)
    weights, chosen = torch.randn(3001, 1024), torch.tensor([7, -1, 2999, 5], device="cuda")
    calls = [
        (images, (0, 3, 1, 2), {"dtype": torch.float16, "scale": scale}),
        (weights, (1, 0), {"dtype": torch.bfloat16}),
        (weights, (1, 0), {"pad_to": (3008, 1024), "fill": 1}),
        (weights, (0, 1), {"pages": chosen}),
    ]
    for x, axes, options in calls:
        expected = permuted.permute(x.cuda(), axes, **options)
        on_gpu, on_host = torch.zeros_like(expected), torch.zeros_like(expected, device="cpu")
        permuted.permute(x, axes, out=on_gpu, **options)
        permuted.permute(x.cuda(), axes, out=on_host, **options)
        assert torch.equal(on_gpu, expected) and torch.equal(on_host, expected.cpu())
    summed = permuted.evaluate("a + b", a=weights.cuda(), b=weights.flip(0))
    assert torch.equal(summed.cpu(), weights + weights.flip(0))


def test_it_follows_the_streams_work_and_a_mapped_file_serves(tmp_path):
    x, out = (
        torch.zeros(2000, 1500, device="cuda"),
        torch.from_file(str(tmp_path / "x"), True, 3000000),
    )
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        permuted.permute(x.fill_(1), out=out.view(1500, 2000))
    assert out.all()


@pytest.mark.parametrize("non_blocking", [False, True])
@pytest.mark.parametrize(
    "view", [lambda x: x, lambda x: x.mT, lambda x: x[..., 100:900], lambda x: x[:1].expand_as(x)]
)
def test_accelerate_takes_them(view, non_blocking):
    x = noise((3, 1100, 1000), torch.bfloat16, "cpu")

    def work():
        up = view(x).to("cuda", non_blocking=non_blocking)
        dense = torch.empty(up.shape, dtype=x.dtype, device="cuda").copy_(view(x), non_blocking)
        return (
            up,
            dense,
            up.cpu(),
            view(torch.zeros_like(x))[:1].copy_(dense[:1]),
            x.to("cuda", torch.float32),
        )

    assert_unchanged(work, operator="copy_")


def test_by_default_accelerate_leaves_pinned_and_small_copies():
    x = torch.ones(2048, 2048)
    with permuted.accelerate():
        x.cuda(), x.cuda().cpu()
        permuted.settle()
        pinned = x.pin_memory()
        with permuted.accelerate() as taken:
            x.cuda().cpu(), pinned.cuda(), x[:16].cuda()
    assert [calls_of(taken, end) for end in ("taken", "already fast", "small")] == [2, 1, 1]


def test_a_program_that_forbids_waits_gets_pytorchs_error():
    x = torch.ones(2048, 2048)
    with permuted.accelerate():
        x.cuda()
        permuted.settle()
        torch.cuda.set_sync_debug_mode("error")
        try:
            with pytest.raises(RuntimeError, match="synchronizing"):
                x.cuda()
        finally:
            torch.cuda.set_sync_debug_mode("default")


def test_several_callers_at_once():
    xs = [noise((1500, 2000 + i), torch.int32, "cpu") for i in range(8)]
    with permuted.accelerate(), ThreadPoolExecutor(8) as pool:
        xs[0].cuda().cpu()
        permuted.settle()
        results = list(pool.map(lambda x: x.T.cuda().contiguous().cpu(), xs))
    assert facts_of(results) == facts_of([x.T.contiguous() for x in xs])


@pytest.mark.parametrize("count", [1000, 3_000_000])
def test_a_call_that_recurs_follows_the_stream_and_what_is_pinned(count):
    on_gpu, graph = torch.zeros(count, device="cuda"), torch.cuda.CUDAGraph()
    for value in range(1, 4):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(20_000_000)
            assert (permuted.copy(torch.zeros(count), on_gpu.fill_(value)) == value).all()
    pinned = torch.zeros(count).pin_memory()
    with torch.cuda.graph(graph):
        permuted.copy(pinned, on_gpu)
        with pytest.raises(ValueError, match="pageable"):
            permuted.copy(torch.zeros(count), on_gpu)
    graph.replay()
    torch.cuda.synchronize()
    assert (pinned == 3).all()


@pytest.mark.parametrize("pinned", [(0, 1, 2), (0, 2), (0,), (1,), (2,)], ids=str)
def test_memory_that_is_pinned_in_parts(pinned):
    runtime, part = torch.cuda.cudart(), 1 << 18
    x = torch.frombuffer(mmap.mmap(-1, 3 * part), dtype=torch.uint8).random_()
    expected, starts = x.clone(), [x.data_ptr() + i * part for i in pinned]
    assert all(int(runtime.cudaHostRegister(start, part, 0)) == 0 for start in starts)
    try:
        on_gpu = permuted.copy(torch.empty_like(x, device="cuda"), x)
        torch.cuda.synchronize()
        permuted.copy(x.zero_(), on_gpu)
        torch.cuda.synchronize()
        assert torch.equal(x, expected)
    finally:
        for start in starts:
            runtime.cudaHostUnregister(start)
