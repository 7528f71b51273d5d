"""A plain reference for each recipe and layout, in NumPy. It shares no code with the product."""

import itertools
import os
import random

import ml_dtypes
import numpy as np

RECIPES = ("fp8_1x128", "fp8_128x128", "fp8_row", "fp8_tensor", "mxfp8", "mxfp4", "nvfp4")
BLOCKS = {"fp8_1x128": 128, "fp8_128x128": 128, "mxfp8": 32, "mxfp4": 32, "nvfp4": 16}
E4M3, E5M2, E2M1 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float4_e2m1fn
F32 = np.float32


def values(shape, dtype=np.float32, seed=0):
    """Their sizes change along both axes."""
    rng = np.random.default_rng(seed)
    rows, columns = (2.0 ** rng.integers(-6, 6, extent) for extent in shape[-2:])
    return (rng.standard_normal(shape) * rows[:, None] * columns).astype(dtype)


def padded(x, *multiples):
    ends = [-extent % each for extent, each in zip(x.shape[-2:], multiples, strict=True)]
    return np.pad(x, [(0, 0)] * (x.ndim - 2) + [(0, end) for end in ends])


def block_of(recipe, shape):
    return (128 if recipe == "fp8_128x128" else 1), BLOCKS.get(recipe, max(shape[-1], 1))


def maxima(x, recipe):
    if recipe == "fp8_tensor":
        return np.abs(x).max(initial=0)
    height, width = block_of(recipe, x.shape)
    x = padded(np.abs(x), height, width)
    blocks = x.reshape(*x.shape[:-2], x.shape[-2] // height, height, x.shape[-1] // width, width)
    return blocks.max((-3, -1))


def spread(scales, recipe, shape):
    if recipe == "fp8_tensor":
        return scales
    height, width = block_of(recipe, shape)
    return scales.repeat(height, -2).repeat(width, -1)[..., : shape[-2], : shape[-1]]


def scaling(x, recipe, largest, power_of_two, rounding, given):
    """The scales as they are stored, their values, and the elements' factors."""
    size = maxima(x, recipe)
    if recipe == "nvfp4":
        whole = F32(np.abs(x).max() if given is None else given) / F32(2688)
        stored = np.clip(size / F32(6) / whole, 2**-6, 448).astype(E4M3)
        return stored.view(np.uint8), whole * stored.astype(F32), 1 / whole / stored.astype(F32)
    if given is not None:
        return F32(given), F32(given), 1 / F32(given)
    if recipe.startswith("fp8") and not power_of_two:
        factor = F32(largest) / np.maximum(size, F32(1e-12))
        return 1 / factor, 1 / factor, factor
    size = np.maximum(size, 1e-12 if power_of_two else 1e-300, dtype=np.float64)
    if rounding == "ocp":
        power = np.floor(np.log2(size)) - np.floor(np.log2(largest))
    else:
        power = np.ceil(np.log2(size / largest))
    power = power.clip(-127)
    scale = (2.0**power).astype(F32)
    return scale if power_of_two else (power + 127).astype(np.uint8), scale, 1 / scale


def reference(x, recipe, element_dtype=None, power_of_two=False, rounding=None, **given):
    """Along the rows: the codes, the plain scales, and the dequantised float32 values."""
    x = x.astype(F32)
    kind = E2M1 if recipe.endswith("4") else E5M2 if element_dtype == "float8_e5m2" else E4M3
    largest = float(ml_dtypes.finfo(kind).max)
    number = next(iter(given.values()), None)
    stored, scale, factor = scaling(x, recipe, largest, power_of_two, rounding, number)
    rounded = np.clip(x * spread(factor, recipe, x.shape), -largest, largest).astype(kind)
    codes = rounded.view(np.uint8)
    if kind is E2M1:
        codes = padded(codes, 1, 2)
        codes = codes[..., ::2] | codes[..., 1::2] << 4
    return codes, stored, rounded.astype(F32) * spread(scale, recipe, x.shape)


def in_layout(scales, layout, recipe, lines):
    if layout == "transposed_padded":
        return padded(scales, 1, 4).swapaxes(-1, -2)
    if layout == "packed_int32":
        codes = (
            scales if scales.dtype == np.uint8 else (scales.view(np.uint32) >> 23).astype(np.uint8)
        )
        codes = codes.repeat(128, -2)[..., :lines, :] if recipe == "fp8_128x128" else codes
        return np.ascontiguousarray(padded(codes, 1, 4)).view(np.int32)
    if layout == "blocked_scales":
        scales = padded(scales, 128, 4)
        tiles = scales.reshape(*scales.shape[:-2], -1, 4, 32, scales.shape[-1] // 4, 4)
        return tiles.swapaxes(-4, -2).reshape(*scales.shape[:-2], -1)
    return scales


def assert_same(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(*(x.view(f"u{x.itemsize}") for x in (actual, expected)))


def sample(columns, rows, count):
    """The same `count` cells of each column of a table, or all with PERMUTED_TEST_ALL=1.

    The columns take turns through the shuffled rows, so that all rows are reached soon.
    """
    if os.environ.get("PERMUTED_TEST_ALL"):
        return list(itertools.product(columns, rows))
    order = itertools.cycle(random.Random(0).sample(list(rows), len(rows)))
    return [(column, next(order)) for column in columns for _ in range(min(count, len(rows)))]


# Each recipe, and each option with some recipe. Tests give the arrays that some options take.
REQUESTS = {
    **{recipe: (recipe, {"columns": True}) for recipe in RECIPES},
    "only columns": ("mxfp4", {"rows": False, "columns": True}),
    "e5m2": ("fp8_row", {"element_dtype": "float8_e5m2"}),
    "power_of_two": ("fp8_128x128", {"power_of_two": True}),
    "ocp": ("mxfp8", {"rounding": "ocp"}),
    "scale": ("fp8_tensor", {"scale": 0.25}),
    "maximum": ("nvfp4", {"maximum": 96.0}),
    "blocked e8m0": ("mxfp8", {"scale_layout": "blocked_scales"}),
    "blocked e4m3": ("nvfp4", {"scale_layout": "blocked_scales"}),
    "column_major": ("fp8_1x128", {"scale_layout": "column_major"}),
    "column_major_padded": ("fp8_1x128", {"scale_layout": "column_major_padded"}),
    "transposed_padded": ("fp8_128x128", {"scale_layout": "transposed_padded"}),
    "packed_int32": ("mxfp4", {"scale_layout": "packed_int32"}),
}
PARTS = ("data", "scales", "data_t", "scales_t", "tensor_scale", "maximum")


def parts_of(q):
    return {name: getattr(q, name) for name in PARTS if getattr(q, name) is not None}
