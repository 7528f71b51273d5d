"""Host memory beside a GPU's, with the mock driver. test_torch_serving.py has a real one."""

SETUP = """
import gc, time, weakref
import numpy as np, pytest

mock = ctypes.CDLL("libcuda.so.1")
gpu = OnGpu(1 << 20, (512, 512))

def pinned(missing_bytes=0):
    array = np.zeros((512, 512), np.float16)
    mock.mock_pin(ctypes.c_size_t(array.ctypes.data), ctypes.c_size_t(array.nbytes - missing_bytes))
    return array

def allocated(size):
    address = ctypes.c_size_t()
    mock.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size))
    return address.value

def wait_until_freed(watched):
    # With no further call of ours.
    while watched() is not None:
        time.sleep(0.01)
"""


def test_either_side_may_be_pinned_and_nothing_waits(script, tmp_path):
    code = """
def blocks_of(*arguments, **options):
    # With the built-in kernel, and then with the best one.
    for _ in range(2):
        permuted.permute(*arguments, **options)
        yield mock.mock_last_blocks()
        permuted.settle()

host = pinned()
assert max(blocks_of(gpu, out=host)) == 2
assert max(blocks_of(host, out=gpu)) == 4
assert list(blocks_of(host[::-1], out=gpu, max_blocks=1)) == [1, 1]
assert max(blocks_of(gpu, out=host, max_blocks=0)) > 4
assert launches() == 8
"""
    script(SETUP + code, MOCK_CUDA_STEPS=str(tmp_path))
    assert "synchronize" not in (tmp_path / "trace").read_text()


def test_memory_that_is_not_wholly_pinned_is_staged(script):
    code = """
address = allocated(1 << 19)
gpu = OnGpu(address, (512, 512))
values = np.random.default_rng(0).random((512, 1024), np.float32)
for host in (np.zeros((512, 512), np.float16), pinned(missing_bytes=1)):
    permuted.contiguous(values[::-1, 512:], out=gpu)
    permuted.copy(host, gpu)
    assert np.array_equal(host, values[::-1, 512:].astype(np.float16))
    with pytest.raises(ValueError, match="out is in pageable host memory.*CUDA graph"):
        permuted.permute(OnGpu(address, (512, 512), stream=0xCA), out=host)
assert launches() == 0
permuted.permute(host, out=gpu)
permuted.evaluate("a + b", a=gpu, b=values[:, :512], out=gpu)
assert launches() == 2
"""
    script(SETUP + code, MOCK_CUDA_PAGEABLE=str(1 << 30))


def test_with_no_memory_to_pin_the_error_says_so(script):
    code = """
with pytest.raises(permuted.Error, match="cannot pin host memory"):
    permuted.permute(np.zeros((512, 512), np.float16), out=gpu)
"""
    script(SETUP + code, MOCK_CUDA_PAGEABLE=str(1 << 30), MOCK_CUDA_PINNED_MIB="0")


def test_a_pinned_array_lives_until_the_kernel_is_done(script):
    code = """
mock.mock_set_busy(1)
host = pinned()
watched = weakref.ref(host)
permuted.permute(host, out=gpu)
del host
permuted.permute(gpu, out=pinned())
gc.collect()
assert watched() is not None
mock.mock_set_busy(0)
wait_until_freed(watched)
"""
    script(SETUP + code)


def test_a_graph_keeps_its_pinned_arrays_until_it_is_destroyed(script):
    code = """
host = pinned()
watched = weakref.ref(host)
permuted.permute(host, out=OnGpu(1 << 20, (512, 512), stream=0xCA))
del host
permuted.settle()
assert watched() is not None
mock.mock_destroy_graph()
wait_until_freed(watched)
"""
    script(SETUP + code)


def test_no_gpu_array_is_held(script):
    code = """
mock.mock_set_busy(1)
watched = weakref.ref(gpu)
permuted.permute(gpu, out=pinned())
del gpu
assert watched() is None
"""
    script(SETUP + code)


def test_beside_plain_host_memory_it_runs_on_the_cpu(script):
    code = """
host = pinned()
host[3, 5] = 1
assert permuted.permute(host, out=np.empty_like(host))[5, 3] == 1
assert launches() == 0
"""
    script(SETUP + code)


def test_a_plain_copy_of_pinned_memory_needs_no_kernel(script):
    code = """
gpu, host = OnGpu(allocated(1 << 19), (512, 512)), pinned()
host[:] = values = np.random.default_rng(0).integers(1, 999, host.shape)
permuted.copy(gpu, host), host.fill(0), permuted.copy(host, gpu)
assert (host == values).all() and launches() == 0
permuted.copy(gpu, host[::-1]), permuted.copy(gpu, host.T), permuted.copy(gpu, host[:1])
assert launches() == 3
"""
    script(SETUP + code)


def test_memory_that_is_pinned_piece_by_piece(script):
    code = """
gpu = OnGpu(allocated(3 << 16), (3, 1 << 16), "|u1")
values = np.random.default_rng(0).integers(0, 256, (3, 1 << 16), np.uint8)
host, back = values.copy(), np.zeros_like(values)

def pin(row):
    mock.mock_pin_also(ctypes.c_size_t(row.ctypes.data), ctypes.c_size_t(row.nbytes))

# A kernel would fault in the middle, and the driver copies within one piece alone.
pin(host[0]), pin(host[2])
permuted.copy(gpu, host)
assert (permuted.copy(back, gpu) == values).all() and launches() == 0
pin(host[1])
permuted.copy(gpu, host)
assert launches() == 1
"""
    script(SETUP + code, MOCK_CUDA_PAGEABLE="0")
