"""Host arrays, against NumPy and einops."""

import einops
import ml_dtypes
import numpy as np
import pytest
from cases import damaged, random_array, random_pattern, random_shape, random_view

import permuted


def assert_fresh(result, expected, source):
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    assert result.tobytes() == expected.tobytes()
    assert result.flags.c_contiguous
    assert not np.shares_memory(result, source)


def test_random_views_match_numpy():
    rng = np.random.default_rng(0)
    for _ in range(400):
        x = random_view(rng, random_shape(rng))
        axes = rng.permutation(x.ndim) - rng.choice([0, x.ndim], x.ndim)
        expected = x.transpose(axes)
        assert_fresh(permuted.permute(x, axes), expected, x)
        assert_fresh(permuted.contiguous(x), x, x)
        out = random_view(rng, expected.shape, x.dtype)
        assert permuted.permute(x, axes, out=out) is out
        assert np.array_equal(out, expected)


@pytest.mark.parametrize("name", ["rearrange", "repeat"])
def test_random_patterns_match_einops_and_so_do_refusals(name):
    rng = np.random.default_rng(1)
    ours, theirs = getattr(permuted, name), getattr(einops, name)
    refused = 0
    for turn in range(1500):
        pattern, shape, sizes = random_pattern(rng, repeats=name == "repeat")
        x = random_view(rng, shape)
        if turn % 2:
            pattern = damaged(rng, pattern)
        try:
            expected = theirs(x, pattern, **sizes)
        except (einops.EinopsError, ValueError, AssertionError):
            refused += 1
            with pytest.raises(ValueError, match=r"^(pattern|sizes|shape)"):
                ours(x, pattern, **sizes)
        else:
            assert_fresh(ours(x, pattern, **sizes), expected, x)
    assert refused > 400


def test_overlapping_arguments_go_through_a_temporary():
    rng = np.random.default_rng(2)
    x = random_array(rng, (80, 5, 5), "float32")
    expected = x.transpose(0, 2, 1).copy()
    assert np.array_equal(permuted.permute(x, (0, 2, 1), out=x), expected)
    line = np.arange(1000)
    permuted.copy(line[1:], line[:-1])
    assert line.tolist() == [0, *range(999)]


def test_copy_broadcasts_and_leaves_gaps_alone():
    whole = np.zeros((2, 5), np.float32)
    assert permuted.copy(whole[:, :3], np.arange(3, dtype=np.float32)).base is whole
    assert whole.tolist() == [[0, 1, 2, 0, 0]] * 2


def test_transpose_is_numbas():
    a = np.arange(6).reshape(2, 3)
    b = np.empty((3, 2), a.dtype)
    assert permuted.transpose(a, b) is b
    assert np.array_equal(b, a.T)
    assert np.array_equal(permuted.transpose(a), a.T)


@pytest.mark.parametrize(
    "dtype",
    [">f4", ">c8", "datetime64[s]", "S4", "U2", ml_dtypes.bfloat16, ml_dtypes.float8_e8m0fnu],
)
def test_any_type_of_a_known_width_keeps_its_bytes(dtype):
    x = np.frombuffer(np.random.default_rng(3).bytes(12 * np.dtype(dtype).itemsize), dtype).reshape(
        3, 4
    )
    assert_fresh(permuted.transpose(x), x.T, x)


def test_odd_inputs():
    records = np.zeros((3, 2), [("tag", "u1"), ("value", "f4")])
    records["value"] = np.arange(6).reshape(3, 2)
    assert np.array_equal(permuted.transpose(records["value"]), records["value"].T)
    assert permuted.permute(np.empty((1, 0, 2, 100, 100)), (0, 1, 3, 4, 2)).shape == (
        1,
        0,
        100,
        100,
        2,
    )
    assert permuted.contiguous(np.float32(2)) == 2
    assert permuted.rearrange(np.arange(6), "(out a) -> a out", out=2).tolist() == [
        [0, 3],
        [1, 4],
        [2, 5],
    ]


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float32"])
def test_every_float16_is_cast_as_ml_dtypes_does(name):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        expected = x.astype(np.float32).astype(name).astype(np.float32)
    result = permuted.contiguous(x, dtype=np.dtype(name), saturate=False)
    assert np.array_equal(result.astype(np.float32), expected, equal_nan=True)


def test_options_and_axes_of_the_same_name():
    x = np.arange(4, dtype=np.uint8)
    assert permuted.rearrange(x, "(scale a) -> a scale", scale=2, bias=1).tolist() == [
        [1, 3],
        [2, 4],
    ]
    assert permuted.copy(np.empty((2, 4), np.float16), x[None, None]).tolist() == [[0, 1, 2, 3]] * 2
    pool = np.zeros((2, 5), np.uint8)
    permuted.permute(x.reshape(2, 2), (1, 0), out=pool, out_pages=np.array([4, 1]))
    assert pool.tolist() == [[0, 2, 0, 0, 0], [0, 3, 0, 0, 1]]


