"""Memory lives as long as a queued kernel needs it, and no longer."""

import gc
import weakref

import pytest

import permuted

torch = pytest.importorskip("torch")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
SHAPE = 1024, 1024
PAUSE_CYCLES = 200_000_000

READS = {
    "copy": lambda pinned, out: permuted.copy(out, pinned),
    "list": lambda pinned, out: permuted.permute([pinned], out=[out]),
    "scale": lambda pinned, out: permuted.permute(torch.ones_like(out), out=out, scale=pinned),
    "view": lambda pinned, out: permuted.permute(pinned[1:], out=out[:, 1:].fill_(0)),
}
FREES = {
    "del": lambda pinned: None,
    "data": lambda pinned: setattr(pinned, "data", torch.empty(0)),
    "set_": lambda pinned: pinned.set_(),
    "resize_": lambda pinned: pinned.untyped_storage().resize_(0),
}


@needs_gpu
@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("free", FREES)
def test_a_freed_pinned_tensor_is_not_reused_under_the_kernel(read, free):
    out = torch.ones(SHAPE, device="cuda")
    READS[read](torch.ones(SHAPE, pin_memory=True), out)
    permuted.settle()
    spare = [torch.zeros(SHAPE, pin_memory=True) for _ in range(4)]
    del spare
    pinned = torch.ones(SHAPE, pin_memory=True)
    torch.cuda._sleep(PAUSE_CYCLES)
    READS[read](pinned, out)
    FREES[free](pinned)
    del pinned
    others = [torch.full(SHAPE, 7.0, pin_memory=True) for _ in range(3)]
    assert not torch.cuda.current_stream().query()
    assert (out == 1).all() and all((other == 7).all() for other in others)


@needs_gpu
def test_an_offloaded_tensor_is_freed_at_once():
    pinned = torch.empty(SHAPE, pin_memory=True)
    gc.collect()
    before = torch.cuda.memory_allocated()
    permuted.permute(torch.ones(SHAPE, device="cuda"), out=pinned)
    assert torch.cuda.memory_allocated() == before


@needs_gpu
def test_a_graph_keeps_its_pinned_tensor_and_then_lets_it_go():
    pinned, out = torch.ones(SHAPE, pin_memory=True), torch.empty(SHAPE, device="cuda")
    permuted.permute(pinned, out=out)
    permuted.settle()
    graph, storage = torch.cuda.CUDAGraph(), weakref.ref(pinned.untyped_storage())
    with torch.cuda.graph(graph):
        permuted.permute(pinned, out=out)
    del pinned
    others = [torch.zeros(SHAPE, pin_memory=True) for _ in range(8)]
    out.zero_()
    graph.replay()
    assert out.all() and others and storage() is not None
    del graph
    while storage() is not None:
        torch.cuda.synchronize()
        permuted.settle()


@pytest.mark.parametrize("size", [0, 600])
@pytest.mark.parametrize("role", ["x", "out", "scale", "quantize"])
def test_a_view_of_a_freed_storage_is_refused(device, role, size):
    def call(view):
        other = torch.ones(8, 32, device=device)
        if role == "quantize":
            return permuted.quantize(view, "mxfp8")
        return (
            permuted.contiguous(view) if role == "x" else permuted.contiguous(other, **{role: view})
        )

    view = torch.ones(16, 32, device=device)[8:]
    call(view)
    view.untyped_storage().resize_(size)
    with pytest.raises(ValueError, match="freed or shrunk"):
        call(view)


@pytest.mark.parametrize("count", [2, 300, 5000])
@pytest.mark.parametrize("page", [(3,), (16, 2, 64)])
def test_pages_are_shuffled_within_each_layer(device, count, page):
    layers = list(torch.randn(2, 6000, *page, device=device).half())
    pages, out_pages = (torch.randperm(count, device=device) for _ in range(2))
    expected = torch.stack(layers)
    for _ in range(2):
        expected[:, out_pages] = expected[:, pages]
        permuted.contiguous(layers, out=layers, pages=pages, out_pages=out_pages)
        assert torch.equal(torch.stack(layers), expected)


def test_accelerate_adds_no_fill_in_deterministic_mode(device):
    pieces = [torch.ones(2048, 1024, device=device).T] * 2
    torch.use_deterministic_algorithms(True)
    try:
        with permuted.accelerate(cpu=True) as taken, torch.profiler.profile() as profile:
            for _ in range(3):
                torch.cat(pieces)
                permuted.settle()
    finally:
        torch.use_deterministic_algorithms(False)
    assert "took 0 of" not in taken.report()
    assert not [event for event in profile.events() if "fill" in event.name]
