"""What the table in test_torch_tracers.py cannot show about graphs."""

import pytest

import permuted
from permuted.layout import Layout

torch = pytest.importorskip("torch")

from tensors import bytes_of, needs_gpu, noise  # noqa: E402
from torch.testing._internal.two_tensor import TwoTensor  # noqa: E402

BACKENDS = ["aot_eager", "inductor"]


def compiled(function, backend="aot_eager", **settings):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend=backend, **settings)


class Model(torch.nn.Module):
    def forward(self, x):
        codes = permuted.quantize(x, "fp8_1x128").data.float()
        return permuted.permute(codes, pad_to=(2, 128)) + permuted.transpose(x)


@pytest.mark.parametrize("imports", ["import torch", "import torch, permuted"])
def test_a_saved_graph_loads_in_a_new_process(script, tmp_path, imports):
    x = torch.ones(2, 128)
    torch.export.save(torch.export.export(Model(), (x,)), tmp_path / "model.pt2")
    torch.jit.trace(permuted.transpose, x).save(str(tmp_path / "model.pt"))
    code = f"""
{imports}
import sys
assert "torch._dynamo" not in sys.modules, "it would add a second to `import torch`"
x = torch.ones(2, 128)
assert torch.equal(torch.jit.load("model.pt")(x), x.T)
assert torch.export.load("model.pt2").module()(x).unique().tolist() == [449]
"""
    # The fixture imports permuted before all else, so the other order needs a process of its own.
    spawn = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {code!r}], check=True)"
    script(spawn if "permuted" in imports else code, LD_LIBRARY_PATH="")


def test_a_pytorch_that_cannot_take_our_operators_is_still_imported(script, tmp_path):
    (tmp_path / "torch.py").write_text("version = 1")
    script("""
        import pytest
        with pytest.warns(UserWarning, match="permuted has no operators"):
            import torch
        assert torch.version == 1
    """)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e8m0fnu])
def test_inductor_writes_codes_into_the_cache_itself(device, dtype, monkeypatch):
    from permuted._torch import move_operators

    def write(cache, keys, slots, step):
        paged = {"out_pages": slots, "slots_per_page": 4, "scale": step, "dtype": dtype}
        permuted.contiguous(keys, out=cache[1].transpose(1, 2), **paged)

    written, run = [], move_operators._run
    monkeypatch.setattr(
        move_operators, "_run", lambda *all: written.append(all[1].data_ptr()) or run(*all)
    )
    cache = torch.zeros(2, 3, 2, 4, 8, dtype=torch.uint8, device=device)
    keys, slots = torch.rand(2, 2, 8, device=device) + 1, torch.tensor([9, 2], device=device)
    compiled(write, "inductor")(cache, keys, slots, 2.0)
    assert written == [cache[1].data_ptr()]
    assert torch.equal(cache[1, [2, 0], :, [1, 2]], (2 * keys).to(dtype).view(torch.uint8))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("outside", "inside", "addend", "expected"),
    [
        (torch.clone, torch.conj, 3 + 4j, 4 - 2j),
        (torch.conj, lambda z: z, 3 + 4j, 4 + 2j),
        (torch.clone, lambda z: z.conj().imag, 3, 1 - 1j),
    ],
)
def test_a_sum_goes_into_a_view_with_a_flag(device, backend, outside, inside, addend, expected):
    z = outside(torch.full((2, 2), 1 + 2j, device=device))
    x = torch.full((2, 2), addend * 1.0, device=device)
    compiled(lambda x, z: permuted.permute(x, out=inside(z), beta=1).sum(), backend)(x, z)
    assert (z == expected).all()


@pytest.mark.parametrize("dtype", [torch.complex64, torch.float4_e2m1fn_x2])
def test_inductor_writes_types_that_it_has_no_code_for(device, dtype):
    def write(x, out, pages):
        permuted.contiguous(x, out=out, out_pages=pages)
        permuted.permute(x, (0, 2, 1), pages=pages, in_place=True)

    ours = [noise((3, 4, 4), dtype, device) for _ in range(2)]
    eager, pages = [each.clone() for each in ours], torch.tensor([2, -1, 0], device=device)
    compiled(write, "inductor")(*ours, pages)
    write(*eager, pages)
    assert all(torch.equal(bytes_of(a), bytes_of(b)) for a, b in zip(ours, eager, strict=True))


