"""A call that recurs takes a shorter way. Calls that only look alike must not share it."""

import ml_dtypes
import numpy as np
import pytest

import permuted

LAYOUT = "(4,8):(1,4)"
CALLS = {
    "permute": (lambda x, out: permuted.permute(x.T, out=out), lambda x: x),
    "copy": (lambda x, out: permuted.copy(out, x[0]), lambda x: np.broadcast_to(x[0], x.shape)),
    "evaluate": (lambda x, out: permuted.evaluate("x + x", x=x, out=out), lambda x: x + x),
    "unpack": (lambda x, out: permuted.unpack(permuted.pack(x, LAYOUT), LAYOUT, out=out), np.copy),
}


def lookalikes():
    """They have one shape and one width."""
    shifted = np.zeros(65, np.uint8)[1:].view(np.int16).reshape(4, 8)
    shifted[...] = 0
    kinds = ["<i2", ">i2", "<u2", np.float16, ml_dtypes.bfloat16]
    return [shifted, *(np.zeros((4, 8), kind) for kind in kinds), np.zeros((8, 4), "<i2").T]


@pytest.mark.parametrize("name", CALLS)
def test_each_kind_of_array_keeps_its_values(name):
    call, reference = CALLS[name]
    random = np.random.default_rng(0)
    for _ in range(3):
        for x in lookalikes():
            for out in lookalikes():
                x[...] = random.integers(0, 100, x.shape)
                assert call(x, out) is out
                assert np.array_equal(out.astype(float), reference(x).astype(float))


@pytest.mark.parametrize("name", CALLS)
def test_a_read_only_array_is_still_refused(name):
    x, out = np.ones((4, 8)), np.zeros((4, 8))
    for _ in range(3):
        CALLS[name][0](x, out)
    out[...] = 0
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        CALLS[name][0](x, out)
    assert not out.any()


def test_a_copy_may_come_to_overlap():
    x = np.arange(96)
    for _ in range(3):
        permuted.copy(x[:32], x[64:])
    before = x.copy()
    permuted.copy(x[32:64], x[:32])
    permuted.copy(x[:32], x[16:48])
    assert np.array_equal(x[:32], np.concatenate([before[16:32], before[:16]]))


def test_quantising_reads_each_kind_of_array():
    values = np.arange(32).reshape(4, 8)
    expected = permuted.dequantize(permuted.quantize(values.astype(np.float32), "fp8_row"))
    for _ in range(3):
        for x in lookalikes():
            x[...] = values
            q = permuted.quantize(x, "fp8_row")
            assert np.array_equal(permuted.dequantize(q, np.float32), expected)


@pytest.mark.filterwarnings("error")
def test_reading_a_result_of_broadcast_arrays_gives_no_warning():
    x, _ = np.broadcast_arrays(np.arange(4.0), np.ones((3, 1)))
    for _ in range(3):
        assert np.array_equal(permuted.permute(x), x.T)
