"""JAX, CuPy and Numba. Each skips where it, or its GPU, is missing."""

import os

import numpy as np
import pytest

import permuted

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

IMAGES = np.random.default_rng(0).random((4, 50, 61, 3), np.float32)


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e4m3fn", "bool"])
def test_jax(platform, dtype):
    jax = pytest.importorskip("jax")
    try:
        device = jax.devices(platform)[0]
    except RuntimeError:
        pytest.skip(f"JAX has no {platform}")
    x = (jax.device_put(IMAGES, device) * 2).astype(dtype)
    results = [
        permuted.rearrange(each, "b h w c -> b c h w") for each in (x, jax.numpy.zeros_like(x))
    ]
    assert (results[0].dtype, results[0].devices()) == (x.dtype, {device})
    assert np.asarray(results[0]).tobytes() == np.asarray(x).transpose(0, 3, 1, 2).tobytes()
    assert not results[1].any()
    with pytest.raises(TypeError, match="immutable"):
        permuted.copy(x, x)
    with pytest.raises(TypeError, match="traced"):
        jax.jit(permuted.contiguous)(x)


def test_cupy_on_its_current_stream():
    cupy = pytest.importorskip("cupy")
    ballast = cupy.zeros(1 << 28)
    permuted.permute(cupy.asarray(IMAGES)[:, ::-1, 1:], (0, 3, 1, 2))
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.asarray(IMAGES)
        for _ in range(50):
            ballast += 1
        x *= 2
        result = permuted.permute(x[:, ::-1, 1:], (0, 3, 1, 2))
        assert isinstance(result, cupy.ndarray)
        assert np.array_equal(result.get(), 2 * IMAGES[:, ::-1, 1:].transpose(0, 3, 1, 2))


def test_numbas_transpose_on_the_arrays_stream():
    cuda = pytest.importorskip("numba.cuda")
    stream = cuda.stream()
    matrix = IMAGES.reshape(200, -1)
    a = cuda.to_device(matrix, stream=stream)
    fresh = permuted.transpose(a)
    assert (type(fresh), fresh.stream) == (type(a), stream)
    assert np.array_equal(fresh.copy_to_host(), matrix.T)
    b = cuda.device_array_like(fresh)
    assert permuted.transpose(a, b) is b
    assert np.array_equal(b.copy_to_host(), matrix.T)


def test_a_copy_between_frameworks_takes_its_turn_on_both_streams():
    cupy, torch = pytest.importorskip("cupy"), pytest.importorskip("torch")
    source, destination = torch.zeros(300, 300, device="cuda"), cupy.zeros((300, 300), "float32")
    permuted.copy(destination, source.T)
    assert not destination.all()
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        torch.cuda._sleep(200_000_000)
        assert permuted.copy(destination, source.fill_(1).T).all()


def test_jax_is_not_asked_for_a_type_that_it_would_narrow():
    jax = pytest.importorskip("jax")
    with pytest.raises(TypeError, match="jax_enable_x64"):
        permuted.contiguous(jax.numpy.ones((2, 2)), dtype="float64")
