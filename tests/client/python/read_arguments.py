"""Each array that a call only reads, for the tests that give it in every form."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import permuted

X = np.arange(4 * 6, dtype=np.float32).reshape(4, 6)
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
REALS = [*INTEGERS, "bool", "float16", "float32", "float64"]


class Argument(NamedTuple):
    """`call` takes the argument, and a function that makes the framework's array from NumPy's."""

    values: np.ndarray
    types: list[str]
    call: Callable
    expected: Callable  # From the values.


def scattered(rows, shape):
    result = np.zeros((np.prod(shape[:-1]), 6), np.float32)
    for index, row in zip(rows, X, strict=True):
        if index < len(result):
            result[index] = row
    return result.reshape(shape)


def to_slots(pages, make):
    out = make(np.zeros((2, 3, 6), np.float32))
    return permuted.contiguous(make(X), out=out, out_pages=pages, slots_per_page=3)


BITS = np.array([[1, 0, 1, 1, 0, 0], [0, 0, 1, 0, 1, 1], [1, 1, 1, 0, 0, 0], [0, 1, 0, 1, 0, 1]])
PAGES = np.array([3, 100, 0, 2])
NIBBLES = np.arange(8).reshape(2, 4) * 17
BLOCKED = np.arange(512) % 101
ARGUMENTS = {
    "x": Argument(X, ["float32"], lambda x, _: permuted.permute(x), lambda x: x.T),
    "src": Argument(BITS, REALS, lambda src, make: permuted.copy(make(X), src), lambda src: src),
    "packed x": Argument(
        X, ["float32"], lambda x, _: permuted.pack(x, "(4,6):(1,4)"), lambda x: x.T.flatten()
    ),
    "nibbles": Argument(
        NIBBLES, ["uint8"], lambda x, _: permuted.contiguous(x, bits=4), lambda x: x
    ),
    "first member": Argument(
        X, ["float32"], lambda x, make: permuted.permute([x, make(X)])[0], lambda x: x.T
    ),
    "last member": Argument(
        X, ["float32"], lambda x, make: permuted.permute([make(X), x])[1], lambda x: x.T
    ),
    "memory": Argument(
        X, ["float32"], lambda x, _: permuted.unpack(x, "(6,4):(1,6)"), lambda x: x.T
    ),
    "blocked memory": Argument(
        BLOCKED,
        ["float32", "uint8"],
        lambda x, _: permuted.unpack(x, "blocked_scales", shape=(2, 4)),
        lambda x: x.reshape(32, 16)[:2, :4],
    ),
    "scale": Argument(
        BITS, REALS, lambda scale, make: permuted.permute(make(X), scale=scale), lambda s: (X * s).T
    ),
    "bias": Argument(
        BITS[0], REALS, lambda bias, make: permuted.permute(make(X), bias=bias), lambda b: (X + b).T
    ),
    "padded scale": Argument(
        BITS,
        REALS,
        lambda scale, make: permuted.contiguous(make(X), scale=scale, pad_to=(5, 6)),
        lambda scale: np.pad(X * scale, [(0, 1), (0, 0)]),
    ),
    "pages": Argument(
        PAGES,
        INTEGERS,
        lambda pages, make: permuted.contiguous(make(X), pages=pages),
        lambda pages: X[pages % 4] * (pages < 4)[:, None],
    ),
    "out_pages": Argument(
        PAGES,
        INTEGERS,
        lambda pages, make: permuted.contiguous(make(X), out=make(X * 0), out_pages=pages),
        lambda pages: scattered(pages, (4, 6)),
    ),
    "slots": Argument(PAGES, INTEGERS, to_slots, lambda pages: scattered(pages, (2, 3, 6))),
}
TAKES_A_LIST = ["scale", "bias", "padded scale", "pages", "out_pages", "slots"]
# A destination page that is named twice holds undefined contents.
MAY_REPEAT = [name for name in ARGUMENTS if name not in ("out_pages", "slots")]
