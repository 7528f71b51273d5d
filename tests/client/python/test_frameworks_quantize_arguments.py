"""What quantize and dequantize only read may have any strides and exact type, in each framework."""

import numpy as np
import pytest
from quantize_arguments import CELLS, STRIDES, check
from quantizing import sample

import permuted


def tensor_like(x, device):
    """With the same strides."""
    import torch

    strides = [stride // x.itemsize for stride in x.strides]
    size = 1 + sum((extent - 1) * stride for extent, stride in zip(x.shape, strides, strict=True))
    memory = np.lib.stride_tricks.as_strided(x.view(f"i{x.itemsize}"), (size,), (x.itemsize,))
    whole = torch.tensor(memory, device=device).view(getattr(torch, x.dtype.name))
    return whole.as_strided(x.shape, strides)


@pytest.mark.parametrize("is_traced", [False, True], ids=["eager", "traced"])
@pytest.mark.parametrize(("form", "cell"), sample(STRIDES, CELLS, 16), ids=str)
def test_pytorch(device, form, cell, is_traced):
    pytest.importorskip("torch")
    from torch.fx.experimental.proxy_tensor import make_fx

    def run(call, held):
        def function(given):
            return call(given, lambda x: tensor_like(x, device))

        given = tensor_like(held, device)
        # Eagerly, the second call takes the way of one that recurs.
        first = make_fx(function)(given) if is_traced else function(given)
        return (first if is_traced else function)(given).cpu().numpy()

    check(*cell, form, run)


@pytest.mark.parametrize(("mode", "cell"), sample(["eager", "jit"], CELLS, 20), ids=str)
def test_jax(mode, cell):
    jax = pytest.importorskip("jax")

    def run(call, held):
        def function(given):
            return call(given, jax.numpy.asarray)

        return (jax.jit(function) if mode == "jit" else function)(jax.numpy.asarray(held))

    check(*cell, "dense", run)


def test_jax_keeps_the_least_e8m0_scale():
    jnp = pytest.importorskip("jax").numpy
    least = jnp.zeros((1, 1), "uint8").view("float8_e8m0fnu")
    q = permuted.Quantized("fp8_row", jnp.full((1, 2), 256, "float8_e4m3fn"), least)
    assert (np.asarray(permuted.dequantize(q)) == 2.0**-119).all()


@pytest.mark.parametrize("form", STRIDES)
def test_cupy(form):
    cupy = pytest.importorskip("cupy")
    pytest.importorskip("torch")

    def make(x):
        return cupy.from_dlpack(tensor_like(x if x.itemsize > 1 else x.view(np.uint8), "cuda"))

    for name, dtype in CELLS:
        if dtype in ("float32", "float16", "int16", "uint8"):
            check(name, dtype, form, lambda call, held: call(make(held), make).get())


def test_pinned_scales_of_another_type_go_with_codes_on_a_gpu():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    codes = torch.ones(2, 4, device="cuda").to(torch.float8_e4m3fn)
    scales = torch.tensor([2, 4], dtype=torch.bfloat16).pin_memory()
    back = permuted.dequantize(permuted.Quantized("fp8_row", codes, scales))
    assert back.tolist() == [[2] * 4, [4] * 4]