def test_pack_and_unpack_by_a_layout():
    x = random_array(np.random.default_rng(4), (8, 64), "float32")
    atom = permuted.layout.parse("SW_3_3_3 o 0 o (8,64):(64,1)")
    packed = permuted.pack(x, atom, dtype="float16")
    assert all(packed[atom(row, column)] == x[row, column] for row, column in np.ndindex(x.shape))
    assert np.array_equal(permuted.unpack(packed, atom), x)


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_any_dlpack_array_with_negative_strides():
    x = np.arange(12.0).reshape(3, 4)[:, ::-1]
    x.flags.writeable = False
    out = np.empty((4, 3))
    permuted.transpose(OnlyDlpack(x), OnlyDlpack(out))
    assert np.array_equal(out, x.T)


MATRIX = np.zeros((2, 3), np.float32)
SELF_OVERLAPPING = np.lib.stride_tricks.as_strided(np.zeros(4, np.float32), (3, 2), (4, 4))


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (ValueError, "axis 0 is repeated", lambda: permuted.permute(MATRIX, (0, 0))),
        (ValueError, "axes: none are given", lambda: permuted.permute(MATRIX, ())),
        (TypeError, "sequence of integers", lambda: permuted.permute(MATRIX, (0, 1.5))),
        (TypeError, "sequence of integers", lambda: permuted.permute(MATRIX, ("a", "b"))),
        (TypeError, "rearrange takes a pattern", lambda: permuted.permute(MATRIX, "a b -> b a")),
        (TypeError, "must be a string", lambda: permuted.rearrange(MATRIX, (1, 0))),
        (ValueError, "pattern: it is empty", lambda: permuted.rearrange(MATRIX, "")),
        (ValueError, "only repeat", lambda: permuted.rearrange(MATRIX, "a b -> a b c", c=2)),
        (TypeError, "given twice", lambda: permuted.transpose(MATRIX, (1, 0), axes=(1, 0))),
        (ValueError, r"needs \(3, 2\)", lambda: permuted.transpose(MATRIX, MATRIX.copy())),
        (ValueError, "overlaps itself", lambda: permuted.transpose(MATRIX, SELF_OVERLAPPING)),
        (ValueError, "read-only", lambda: permuted.copy(np.broadcast_to(MATRIX, (2, 3)), MATRIX)),
        (ValueError, "does not broadcast", lambda: permuted.copy(MATRIX.copy(), MATRIX.T)),
        (
            TypeError,
            "cannot be converted",
            lambda: permuted.copy(np.zeros(1, "M8[s]"), np.ones(1, "M8[ns]")),
        ),
        (TypeError, "cannot be converted", lambda: permuted.contiguous(MATRIX, dtype="complex64")),
        (ValueError, "does not broadcast", lambda: permuted.contiguous(MATRIX, scale=MATRIX.T)),
        (TypeError, "not an option", lambda: permuted.contiguous(MATRIX, scales=2)),
        (ValueError, "one shape", lambda: permuted.contiguous([MATRIX, MATRIX.T])),
        (ValueError, "leaves gaps", lambda: permuted.pack(MATRIX, "(2,3):(4,1)")),
        (ValueError, "needs 7", lambda: permuted.unpack(MATRIX, "(2,3):(4,1)")),
        (ValueError, "one box", lambda: permuted.tma.create_1d_tma_descriptor(0, 4096, 512, 2)),
        (TypeError, "Python objects", lambda: permuted.contiguous(np.array([None]))),
        (TypeError, "3 bytes", lambda: permuted.contiguous(np.array([b"abc"]))),
        (TypeError, "mask", lambda: permuted.contiguous(np.ma.array([1]))),
        (TypeError, "dict is not an array", lambda: permuted.permute({}, (0,))),
        (TypeError, "pass out=", lambda: permuted.transpose(OnlyDlpack(MATRIX))),
    ],
)
def test_bad_input(error, words, call):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("offset", [0, 16])
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x[::-1, :, ::-1],
        lambda x: np.broadcast_to(x[:, :1], x.shape),
        lambda x: x.reshape(-1)[1 : 1 + 3 * 1501 * 15 * 96].reshape(3, 1501, 15, 96)[..., :64],
    ],
)
def test_large_results_of_whole_cache_lines(view, offset):
    x = view(np.random.default_rng(0).integers(0, 1 << 31, (3, 1501, 23, 64), np.int32))
    memory = np.zeros(x.nbytes + 256, np.uint8)
    start = -memory.ctypes.data % 64 + 64 + offset
    expected = x.transpose(0, 2, 1, 3)
    out = memory[start : start + x.nbytes].view(x.dtype).reshape(expected.shape)
    assert np.array_equal(permuted.permute(x, (0, 2, 1, 3), out=out), expected)
    assert not memory[:start].any() and not memory[start + x.nbytes :].any()
