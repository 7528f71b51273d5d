"""Each option is obeyed exactly or refused, on host arrays."""

import ml_dtypes
import numpy as np
import pytest

import permuted

X = np.arange(6, dtype=np.float32).reshape(2, 3)
SCALES = np.arange(2 * 200 * 7).astype(np.uint8).reshape(2, 200, 7)


@pytest.mark.parametrize(
    "dtype", ["i8", "u8", "f16", "half", ml_dtypes.float8_e4m3, np.dtype(">f4")]
)
def test_a_type_that_numpy_would_take_for_another_is_refused(dtype):
    with pytest.raises(TypeError, match="is not one of"):
        permuted.contiguous(X, dtype=dtype)


def test_an_allocator_that_makes_another_type_is_not_overrun():
    class Narrow:
        device = "cpu"
        float64 = np.float32
        __dlpack__ = X.__dlpack__
        __dlpack_device__ = X.__dlpack_device__
        empty = staticmethod(np.empty)

        def __array_namespace__(self):
            return self

    with pytest.raises(TypeError, match="got float32"):
        permuted.contiguous(Narrow(), dtype="float64")


@pytest.mark.parametrize(
    ("x", "options", "words"),
    [
        (X.astype(ml_dtypes.float8_e4m3fnuz), {"pad_to": (2, 4), "fill": 1}, "unknown type"),
        (X.astype(np.int64), {"pad_to": (2, 4), "fill": 2**53 + 1}, "exact"),
        (X, {"fill": 1}, "nothing to fill"),
        (X, {"page_axis": 1}, "goes with pages"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(x, options, words):
    with pytest.raises(ValueError, match=words):
        permuted.contiguous(x, **options)


@pytest.mark.parametrize(("saturate", "expected"), [(True, -448), (None, -448), (False, np.nan)])
def test_a_fill_is_cast_like_an_element(saturate, expected):
    options = {"dtype": ml_dtypes.float8_e4m3fn, "fill": -np.inf, "saturate": saturate}
    padded = permuted.contiguous(X, pad_to=np.array([2, 4]), **options)
    np.testing.assert_array_equal(padded[:, 3].astype(np.float32), [expected] * 2)


@pytest.mark.parametrize("shape", [(2, 100, 7), (2, 200, 3), (1, 200, 7), (2, 300, 7)])
def test_blocked_scales_unpack_only_to_as_many_tiles(shape):
    with pytest.raises(ValueError, match="it has 4096"):
        permuted.unpack(permuted.pack(SCALES, "blocked_scales"), "blocked_scales", shape=shape)


def test_empty_arrays():
    blocked = permuted.pack(SCALES[:0], "blocked_scales")
    assert permuted.unpack(blocked, "blocked_scales", shape=(0, 200, 7)).shape == (0, 200, 7)
    assert permuted.permute(np.zeros((0, 2, 3)), (0, 2, 1), in_place=True).shape == (0, 3, 2)


def test_in_place_may_name_the_type_that_it_has():
    assert np.array_equal(permuted.permute(X.copy(), (1, 0), in_place=True, dtype=X.dtype), X.T)
