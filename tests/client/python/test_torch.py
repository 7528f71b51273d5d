"""PyTorch, on the host and, where there is one, on a GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cases import random_pattern

import permuted
from permuted import tma

torch = pytest.importorskip("torch")

from tensors import bytes_of, needs_gpu, noise  # noqa: E402


@pytest.mark.parametrize(
    "name", ["uint8", "float8_e4m3fn", "float8_e8m0fnu", "bfloat16", "float32", "complex128"]
)
def test_views_of_every_width(device, name):
    x = noise((9, 70, 131), getattr(torch, name), device)[1:, ::2, 3:]
    result = permuted.permute(x, (2, 0, 1))
    assert (result.dtype, result.device, result.is_contiguous()) == (x.dtype, x.device, True)
    assert torch.equal(bytes_of(result), bytes_of(x.permute(2, 0, 1)))


def test_conjugated_and_negated_views(device):
    x = torch.randn(5, 7, dtype=torch.complex64, device=device)
    for view in (x.conj(), x.conj().imag):
        result = permuted.transpose(view)
        assert not result.is_conj() and not result.is_neg()
        assert torch.equal(result, view.T)
    out = torch.empty_like(x)
    permuted.copy(out.conj(), x)
    assert torch.equal(out, x.conj())


def test_overlap_and_the_version_counter(device):
    x = torch.randn(8000, 5, 5, device=device)
    expected, version = x.mT.clone(), x._version
    assert permuted.permute(x, (0, 2, 1), out=x) is x
    assert torch.equal(x, expected)
    assert x._version > version


def test_gradients(device):
    x = torch.randn(2, 6, 3, dtype=torch.float64, device=device, requires_grad=True)
    for function in (
        lambda x: permuted.permute(x, (-1, 0, 1)),
        lambda x: permuted.rearrange(x, "a (b c) d -> c (d a) b", c=2),
        lambda x: permuted.repeat(x, "a ... -> (n a) ... 2", n=2),
        lambda x: permuted.copy(x.new_zeros(2, 2, 6, 3), x),
    ):
        assert torch.autograd.gradcheck(function, x, check_forward_ad=True)
        assert torch.autograd.gradgradcheck(function, x)
    assert torch.equal(torch.vmap(permuted.transpose)(x), x.mT)
    with pytest.raises(ValueError, match="axis 0 is repeated"):
        permuted.permute(x, (0, 0, 1))


def test_gradients_of_a_scale_and_a_bias(device):
    def normalise(x, scale, bias):
        return permuted.rearrange(x, "a (b c) d -> d a b c", c=2, scale=scale, bias=bias)

    inputs = [
        torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True)
        for shape in ((2, 6, 3), (3,), (6, 1))
    ]
    assert torch.autograd.gradcheck(normalise, inputs)
    assert torch.autograd.gradcheck(lambda x: normalise(x, 3, 1), inputs[0])
    compiled = torch.compile(normalise, fullgraph=True, dynamic=True, backend="aot_eager")
    assert torch.equal(compiled(*inputs), normalise(*(each.detach() for each in inputs)))


@pytest.mark.parametrize(
    ("pattern", "sizes"),
    [
        ("h w -> w h", {"h": 3, "w": 2}),
        ("1 w -> w", {"w": 6}),
        ("h w -> w h", {"z": 3}),
        ("h w -> w", {}),
    ],
)
def test_compile_refuses_what_eager_mode_does(pattern, sizes):
    torch.compiler.reset()
    compiled = torch.compile(
        lambda x: permuted.rearrange(x, pattern, **sizes), dynamic=True, backend="eager"
    )
    with pytest.raises(ValueError, match=r"^(pattern|sizes|shape)"):
        compiled(torch.zeros(2, 3))


def test_a_refused_call_leaves_the_version_alone():
    out = torch.zeros(2, 2)
    with pytest.raises(TypeError, match="cannot be converted"):
        permuted.copy(out, torch.zeros(2, 2, dtype=torch.complex64))
    assert out._version == 0


def test_patterns_mean_the_same_with_gradients():
    rng = np.random.default_rng(0)
    for turn in range(300):
        pattern, shape, sizes = random_pattern(rng, repeats=turn % 2)
        x = torch.randn(shape)
        plain = permuted.repeat(x, pattern, **sizes)
        assert torch.equal(permuted.repeat(x.requires_grad_(), pattern, **sizes), plain), pattern


def test_compile_takes_the_whole_graph_once_for_all_sizes(device):
    def model(x):
        heads = permuted.rearrange(x * 2, "b t (h d) -> b h d t", h=4)
        twice = permuted.repeat(permuted.contiguous(heads[..., 1:]), "b h ... -> b (h 2) ...")
        return permuted.copy(torch.empty_like(twice), permuted.permute(twice, (0, 1, 2, 3))).sin()

    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=backend)
    for turn, shape in enumerate([(3, 10, 28), (5, 17, 36), (6, 100, 64)]):
        x = torch.randn(shape, device=device, requires_grad=True)
        with torch.compiler.set_stance("fail_on_recompile" if turn else "default"):
            result = compiled(x)
        torch.testing.assert_close(result, model(x))
        gradients = [torch.autograd.grad(y.sum(), x) for y in (result, model(x))]
        torch.testing.assert_close(*gradients)


def test_compile_may_be_the_first_use(script):
    script(
        """
        import torch
        function = lambda x: permuted.rearrange(x, "a b -> b a") + 1
        compiled = torch.compile(function, fullgraph=True, backend="eager")
        assert compiled(torch.eye(1, 2)).tolist() == [[2], [1]]
    """,
        LD_LIBRARY_PATH="",
    )


def test_the_operator_passes_opcheck(device):
    permuted.transpose(torch.zeros(2, 2, requires_grad=True))
    x = torch.randn(3, 4, 5, device=device, requires_grad=True)
    results = torch.library.opcheck(
        torch.ops.permuted.permute.default, (x, [2, 0, 1], x.dtype, None, None, 2.0, None, True)
    )
    assert set(results.values()) == {"SUCCESS"}
    assert permuted.transpose(torch.empty(2, 3, device="meta")).shape == (3, 2)


def test_threads(device):
    def agrees(rows):
        x = torch.randn(rows * 37, 515, device=device)
        return all(torch.equal(permuted.transpose(x), x.T) for _ in range(5))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(agrees, range(1, 33)))


def to_planes(batch):
    return permuted.rearrange(batch[0], "h w c -> c h w")


def test_forked_data_loader_workers(device):
    images = torch.randn(4, 600, 600, 3)
    permuted.permute(images.to(device), (0, 3, 1, 2))
    loader = torch.utils.data.DataLoader(
        images, num_workers=2, collate_fn=to_planes, multiprocessing_context="fork", timeout=60
    )
    assert torch.equal(torch.stack(list(loader)), images.permute(0, 3, 1, 2))


def test_tensors_that_are_not_plain_memory():
    with pytest.raises(TypeError, match="strided"):
        permuted.transpose(torch.eye(2).to_sparse())


@needs_gpu
def test_work_takes_its_turn_on_the_current_stream():
    x = torch.zeros(512, 512, device="cuda")
    permuted.transpose(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        assert permuted.transpose(x.fill_(1)).all()


@pytest.mark.parametrize(
    "call",
    [
        lambda x: permuted.permute(x, (1, 0), scale=[1.0, 2.0]),
        lambda x: permuted.evaluate("x * 2", x=x),
        lambda x: permuted.quantize(x, "fp8_row").data,
    ],
)
def test_compile_does_not_read_the_table_of_modules(call):
    guards = torch._dynamo.explain(call)(torch.ones(2, 2)).out_guards
    assert guards and not [
        each.name for each in guards if "sys" in each.name and "modules" in each.name
    ]


@needs_gpu
def test_a_graph_captures_a_first_call_and_replays():
    x = torch.zeros(777, 1234, dtype=torch.float16, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = permuted.transpose(x)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert torch.equal(result, x.T)


@needs_gpu
def test_one_graph_serves_changing_pages_and_scales():
    pool, scale = torch.randn(9, 16, 64, device="cuda"), torch.ones((), device="cuda")
    chosen, out = torch.zeros(3, dtype=torch.int32, device="cuda"), pool.new_zeros(3, 64, 16)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        permuted.permute(pool, (0, 2, 1), pages=chosen, scale=scale, out=out)
    chosen.copy_(torch.tensor([8, -1, 9]))
    scale.fill_(2)
    graph.replay()
    assert torch.equal(out[0], 2 * pool[8].T)
    assert not out[1:].any()


@needs_gpu
def test_a_users_kernel_takes_tensors_scalars_and_descriptors():
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("this GPU has no TMA")
    x = torch.randn(100, 72, device="cuda")
    descriptor = tma.TensorDescriptor.from_tensor(x, [32, 64])
    plan = descriptor.plan()
    source = """
        using namespace permuted::device;
        extern "C" __global__ void crop(const __grid_constant__ tma::TensorMap map,
                                        long long top, float gain, float* out) {
          __shared__ tma::Barrier loaded;
          auto* tile = reinterpret_cast<float*>(shared::dynamic_memory());
          if (threadIdx.x == 0) { loaded.init(); block::load(tile, map, loaded, top, 8); }
          barrier();
          loaded.wait(0);
          for (int row = 0; row < 32; ++row)
            out[row * 64 + threadIdx.x] = gain * tile[block::offset(row, threadIdx.x)];
        }"""
    crop = permuted.compile(plan.source + source)["crop"]
    out = x.new_empty(32, 64)
    for tensor_map in (
        descriptor,
        plan.arguments,
        tma.create_2d_tma_descriptor(x.data_ptr(), 100, 72, 32, 64, 4),
    ):
        crop(
            1,
            64,
            tensor_map,
            5,
            2.0,
            out.zero_(),
            shared_bytes=plan.shared_bytes,
            stream=torch.cuda.current_stream(),
        )
        assert torch.equal(out, 2 * x[5:37, 8:])
    with pytest.raises(TypeError, match="takes 4 arguments"):
        crop(1, 64, descriptor)


def test_casts_ignore_a_request_to_flush_subnormals():
    codes = torch.arange(1, 8, dtype=torch.uint8).view(torch.float8_e4m3fn)
    assert torch.set_flush_denormal(True)
    try:
        result = permuted.contiguous(codes, dtype=torch.float32)
        assert torch.tensor(2.0**-120) * 2.0**-10 == 0, "the request must still hold"
    finally:
        torch.set_flush_denormal(False)
    assert result.tolist() == [n / 512 for n in range(1, 8)]


def test_pack_drops_no_gradient_of_a_scale():
    with pytest.raises(TypeError, match="differentiated"):
        permuted.pack(torch.ones(2, 3), "blocked_scales", scale=torch.ones(3, requires_grad=True))


def test_unset_options_and_any_spelling_of_a_type_can_be_differentiated():
    x = torch.ones(2, 3, requires_grad=True)
    unset = {"in_place": False, "pad_to": None, "fill": 0, "pages": None}
    for dtype in (np.float16, "torch.float16"):
        result = permuted.permute(x, (1, 0), dtype=dtype, **unset)
        assert (result.dtype, result.requires_grad) == (torch.float16, True)


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_torch_func_under_compile(device, backend):
    x, tangent = torch.randn(2, 3, device=device), torch.randn(2, 3, device=device)

    def compiled(function):
        torch._dynamo.reset()
        return torch.compile(function, backend=backend)

    def pushed(function):
        return compiled(lambda x, t: torch.func.jvp(function, (x,), (t,))[1])(x, tangent)

    assert torch.equal(pushed(permuted.transpose), tangent.T)
    with pytest.raises(TypeError, match="forward mode"):
        pushed(lambda x: permuted.contiguous(x, scale=2.0))
    gradient = torch.func.grad(lambda x: (permuted.transpose(x) * tangent.T).sum())
    assert torch.equal(compiled(gradient)(x), tangent)
    doubled = torch.func.vmap(lambda x: permuted.contiguous(x, scale=2.0))
    assert torch.equal(compiled(doubled)(x), 2 * x)


def test_a_subclass_that_needs_no_gradient_takes_every_option(device):
    class Weight(torch.nn.Parameter):
        pass

    x = torch.randn(2, 3, device=device)
    weight = Weight(x, requires_grad=False)
    assert torch.equal(permuted.contiguous(weight, pad_to=(2, 4))[:, :3], x)
    assert torch.equal(permuted.pack(weight, "(2,3):(1,2)"), x.T.flatten())


def test_a_negated_view_takes_every_option_and_may_be_written(device):
    z = torch.randn(2, 3, dtype=torch.complex64, device=device)
    assert torch.equal(permuted.contiguous(z.conj().imag, pad_to=(2, 4))[:, :3], -z.imag)
    real = z.real.clone()
    permuted.copy(z.conj().imag, real)
    assert torch.equal(z, torch.complex(real, -real))


@pytest.mark.parametrize("needs_gradient", [False, True])
def test_a_host_scalar_and_a_scale_for_each_block(device, needs_gradient):
    x = torch.randn(4, 6, device=device, requires_grad=needs_gradient)
    assert torch.equal(permuted.contiguous(x, scale=torch.tensor(2.0)), 2 * x)
    scale = torch.randn(2, 1, 3, 1, device=device)
    result = permuted.rearrange(x, "(a i) (b j) -> (a i) (b j)", i=2, j=2, scale=scale)
    assert torch.equal(result, (x.view(2, 2, 3, 2) * scale).view(4, 6))


@needs_gpu
def test_in_place_pages_with_gaps_and_a_prepared_scatter():
    layers = torch.randn(4, 2, 8, 8, device="cuda").half()
    wanted, pages = layers.clone(), torch.tensor([3, 1], device="cuda")
    wanted[pages, 1] = wanted[pages, 1].transpose(1, 2)
    permuted.permute(layers[:, 1], (0, 2, 1), in_place=True, pages=pages)
    assert torch.equal(layers, wanted)

    keys, cache = torch.randn(2, 300, 4, 16, device="cuda")
    slots, scale = torch.randperm(300, device="cuda"), torch.rand(300, 1, 1, device="cuda")
    options = {"out": cache, "out_pages": slots[:8], "scale": scale[:8]}
    permuted.prepare(keys[:8], (0, 1, 2), ranges={0: (1, 300)}, **options)
    permuted.permute(keys, (0, 1, 2), out=cache, out_pages=slots, scale=scale)
    assert torch.equal(cache[slots], keys * scale)


@needs_gpu
def test_tritons_own_descriptor_is_a_kernel_argument():
    theirs = pytest.importorskip("triton.tools.tensor_descriptor").TensorDescriptor
    source = """struct alignas(64) Map { char bytes[128]; };
        extern "C" __global__ void echo(const __grid_constant__ Map map, Map* to) { *to = map; }"""
    x, out = torch.zeros(64, 64, device="cuda"), torch.zeros(128, dtype=torch.uint8, device="cuda")
    permuted.compile(source)["echo"](1, 1, theirs.from_tensor(x, [8, 32]), out)
    assert bytes(out.tolist()) == bytes(tma.TensorDescriptor.from_tensor(x, [8, 32]).encode())
    assert any(bytes(tma.TensorDescriptor.from_tensor(x, [8, 32], "zero", True).encode()))


@needs_gpu
def test_an_old_array_interface_is_ordered_by_dlpack():
    class Wrapped:
        def __init__(self, x):
            self.__cuda_array_interface__ = x.__cuda_array_interface__ | {"version": 2}
            self.__cuda_array_interface__.pop("stream", None)
            self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__

    x, out = torch.zeros(2, 300, 300, device="cuda")
    permuted.transpose(Wrapped(x), Wrapped(out))
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        permuted.transpose(Wrapped(x.fill_(1)), Wrapped(out))
        assert out.all()


def test_an_exported_graph_refuses_forward_mode():
    class Model(torch.nn.Module):
        def forward(self, x):
            return permuted.transpose(x) + x.T

    x = torch.ones(2, 3)
    exported = torch.export.export(Model(), (x,)).module()
    with pytest.raises(RuntimeError, match="no forward derivative"):
        torch.func.jvp(exported, (x,), (x.clone(),))


def test_a_call_that_recurs_takes_its_new_values_and_flags(device):
    pages = torch.tensor([1, 0], device=device)
    for step in range(4):
        x = torch.randn(2, 3, 4, dtype=torch.complex64, device=device)
        real, out = x.real, torch.zeros(2, 4, 3, device=device)
        for view in (x, x.conj(), x.imag, x.conj().imag, x[:, :, 1:], x[:, :, :-1]):
            assert torch.equal(permuted.permute(view, (0, 2, 1)), view.mT)
        for scale in (step, float(step), torch.tensor(step), torch.tensor(step + 0.5), real):
            assert torch.equal(permuted.contiguous(real, scale=scale), real * scale)
        assert permuted.rearrange(real, "p h w -> p w h", out_pages=pages, out=out) is out
        assert torch.equal(out, real.flip(0).mT) and out._version == 1
        size = torch.tensor(1 + step % 2)
        assert permuted.rearrange(real, "a b (c d) -> d a b c", d=size).shape[0] == size
        square = torch.randn(4, 4, device=device)
        wanted = square.T.clone()
        other = torch.empty_like(square) if step % 2 else square
        assert torch.equal(permuted.permute(square, (1, 0), out=other), wanted)


def test_a_call_that_recurs_follows_the_gradient_mode(device):
    x = torch.randn(4, 6, dtype=torch.float64, device=device, requires_grad=True)

    def split(x):
        return permuted.rearrange(x, "a (b c) -> (c a) b", c=2)

    for _ in range(3):
        assert torch.autograd.gradcheck(split, x) and torch.autograd.gradgradcheck(split, x)
        with torch.no_grad():
            assert not split(x).requires_grad
        narrow = permuted.permute(x, (1, 0), dtype=torch.float32)
        [gradient] = torch.autograd.grad(narrow, x, narrow)
        assert torch.equal(gradient, x.float().double())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dtype": torch.float16},
        {"dtype": "float16", "scale": 0.5, "bias": torch.ones(3)},
        {"out": torch.empty(3, 2), "beta": 2},
        {"out": torch.empty(3, 9), "out_pages": torch.tensor([4, 1])},
    ],
)
def test_a_call_that_recurs_is_worked_out_once(options, monkeypatch):
    permuted.permute(torch.ones(1))
    x = torch.ones(2, 3)
    permuted.permute(x, **options)
    monkeypatch.delattr("permuted._calls.Job")
    assert permuted.permute(x, **options).shape[0] == 3


def test_the_table_of_signatures_is_bounded():
    from permuted._permutes import _PERMUTES

    for length in range(5000):
        permuted.permute(torch.empty(length, 0), (1, 0))
    assert 0 < len(_PERMUTES.table) <= 4096


@needs_gpu
@pytest.mark.parametrize("source", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("result", [torch.float32, torch.float16, torch.bfloat16])
def test_every_tier_writes_the_same_bytes(source, result):
    x = noise((37, 131, 259), source, "cuda")

    def call():
        return bytes_of(permuted.permute(x, (2, 0, 1), dtype=result))

    built_in = call()
    permuted.prepare(x, (2, 0, 1), dtype=result)
    of_class = call()
    permuted.settle()
    on_host = bytes_of(permuted.permute(x.cpu(), (2, 0, 1), dtype=result))
    assert all(torch.equal(each.cpu(), on_host) for each in (built_in, of_class, call()))


def test_gradients_that_have_no_memory_of_their_own(device):
    x = torch.randn(3, 4, dtype=torch.float64, device=device, requires_grad=True)
    for _ in range(2):
        permuted.transpose(x).sum().backward()
        assert not torch.autograd.grad(permuted.transpose(x).sgn().sum(), x)[0].any()
        assert torch.autograd.gradcheck(permuted.transpose, x, check_batched_grad=True)


def test_a_mode_that_narrows_new_tensors_causes_no_overrun():
    class Narrowing(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            return result.half() if function is torch.Tensor.new_empty else result

    x = torch.ones(30, 40)
    for _ in range(3):
        permuted.transpose(x)
    with Narrowing():
        result = permuted.transpose(x)
        with pytest.raises(TypeError, match="asked for float32"):
            permuted.permute([x])
    torch.testing.assert_close(result, x.T)


def test_a_recurring_call_checks_what_it_allocates(monkeypatch):
    class Narrowing(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            return result.half() if function.__name__.startswith("new_empty") else result

    # No mode sees the quick allocator. Without it, a call allocates as it does beside several GPUs.
    monkeypatch.delattr(torch._C._dynamo.guards, "_empty_strided_cpu")
    x = torch.ones(31, 43)
    for _ in range(3):
        permuted.transpose(x)
    with Narrowing(), pytest.raises(TypeError, match="asked for float32"):
        permuted.transpose(x)


def test_types_that_dlpack_takes_for_one_have_signatures_of_their_own():
    x = torch.ones(3, 4, dtype=torch.uint8)
    for _ in range(3):
        permuted.permute(x, dtype=torch.float32)
    with pytest.raises(TypeError):
        permuted.permute(x.view(torch.uint4), dtype=torch.float32)