def test_inductor_adds_a_source_that_it_has_no_code_for(device):
    x, out = torch.full((2, 3), 4.0, device=device), torch.ones(3, 2, device=device)
    add = compiled(lambda x, out: permuted.permute(x, out=out, beta=1), "inductor")
    assert (add(x.to(torch.float8_e8m0fnu), out) == 5).all()


@needs_gpu
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("has_pages", [False, True])
def test_an_offload_compiles(backend, has_pages):
    def there_and_back(layers, host, back, pages):
        options = {"pages": pages} if has_pages else {}
        permuted.permute(layers, (0, 2, 1), out=list(host), **options)
        permuted.permute(list(host), (0, 2, 1), out=back)

    function = compiled(there_and_back, backend)
    host, pages = torch.zeros(2, 5, 64, 16).pin_memory(), torch.randperm(5, device="cuda")
    for _ in range(2):
        layers = [torch.randn(5, 16, 64, device="cuda") for _ in range(2)]
        back = [torch.zeros_like(layer) for layer in layers]
        torch.cuda._sleep(100_000_000)
        function(layers, host, back, pages)
        torch.cuda.synchronize()
        expected = torch.stack(layers)[:, pages if has_pages else slice(None)]
        assert torch.equal(host.cuda(), expected.mT) and torch.equal(torch.stack(back), expected)


@needs_gpu
def test_a_cuda_graph_takes_each_new_number():
    def step(x, number):
        padded = permuted.contiguous(x + 1, pad_to=(3, 4), fill=number, scale=number)
        return permuted.contiguous(padded, out=torch.ones_like(padded), beta=number) + 1

    function, x = (
        compiled(step, "inductor", mode="reduce-overhead"),
        torch.ones(2, 4, device="cuda"),
    )
    for number in (2.0, 3.0, 4.0, 5.0, 6.0, 7.0):
        assert torch.equal(function(x, number), step(x, number))


def test_an_empty_tensor_is_split_by_a_size_of_zero():
    x = torch.zeros(0, 4, requires_grad=True)

    def split(x, **options):
        return permuted.rearrange(x, "(b t) d -> b t d", b=0, t=3, **options)

    for result in (split(x), split(x), split(x, copy=None), split(x, scale=2), compiled(split)(x)):
        assert result.shape == (0, 3, 4)
        assert torch.autograd.grad(result.sum(), x)[0].shape == (0, 4)


def test_a_layout_takes_a_tensors_shape():
    def pack(x):
        return permuted.pack(x, Layout(x.shape, (1, x.shape[0])))

    function = compiled(pack)
    for x in (torch.randn(2, 3), torch.randn(4, 5)):
        assert torch.equal(pack(x), x.T.flatten()) and torch.equal(function(x), x.T.flatten())
    with pytest.raises(TypeError, match=r"^layout: torch.jit.trace"):
        torch.jit.trace(pack, x)


def test_a_traced_view_keeps_a_step_that_did_nothing_at_first():
    def repeat(x):
        return permuted.repeat(x, "a b -> a n b", n=x.shape[0], copy=None)

    x = torch.randn(3, 2)
    assert torch.equal(torch.jit.trace(repeat, torch.ones(1, 2))(x), repeat(x))


def test_a_trace_follows_other_numbers_that_come_from_a_shape():
    def gather(x, pages):
        return permuted.contiguous(x, pages=pages, page_axis=x.shape[0] - 2, max_blocks=x.shape[1])

    x, pages = torch.randn(3, 3), torch.tensor([1, 0])
    assert torch.equal(torch.jit.trace(gather, (x[:2], pages))(x, pages), x[:, pages])
    with pytest.raises(TypeError, match=r"^axes: torch.jit.trace"):
        torch.jit.trace(lambda x: permuted.permute(x, (x.shape[0] - 2, 0)), x)


@pytest.mark.parametrize("options", [{}, {"pad_to": (2, 6)}])
def test_numpys_numbers_compile(options):
    import numpy as np

    def split(x, parts, scale):
        return permuted.rearrange(x, "a (b c) -> c a b", c=parts, scale=scale, **options)

    x, function = torch.randn(2, 6), compiled(split)
    for numbers in ((np.int64(2), np.float64(0.1)), (np.int64(3), np.float64(0.3))):
        assert torch.equal(function(x, *numbers), split(x, *numbers))


