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
    traced = jax.jit(lambda x: permuted.rearrange(x, "b h w c -> b c h w"))(x)
    assert np.asarray(traced).tobytes() == np.asarray(results[0]).tobytes()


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


def test_a_jax_result_is_tied_to_a_device_only_if_its_input_is(script):
    pytest.importorskip("jax")
    code = """
        import jax
        first, second = jax.devices("cpu")
        x, y = jax.numpy.ones((2, 3)), jax.device_put(jax.numpy.ones((3, 2)), second)
        assert (permuted.transpose(x) + y).devices() == {second}
        assert permuted.transpose(y).committed and permuted.transpose(y).devices() == {second}
        with jax.default_device(second):
            free = jax.numpy.arange(3.0)
        assert permuted.evaluate("a + 1", a=free).devices() == {second}
        with jax.disable_jit():
            assert permuted.evaluate("a + 1", a=y).devices() == {second}
    """
    flags = "--xla_force_host_platform_device_count=2"
    script(code, LD_LIBRARY_PATH="", XLA_FLAGS=flags, JAX_PLATFORMS="cpu")


def test_a_jax_array_in_pinned_host_memory():
    jax = pytest.importorskip("jax")
    place = jax.sharding.SingleDeviceSharding(jax.devices()[0], memory_kind="pinned_host")
    result = permuted.transpose(jax.device_put(IMAGES, place))
    assert result.sharding.memory_kind == "pinned_host"
    assert np.array_equal(result, IMAGES.T)


def test_a_broadcast_numba_array_has_its_own_strides():
    cuda = pytest.importorskip("numba.cuda")
    rows = np.broadcast_to(np.arange(64, dtype=np.float32), (8, 64))
    assert np.array_equal(permuted.transpose(cuda.to_device(rows)).copy_to_host(), rows.T)


SLOW_FILL = """extern "C" __global__ void fill(float* x, float value) {
    for (long long start = clock64(); clock64() - start < 200000000;) {}
    x[threadIdx.x] = value + threadIdx.x;
}"""


@pytest.mark.parametrize("kind", ["managed_array", "mapped_array"])
def test_numbas_host_visible_arrays_take_their_turn_on_their_stream(kind):
    cuda = pytest.importorskip("numba.cuda")
    stream = cuda.stream()
    x = getattr(cuda, kind)((8, 16), np.float32, stream=stream)
    fill = permuted.compile(SLOW_FILL)["fill"]
    counted = np.arange(128, dtype=np.float32).reshape(8, 16)
    calls = [
        lambda: permuted.transpose(x),
        lambda: permuted.transpose(x[:, :]),
        lambda: permuted.transpose(x, np.zeros((16, 8), np.float32)),
        lambda: permuted.transpose(x, cuda.device_array((16, 8), np.float32)).copy_to_host(),
    ]
    for value, call in enumerate(calls * 2):
        fill(1, 128, x, float(value), stream=int(stream))
        assert np.array_equal(call(), counted.T + value)
    assert np.array_equal(permuted.transpose(x.copy()), np.asarray(x).T)


def test_a_context_that_is_not_primary_is_used_and_no_other_is_made(script):
    pytest.importorskip("cupy")
    code = """
        from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
        import threading, numpy
        from permuted import tma
        cuda, context = ctypes.CDLL("libcuda.so.1"), c_void_p()
        assert cuda.cuInit(0) == cuda.cuCtxCreate_v2(byref(context), 0, 0) == 0

        def array():
            memory, stream = c_uint64(), c_void_p()
            assert cuda.cuMemAlloc_v2(byref(memory), c_size_t(8192)) == 0
            assert cuda.cuStreamCreate(byref(stream), 1) == 0
            return memory, OnGpu(memory.value, (64, 64), version=3, stream=stream.value)

        (source, x), (destination, out) = array(), array()
        values = numpy.random.default_rng(0).random((64, 64)).astype("f2")
        cuda.cuMemcpyHtoD_v2(source, c_void_p(values.ctypes.data), c_size_t(8192))
        cuda.cuCtxSynchronize()
        done = []

        def work():
            permuted.prepare(x, (1, 0), ranges={0: (1, 64)})
            tma.TensorDescriptor.from_tensor(x, [8, 8]).encode()
            done.append(permuted.transpose(x, out))

        (thread := threading.Thread(target=work)).start()
        thread.join()
        result, flags, is_active = numpy.zeros_like(values), c_int(), c_int()
        cuda.cuCtxSynchronize()
        cuda.cuMemcpyDtoH_v2(c_void_p(result.ctypes.data), destination, c_size_t(8192))
        cuda.cuDevicePrimaryCtxGetState(0, byref(flags), byref(is_active))
        assert done and not is_active.value and numpy.array_equal(result, values.T)
    """
    script(code, LD_LIBRARY_PATH=os.environ.get("LD_LIBRARY_PATH", ""))
