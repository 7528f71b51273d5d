"""KV caches, pinned memory and sums, with PyTorch's tensors."""

import numpy as np
import pytest

import permuted

torch = pytest.importorskip("torch")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def eager(function):
    return function


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


def whole_numbers(*shape, dtype, device):
    return torch.randint(-9, 9, shape, device=device).to(dtype)


@pytest.mark.parametrize("mode", [eager, compiled])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
@pytest.mark.parametrize("heads_first", [False, True])
def test_tokens_go_to_their_slots(device, heads_first, dtype, mode):
    keys = whole_numbers(37, 3, 4, 32, dtype=torch.bfloat16, device=device)[:, 1]
    slots = torch.randperm(9 * 16, device=device)[:37]
    slots[[3, 8]] = torch.tensor([-1, 9 * 16], device=device)
    cache = whole_numbers(9, *((4, 16) if heads_first else (16, 4)), 32, dtype=dtype, device=device)
    by_slot = cache.transpose(1, 2) if heads_first else cache
    expected = by_slot.float().flatten(0, 1)
    is_kept = (slots >= 0) & (slots < 9 * 16)
    expected[slots[is_kept]] = keys[is_kept].float() / 2

    def write(keys, out, slots):
        permuted.contiguous(keys, out=out, out_pages=slots, slots_per_page=16, scale=0.5)

    mode(write)(keys, by_slot, slots)
    assert torch.equal(by_slot.float().flatten(0, 1), expected)


@pytest.mark.parametrize("mode", [eager, compiled])
def test_pages_are_copied_within_each_layer(device, mode):
    layers = list(whole_numbers(3, 2, 8, 16, 64, dtype=torch.float16, device=device))
    layers = [layer.clone() for layer in layers]
    sources, copies = torch.tensor([[1, 1, 4, 99, 0], [6, 2, 4, 3, -1]], device=device)
    expected = torch.stack(layers)
    expected[:, :, [6, 2]] = expected[:, :, [1, 1]]

    def copy(layers):
        permuted.contiguous(layers, out=layers, pages=sources, out_pages=copies, page_axis=1)

    mode(copy)(layers)
    assert torch.equal(torch.stack(layers), expected)


@pytest.mark.parametrize("mode", [eager, compiled])
@pytest.mark.parametrize("conjugated", ["neither", "x", "out"])
def test_complex_sums_take_what_a_view_shows(device, conjugated, mode):
    x, out = torch.view_as_complex(whole_numbers(2, 40, 40, 2, dtype=torch.float32, device=device))
    x, out = x.clone(), out.clone()
    x, out = x.conj() if conjugated == "x" else x, out.conj() if conjugated == "out" else out
    expected = (1 + 2j) * x.T + (3 - 1j) * out
    if mode is compiled and conjugated == "out":
        pytest.skip("PyTorch does not let an operator write to a conjugated view")
    mode(lambda x, out: permuted.permute(x, out=out, scale=1 + 2j, beta=3 - 1j))(x, out)
    assert torch.equal(out, expected)


def test_a_sum_or_a_complex_scale_has_no_gradient():
    x = torch.ones(2, 2, dtype=torch.complex64, requires_grad=True)
    for options in ({"scale": 1j}, {"beta": 1, "out": x.detach().clone()}):
        with pytest.raises(TypeError, match="cannot be differentiated"):
            permuted.permute(x, **options)


@needs_gpu
def test_pages_go_to_the_host_and_back():
    layers = list(torch.randn(3, 50, 16, 8, 128, device="cuda").bfloat16())
    pages = torch.randperm(50, device="cuda")[:20]
    host = list(torch.zeros(3, 20, 8, 16, 128, dtype=torch.bfloat16).pin_memory())
    back = [torch.zeros_like(layer) for layer in layers]
    for _ in range(2):
        permuted.permute(layers, (0, 2, 1, 3), out=host, pages=pages)
        permuted.permute(host, (0, 2, 1, 3), out=back, out_pages=pages.cpu().pin_memory())
        permuted.settle()
    torch.cuda.synchronize()
    assert torch.equal(torch.stack(host).cuda(), torch.stack(layers)[:, pages].transpose(2, 3))
    assert torch.equal(torch.stack(back)[:, pages], torch.stack(layers)[:, pages])
    pageable = torch.zeros(host[0].shape, dtype=torch.bfloat16)
    permuted.permute(layers[0], (0, 2, 1, 3), out=pageable, pages=pages)
    assert torch.equal(pageable, host[0])


@needs_gpu
def test_a_freed_pinned_tensor_is_not_reused_under_the_kernel():
    out = torch.empty(1024, 1024, device="cuda")
    permuted.permute(torch.zeros(1024, 1024, pin_memory=True), out=out)
    permuted.settle()
    spare = [torch.zeros(1024, 1024, pin_memory=True) for _ in range(4)]
    del spare
    torch.cuda._sleep(200_000_000)
    permuted.permute(torch.ones(1024, 1024, pin_memory=True), out=out)
    assert not torch.cuda.current_stream().query()
    others = [torch.zeros(1024, 1024, pin_memory=True) for _ in range(3)]
    assert out.all() and not any(other.any() for other in others)


@needs_gpu
def test_a_pinned_matrix_is_quantised_into_the_gpu():
    x = torch.randn(256, 256).bfloat16()
    expected = permuted.quantize(x, "fp8_1x128")
    out = permuted.quantize(torch.zeros_like(x, device="cuda"), "fp8_1x128")
    permuted.quantize(x.pin_memory(), "fp8_1x128", out=out)
    assert torch.equal(out.data.cpu().view(torch.uint8), expected.data.view(torch.uint8))


def test_numbers_may_change_between_compiled_calls():
    x, out = torch.ones(2, 3), torch.ones(3, 2)
    scaled = compiled(lambda scale: permuted.permute(x, scale=scale, bias=scale))
    summed = compiled(lambda beta: permuted.permute(x, out=out.clone(), beta=beta))
    for number in (1.0, 2.0, 3.5, 0.0, 4):
        assert torch.equal(scaled(number), out * 2 * number)
        assert torch.equal(summed(number), out + number)


@pytest.mark.parametrize("scale", [np.complex64(2 + 1j), np.complex128(1j), 3j])
def test_a_traced_scale_keeps_its_imaginary_part(scale):
    x = torch.ones(2, 3, dtype=torch.complex64)
    torch.compiler.reset()
    traced = torch.compile(lambda x: permuted.permute(x, scale=scale), backend="aot_eager")
    assert torch.equal(traced(x), x.T * complex(scale))
    summed = torch.compile(lambda x: permuted.permute(x, out=x.T * 1, beta=scale), backend="eager")
    assert torch.equal(summed(x), x.T * (1 + complex(scale)))


def test_a_complex_tensor_is_no_scale():
    x = torch.ones(2, 3, dtype=torch.complex64, requires_grad=True)
    with pytest.raises(TypeError, match="scale: a tensor must be real"):
        permuted.permute(x, scale=torch.tensor(2 + 1j))


def test_gradients_of_a_complex_tensor_and_its_real_scale():
    x = torch.randn(3, 4, dtype=torch.complex128, requires_grad=True)
    scale = torch.randn(4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x, scale: permuted.permute(x, scale=scale), (x, scale))