def test_a_graph_that_was_traced_with_no_gradient_drops_none():
    def pad(x, scale):
        return permuted.contiguous(x, scale=scale, pad_to=(3,))

    x = torch.ones(2)
    graph = torch.jit.trace(pad, (x, x.clone()))
    with pytest.raises(RuntimeError, match="scale or bias cannot be differentiated"):
        graph(x, torch.ones(2, requires_grad=True))
    with pytest.raises(RuntimeError, match="no forward derivative"):
        torch.func.jvp(lambda x: graph(x, torch.ones(2)), (x,), (x.clone(),))


@pytest.mark.parametrize(
    "write",
    [
        lambda x, out: permuted.permute(x, out=out),
        lambda x, out: permuted.permute([x], out=[out]),
        lambda x, out: permuted.permute(x, out=out, beta=1),
        lambda x, out: permuted.contiguous(x, out=out, out_pages=[1, 0]),
        lambda x, out: permuted.permute(out, out=out),
        lambda x, out: permuted.permute([out], in_place=True),
        lambda x, out: permuted.copy(out[0], x[0]),
        lambda x, out: permuted.pack(x, "(2,2):(1,2)", out=out.view(4)),
        lambda x, out: permuted.unpack(x, "(2,2):(1,2)", out=out),
    ],
)
def test_autograd_learns_that_a_saved_tensor_was_written(device, write):
    for _ in range(3):
        weight = torch.ones(2, 2, device=device, requires_grad=True)
        x, out = (torch.randn(2, 2, device=device) for _ in range(2))
        loss = (weight * out).sum()
        write(x, out)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_autograd_sees_work_in_place_under_a_dispatch_mode(device):
    from torch.utils.flop_counter import FlopCounterMode

    x = torch.randn(4, 4, 8, device=device)
    with FlopCounterMode(display=False):
        permuted.permute(x, (0, 2, 1), in_place=True)
    assert x._version > 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.float8_e8m0fnu, torch.bits16])
def test_a_skipped_page_is_zeros_in_every_call(device, dtype):
    x = torch.ones(3, 64, dtype=torch.uint8, device=device).view(dtype)
    pages = torch.tensor([-1, 1, 3], device=device)
    for _ in range(3):
        torch.full((3, 64), 9, dtype=torch.uint8, device=device)  # The result gets this memory.
        result = permuted.contiguous(x, pages=pages).view(torch.uint8)
        assert result.sum(1).tolist() == [0, 64, 0]


@pytest.mark.parametrize("pattern", ["a p b -> b p a", "a p b -> (p a) b", "a p b -> a b p"])
def test_skipped_pages_are_zeros_wherever_their_axis_goes(device, pattern):
    x = torch.rand(24, 6, 1001, device=device) + 1
    options = {"page_axis": 1, "pad_to": (24, 6, 1002), "fill": 3, "dtype": torch.float16}
    padded = torch.nn.functional.pad(x, (0, 1), value=3).half()
    for indices in ([0, 5, 2], [-1, 1, 6], [7, -1, 4]):
        pages = torch.tensor(indices, device=device)
        chosen = padded[:, pages % 6] * ((pages >= 0) & (pages < 6))[:, None]
        expected = permuted.rearrange(chosen, pattern)
        torch.full_like(expected, 9)  # The result gets this memory.
        assert torch.equal(permuted.rearrange(x, pattern, pages=pages, **options), expected)


def test_a_subclass_skips_pages_as_a_plain_tensor_does():
    x, pages = torch.randn(3, 4), torch.tensor([-1, 1, 9], dtype=torch.int8)
    both = TwoTensor(x.clone(), x.clone()).requires_grad_()
    result = permuted.permute(both, pages=pages, bias=1)
    assert torch.equal(result.a, permuted.permute(x, pages=pages, bias=1))
    assert torch.autograd.grad(result.sum(), both)[0].a[:, 0].tolist() == [0, 1, 0]
    out = torch.randn(4, 3)
    written = permuted.permute(both.detach(), pages=pages, out=TwoTensor(out.clone(), out.clone()))
    assert torch.equal(written.a, permuted.permute(x, pages=pages, out=out))


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_a_subclass_takes_changing_numbers_in_one_graph(dtype):
    def call(x, number):
        return permuted.permute(x, scale=number, pad_to=(4, 4), fill=number)

    x, function = torch.randn(3, 4, dtype=dtype), compiled(call, dynamic=True)
    for turn, number in enumerate((0.1, 0.7)):
        with torch.compiler.set_stance("fail_on_recompile" if turn else "default"):
            result = function(TwoTensor(x, x.clone()), number)
        assert torch.equal(bytes_of(result.a), bytes_of(call(x, number)))
