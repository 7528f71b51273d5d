"""Each array that quantize and dequantize only read, for the tests that give it in every form."""

from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np
from quantizing import E4M3, E5M2, assert_same, in_layout, reference, spread, values

import permuted

E8M0 = ml_dtypes.float8_e8m0fnu
FLOATS = [np.float32, np.float16, ml_dtypes.bfloat16, E4M3, E5M2, E8M0]
NOT_BYTES = [*FLOATS, np.bool_, np.int8, np.int16, np.uint16]
EXACT = [*NOT_BYTES, np.uint8]

X = values((2, 130, 260))
POWERS = 2 ** np.random.default_rng(0).integers(0, 7, X.shape)
CODES, _, _ = reference(X, "fp8_1x128")
NIBBLES, BYTE_SCALES, _ = reference(X, "mxfp4")
NIBBLE_VALUES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6], np.float32) * np.float32([[1], [-1]])


class Argument(NamedTuple):
    """`call` takes the argument, and a function that makes the framework's array from NumPy's."""

    values: np.ndarray
    types: list
    call: Callable
    expected: Callable  # From the argument as NumPy holds it.

    def held_as(self, dtype):
        """Codes keep their bits, and numbers their values."""
        is_codes = self.values.dtype == np.uint8
        return self.values.view(dtype) if is_codes else self.values.astype(dtype)


def back(*parts, **fields):
    return permuted.dequantize(permuted.Quantized(*parts, **fields), "float32")


def round_trip(x, recipe, **options):
    return permuted.dequantize(permuted.quantize(x, recipe, **options), "float32")


def source(shape):
    return Argument(
        POWERS.flatten()[: np.prod(shape)].reshape(shape),
        EXACT,
        lambda x, _: round_trip(x, "fp8_1x128"),
        lambda x: reference(x, "fp8_1x128")[2],
    )


def given(recipe, name, shape):
    return Argument(
        np.full(shape, 4),
        EXACT,
        lambda given, make: round_trip(make(X), recipe, **{name: given}),
        lambda given: reference(X, recipe, **{name: float(given.item())})[2],
    )


def float_scales(recipe, shape):
    def expected(scales):
        plain = scales.astype(np.float32).reshape(reference(X, recipe)[1].shape)
        return CODES.view(E4M3).astype(np.float32) * spread(plain, recipe, X.shape)

    def call(scales, make):
        return back(recipe, make(CODES), scales)

    return Argument(
        POWERS.flatten()[: int(np.prod(shape))].reshape(shape), NOT_BYTES, call, expected
    )


def from_mxfp4(codes, scales):
    codes = codes.view(np.uint8)
    nibbles = np.stack([codes & 15, codes >> 4], -1).reshape(X.shape)
    steps = scales.view(E8M0).astype(np.float32)
    return NIBBLE_VALUES.flatten()[nibbles] * spread(steps, "mxfp4", X.shape)


def blocked(shape):
    places = np.arange(1, BYTE_SCALES.size + 1).reshape(BYTE_SCALES.shape)
    order = in_layout(places, "blocked_scales", "mxfp4", 130).flatten().argsort()[-places.size :]
    return Argument(
        in_layout(BYTE_SCALES, "blocked_scales", "mxfp4", 130).reshape(shape),
        [np.uint8, E8M0],
        lambda scales, make: back("mxfp4", make(NIBBLES), scales, scale_layout="blocked_scales"),
        lambda scales: from_mxfp4(NIBBLES, scales.flatten()[order].reshape(places.shape)),
    )


ONES = np.full((2, 130, 17), 1, E4M3)
ARGUMENTS = {
    "x": source(X.shape),
    "x with many batch axes": source((2, 3, 2, 3, 2, 4, 40)),
    "scale": given("fp8_tensor", "scale", ()),
    "maximum": given("nvfp4", "maximum", (1, 1)),
    "fp8 codes": Argument(
        CODES,
        [np.uint8, E4M3],
        lambda codes, make: back("fp8_tensor", codes, make(np.array(2, np.float32))),
        lambda codes: codes.view(E4M3).astype(np.float32) * 2,
    ),
    "turned codes": Argument(
        CODES,
        [np.uint8, E4M3],
        lambda codes, make: back("fp8_tensor", data_t=codes, scales_t=make(np.ones(1, np.float16))),
        lambda codes: codes.view(E4M3).astype(np.float32).mT,
    ),
    "fp4 codes": Argument(
        NIBBLES,
        [np.uint8, np.int8],
        lambda codes, make: back("mxfp4", codes, make(BYTE_SCALES)),
        lambda codes: from_mxfp4(codes, BYTE_SCALES),
    ),
    "scales of runs": float_scales("fp8_1x128", (2, 130, 3)),
    "scales of squares": float_scales("fp8_128x128", (2, 2, 3)),
    "scales of rows": float_scales("fp8_row", (2, 130, 1)),
    "scales of rows, as vectors": float_scales("fp8_row", (2, 130)),
    "one scale": float_scales("fp8_tensor", (1,)),
    "e8m0 scales": Argument(
        BYTE_SCALES,
        [np.uint8, E8M0],
        lambda scales, make: back("mxfp4", make(NIBBLES), scales),
        lambda scales: from_mxfp4(NIBBLES, scales),
    ),
    "blocked scales": blocked((2, -1)),
    "blocked scales, as matrices": blocked((2, 256, 12)),
    "blocked scales, as tiles": blocked((2, 2, 3, 32, 16)),
    "tensor_scale": Argument(
        np.array(4),
        NOT_BYTES,
        lambda scale, make: back("nvfp4", make(NIBBLES), make(ONES), tensor_scale=scale),
        lambda scale: from_mxfp4(NIBBLES, np.ones_like(BYTE_SCALES, E8M0)) * float(scale),
    ),
}
CELLS = [(name, np.dtype(kind).name) for name, each in ARGUMENTS.items() for kind in each.types]


def misaligned(x):
    moved = np.ndarray(x.shape, x.dtype, np.empty(x.nbytes + 1, np.uint8), 1)
    moved[...] = x
    return moved


# Those that any framework with strides can hold come first.
STRIDES = {
    "dense": lambda x: x,
    "gapped": lambda x: np.stack([x, x, x], -1)[..., 1],
    "column-major": lambda x: np.array(x, order="F"),
    "expanded": lambda x: np.broadcast_to(x[(slice(1),) * (x.ndim > 0) + (...,)], x.shape),
    "expanded along rows": lambda x: np.broadcast_to(x[..., :1] if x.ndim else x, x.shape),
}
ONLY_NUMPY = {
    "reversed": lambda x: np.asarray(np.flip(np.flip(x).copy())),
    "misaligned": misaligned,
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()) if x.dtype.kind in "fiu" else x,
}


def check(name, dtype, form, run):
    """`run` takes the call and its argument, and returns NumPy's array."""
    argument = ARGUMENTS[name]
    held = (STRIDES | ONLY_NUMPY)[form](argument.held_as(dtype))
    assert_same(run(argument.call, held), argument.expected(held))
