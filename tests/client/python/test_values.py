"""Values at the edges of their types are right, or refused."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from quantizing import RECIPES

import permuted

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
REALS = ["float16", "float32", "float64"]


def edges_of(dtype):
    if dtype in REALS:
        return np.array([0.7, 2.9, -1.7, -0.5, 0.5, 1.5, 2.5, 126.99, -0.0, 300.5], dtype)
    if dtype == "bool":
        return np.array([True, False])
    limits = np.iinfo(dtype)
    return np.array([limits.min, limits.min + 1, 0, 1, limits.max // 3, limits.max], dtype)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("source", [*INTEGERS, *REALS, "bool"])
def test_copy_gives_what_assignment_gives(source):
    for target in [*INTEGERS, *REALS, "bool"]:
        x = edges_of(source)
        if source in REALS and target in INTEGERS:  # C leaves the others undefined.
            x = x[(np.iinfo(target).min - 1 < x) & (x < np.iinfo(target).max + 1)]
        expected, out = np.empty_like(x, target), np.empty_like(x, target)
        expected[...] = x
        for _ in range(2):
            assert permuted.copy(out, x).tobytes() == expected.tobytes(), target


def test_dtype_rounds_and_saturates_unless_told_not_to():
    x = np.array([0.7, 2.9, -1.7, 300])
    assert permuted.contiguous(x, dtype="int8").tolist() == [1, 3, -2, 127]
    assert permuted.contiguous(x, dtype="int8", truncate=True).tolist() == [0, 2, -1, 127]
    wrapped = permuted.contiguous(x, dtype="int8", scale=2, truncate=True, saturate=False)
    assert wrapped.tolist() == [1, 5, -3, 88]


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
@pytest.mark.parametrize("saturate", [True, False])
def test_arithmetic_on_wide_integers_is_exact(dtype, saturate):
    limits = np.iinfo(dtype)
    x = np.array([*edges_of(dtype).tolist(), 2**53 + 1], dtype)
    for scale, bias, beta in itertools.product((1, -1, 3, 0), (0, 2**53, -7), (0, 1, -2)):
        out = x[::-1].copy()
        sums = x.astype(object) * scale + bias + out.astype(object) * beta
        wrapped = (sums - limits.min) % 2**64 + limits.min
        expected = sums.clip(limits.min, limits.max) if saturate else wrapped
        permuted.contiguous(x, out=out, scale=scale, bias=bias, beta=beta, saturate=saturate)
        assert out.tolist() == expected.tolist(), (scale, bias, beta)


@pytest.mark.parametrize("name", ["scale", "bias", "beta", "fill"])
@pytest.mark.parametrize("number", [2**53 + 1, np.int64(2**53 + 1), 10**400])
def test_an_integer_that_a_double_cannot_hold_is_refused_for_integers(name, number):
    x = np.ones(2, np.int64)
    more = {"pad_to": (3,)} if name == "fill" else {"out": x.copy()}
    with pytest.raises(ValueError, match=name):
        permuted.contiguous(x, **{name: number}, **more)


@pytest.mark.parametrize("layers", [None, 3])
def test_pages_within_one_cache_are_read_before_any_is_written(layers):
    random = np.random.default_rng(0)
    for _ in range(20):
        caches = [random.integers(0, 99, (2, 40, 33), np.int16) for _ in range(layers or 1)]
        pages, out_pages = random.integers(0, 40, 25), random.permutation(40)[:25]
        expected = np.stack(caches)
        expected[:, :, out_pages] = expected[:, :, pages]
        both = caches if layers else caches[0]
        permuted.contiguous(both, out=both, pages=pages, out_pages=out_pages, page_axis=1)
        np.testing.assert_array_equal(caches, expected)


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
def test_a_finite_value_stays_finite_through_quantising(recipe, dtype):
    largest = float(ml_dtypes.finfo(dtype).max)
    x = np.outer(np.linspace(-1, 1, 257) * largest, np.ones(128)).astype(dtype)
    variants = [{"power_of_two": True}] if recipe in ("fp8_1x128", "fp8_row") else []
    for options in ({}, *variants):
        back = permuted.dequantize(permuted.quantize(x, recipe, **options)).astype(np.float64)
        np.testing.assert_allclose(back, x.astype(np.float64), atol=largest / 4)


def test_the_least_mx_scale_is_exact():
    x = np.full((1, 32), 2.0**-120, np.float32)
    np.testing.assert_array_equal(permuted.dequantize(permuted.quantize(x, "mxfp8")), x)


@pytest.mark.parametrize("scale", [0, 1e-40])
def test_a_given_scale_of_next_to_nothing_gives_finite_values(scale):
    x = np.arange(8, dtype=np.float32).reshape(2, 4)
    quantized = permuted.quantize(x, "fp8_tensor", scale=np.array(scale, np.float32))
    assert np.isfinite(permuted.dequantize(quantized)).all()


def test_an_empty_tensor_of_many_rows_takes_no_time():
    quantized = permuted.quantize(np.empty((2**40, 0), np.float32), "fp8_tensor")
    assert permuted.dequantize(quantized).shape == (2**40, 0)
