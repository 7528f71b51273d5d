"""out = scale * permuted + beta * out. The values are small integers, so every sum is exact."""

import numpy as np
import pytest

import permuted


def numbers(shape, dtype, seed):
    real, imaginary = np.random.default_rng(seed).integers(-9, 9, (2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "scale", "beta"),
    [
        ("float32", 2, 3),
        ("float16", None, -1),
        (">f8", 0.5, np.float32(2)),
        ("int32", -2, True),
        ("complex64", 2, 0.5),
        ("complex64", 2 - 1j, 0),
        ("complex128", None, 1j),
        ("complex128", np.complex64(1 + 2j), 3 - 2j),
    ],
)
def test_it_is_numpys_sum(dtype, scale, beta):
    x, out = numbers((5, 40, 33), dtype, 0), numbers((33, 5, 40), dtype, 1)
    for _ in range(2):
        expected = (1 if scale is None else scale) * x.transpose(2, 0, 1) + beta * out
        assert permuted.permute(x, (2, 0, 1), out=out, scale=scale, beta=beta) is out
        np.testing.assert_array_equal(out, expected)


def test_with_zero_the_destination_is_not_read():
    x, out = numbers((4, 6), "float32", 0), np.full((6, 4), np.nan, np.float32)
    np.testing.assert_array_equal(permuted.permute(x, out=out, beta=0.0), x.T)
    np.testing.assert_array_equal(permuted.permute(x, beta=0), x.T)


def test_a_matrix_is_symmetrised_onto_itself():
    x = numbers((300, 300), "float64", 0)
    for _ in range(2):
        expected = (x + x.T) / 2
        np.testing.assert_array_equal(permuted.permute(x, out=x, scale=0.5, beta=0.5), expected)


def test_an_axis_may_be_named_beta():
    x = numbers((6, 4), "float32", 0)
    result = permuted.rearrange(x, "(alpha beta) c -> beta c alpha", beta=2)
    np.testing.assert_array_equal(result, x.reshape(3, 2, 4).transpose(1, 2, 0))


X = np.ones((2, 2), np.float32)


@pytest.mark.parametrize(
    ("error", "words", "options"),
    [
        (ValueError, "beta: it adds what out= holds", {"beta": 1}),
        (ValueError, "in_place", {"beta": 1, "in_place": True}),
        (TypeError, "beta: it must be a number", {"beta": "1", "out": X.copy()}),
        (TypeError, "beta: it must be a number", {"beta": X, "out": X.copy()}),
        (TypeError, "is real", {"beta": 1j, "out": X.copy()}),
        (TypeError, "is real", {"scale": 1j}),
    ],
)
def test_bad_input(error, words, options):
    with pytest.raises(error, match=words):
        permuted.permute(X, **options)
