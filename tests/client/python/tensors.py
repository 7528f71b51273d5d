"""What the tests with PyTorch share."""

import contextlib

import pytest
import torch

import permuted

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def noise(shape, dtype, device):
    """Any bits, so NaNs with payloads too."""
    raw = torch.randint(0, 256, (*shape, dtype.itemsize), dtype=torch.uint8, device=device)
    return raw.view(dtype).squeeze(-1)


def random_view(rng, shape, dtype, device, is_regular=True):
    """Sliced, permuted and expanded. One that is not regular has any strides."""
    if not is_regular:
        strides = [rng.choice([0, 1, 1, 2, 3, 4, 6, 12]) for _ in shape]
        return noise([12 * sum(shape)], dtype, device).as_strided(shape, strides)
    order = rng.sample(range(len(shape)), len(shape))
    extents = [1 if rng.random() < 0.1 else shape[axis] for axis in order]
    steps = [rng.choice([1, 1, 1, 2]) for _ in shape]
    starts = [rng.choice([0, 0, 0, 1]) for _ in shape]
    x = noise(
        [a + n * step for a, n, step in zip(starts, extents, steps, strict=True)], dtype, device
    )
    x = x[tuple(slice(a, None, step) for a, step in zip(starts, steps, strict=True))]
    return x.permute([order.index(axis) for axis in range(len(shape))]).expand(shape)


@contextlib.contextmanager
def without_trials():
    """On the host PyTorch's floats have other NaNs and last bits than on a GPU, so trials fail."""
    from permuted._acceleration import dispatcher

    host = dispatcher.overrides().by_key["CPU"]
    host.trust_all(True)
    try:
        with permuted.accelerate(cpu=True, min_bytes=0) as acceleration:
            yield acceleration
    finally:
        host.trust_all(False)


def bytes_of(x):
    return x.unsqueeze(-1).contiguous().view(torch.uint8)


def facts_of(x):
    """All that a program can see of a result. It is read with no operator that we take."""
    if isinstance(x, list | tuple):
        return [facts_of(each) for each in x]
    if not isinstance(x, torch.Tensor):
        return repr(x)
    if x.layout is not torch.strided or x.is_quantized:
        return x.layout, x.dtype, x.shape
    flags = x.is_conj(), x.is_neg(), x.requires_grad, type(x.grad_fn).__name__
    version = None if x.is_inference() else x._version
    return x.dtype, x.shape, x.stride(), x.storage_offset(), flags, version, raw_elements(x)


def raw_elements(x):
    import numpy as np

    if x.numel() == 0 or x._is_zerotensor():
        return b""
    storage = x.untyped_storage().cpu()
    memory = torch.empty(0, dtype=torch.uint8).set_(storage).numpy()
    size = x.element_size()
    strides = [stride * size for stride in x.stride()]
    start = memory[x.storage_offset() * size :]
    return np.lib.stride_tricks.as_strided(start, (*x.shape, size), (*strides, 1)).tobytes()


def calls_of(acceleration, outcome="taken", operator=None):
    counts = acceleration._counts().calls
    return sum(
        n for (name, end), n in counts.items() if end == outcome and operator in (None, name)
    )


def assert_unchanged(work, outcome="taken", operator=None):
    """Runs it without us, and with us both before and after our kernels arrive."""
    expected = facts_of(work())
    with permuted.accelerate(cpu=True, min_bytes=0):
        assert facts_of(work()) == expected
        permuted.settle()
        with permuted.accelerate(cpu=True, min_bytes=0) as settled:
            result = work()
    assert facts_of(result) == expected
    assert outcome is None or calls_of(settled, outcome, operator) > 0, settled.report()
