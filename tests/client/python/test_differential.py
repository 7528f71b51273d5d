"""Seeded random calls against plain NumPy.

Every array of a call is a view of one arena, and the whole arena is compared afterwards, so a stray
write shows. Each call is valid, so a refusal fails too.
"""

import math

import numpy as np
import pytest
from cases import random_pattern

import permuted

einops = pytest.importorskip("einops")

REALS = ["uint8", "int8", "int32", "float16", "float32", "float64", ">f4", ">f8", ">i4"]
FLOATS = [name for name in REALS if np.dtype(name).kind == "f"]
WITH_HOLE = np.dtype({"names": ["a", "b"], "formats": ["u1", "i4"], "offsets": [1, 4]})
OPAQUE = ["bool", "int16", "int64", "complex64", ">c16", "M8[ns]", "<U2", "S1", "i4,f4", WITH_HOLE]


class Arena:
    def __init__(self, rng):
        self.rng = rng
        self.bytes = np.frombuffer(rng.bytes(1 << 20), np.uint8).copy()
        self.used = 0

    def view(self, shape, dtype, *, is_dense=False, may_flip=True):
        """With gaps, flips and any order of axes, and sometimes at an odd address."""
        rng, dtype = self.rng, np.dtype(dtype)
        strides, step = [0] * len(shape), dtype.itemsize
        for axis in range(len(shape))[::-1] if is_dense else rng.permutation(len(shape)):
            step *= 2 if not is_dense and step < 64 and rng.random() < 0.2 else 1
            strides[axis] = step
            step = step * max(shape[axis], 1) + (not is_dense) * dtype.itemsize * rng.integers(2)
        start = self.used + dtype.itemsize * rng.integers(4) + (not is_dense and rng.random() < 0.1)
        self.used = (start + step + 31) // 16 * 16
        view = np.ndarray(shape, dtype, self.bytes, start, strides)
        flips = [may_flip and not is_dense and rng.random() < 0.2 for _ in shape]
        return view[(*(slice(None, None, -1 if flip else 1) for flip in flips), ...)]

    def numbers(self, shape, dtype, most=8, **how):
        """Small whole numbers, so that every type holds every result exactly."""
        view = self.view(shape, dtype, **how)
        view[...] = self.rng.integers(0, most, shape)
        return view

    def expect(self, out, values):
        """Returns a check that the arena is as if only `out[...] = values` had been done."""
        before = self.bytes.copy()
        if out is not None:
            for name in out.dtype.names or [...]:
                out[name] = values[name]
        wanted, self.bytes[:] = self.bytes.copy(), before
        return lambda: np.testing.assert_array_equal(self.bytes, wanted)


def pick(rng, items):
    return items[rng.integers(len(items))]


def assert_same(result, wanted):
    assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
    for name in wanted.dtype.names or [...]:
        assert result[name].tobytes() == wanted[name].tobytes()


def run_and_compare(arena, call, wanted, out_dtype):
    if arena.rng.random() < 0.4:
        check = arena.expect(None, None)
        assert_same(call(), wanted)
    else:
        out = arena.view(wanted.shape, out_dtype)
        check = arena.expect(out, wanted)
        assert call(out=out) is out
    check()


def random_shape(rng, least_rank=0):
    return tuple(map(int, rng.choice([1, 2, 3, 4, 5, 8], rng.integers(least_rank, 5))))


def patterns(rng, arena):
    pattern, shape, sizes = random_pattern(rng)
    x = arena.view(shape, pick(rng, REALS + OPAQUE))
    wanted = einops.rearrange(x, pattern, **sizes)
    run_and_compare(
        arena, lambda **out: permuted.rearrange(x, pattern, **sizes, **out), wanted, x.dtype
    )


def arithmetic(rng, arena):
    shape = random_shape(rng)
    x = arena.numbers(shape, pick(rng, REALS))
    options, values = {}, x.astype(np.float64)
    for name, apply in (("scale", np.multiply), ("bias", np.add)):
        if rng.random() < 0.7:
            own = [pick(rng, [1, n]) for n in shape[rng.integers(len(shape) + 1) :]]
            tensor = arena.numbers(own, pick(rng, FLOATS), may_flip=False)
            options[name] = pick(rng, [3.0, tensor, tensor])
            values = np.asarray(apply(values, options[name]))
    if shape and rng.random() < 0.4:
        options |= {"pad_to": [n + rng.integers(3) for n in shape], "fill": 5}
        widths = [(0, to - n) for n, to in zip(shape, options["pad_to"], strict=True)]
        values = np.pad(values, widths, constant_values=5)
    axes, to = tuple(rng.permutation(len(shape))), np.dtype(pick(rng, REALS))

    def call(**out):
        return permuted.permute(x, axes, **options, **(out or {"dtype": to.name}))

    run_and_compare(arena, call, values.transpose(axes).astype(to.name), to)


def block_scales(rng, arena):
    block, blocks = rng.integers(1, 5, 2), rng.integers(1, 4, 2)
    padded = block * blocks
    x = arena.numbers(tuple(padded - rng.integers(0, block)), "float32")
    scale = arena.numbers((blocks[0], 1, blocks[1], 1), "float32", may_flip=False)
    spread = np.kron(scale[:, 0, :, 0], np.ones(block, np.float32))
    wanted = np.pad(x, [(0, n) for n in padded - x.shape]) * spread
    keywords = {"i": block[0], "j": block[1], "pad_to": padded, "scale": scale}

    def call(**out):
        return permuted.rearrange(x, "(a i) (b j) -> (b j) (a i)", **keywords, **out)

    run_and_compare(arena, call, wanted.T, "float32")


def pages(rng, arena):
    shape = random_shape(rng, 1)
    x = arena.view(shape, pick(rng, REALS + OPAQUE))
    axes, axis = tuple(rng.permutation(len(shape))), rng.integers(len(shape))
    count = rng.integers(1, 5)
    gathered = arena.numbers([count], pick(rng, ["i4", "i8", ">i4"]), shape[axis], is_dense=True)
    moved = np.take(x, gathered, axis).transpose(axes)
    at = axes.index(axis)
    out = arena.view((*moved.shape[:at], 6, *moved.shape[at + 1 :]), x.dtype)
    scattered = arena.view([count], "i8", is_dense=True)
    scattered[:] = rng.permutation(6)[:count]
    wanted = out.copy()
    wanted[(*[slice(None)] * at, scattered)] = moved
    check = arena.expect(out, wanted)
    permuted.permute(x, axes, out=out, pages=gathered, out_pages=scattered, page_axis=axis)
    check()


def in_place_pages(rng, arena):
    inner = random_shape(rng, 1)[:3]
    layers = arena.view((5, rng.integers(1, 4), *inner), pick(rng, REALS + OPAQUE), is_dense=True)
    x = layers[:, rng.integers(layers.shape[1])]
    axes = (0, *(1 + rng.permutation(len(inner))))
    chosen = rng.permutation(5)[: rng.integers(1, 6)]
    out = x.reshape(x.transpose(axes).shape)
    wanted = out.copy()
    wanted[chosen] = x[chosen].transpose(axes)
    check = arena.expect(out, wanted)
    given = pick(rng, [{}, {"out": out}])
    assert_same(permuted.permute(x, axes, in_place=True, pages=chosen, **given), wanted)
    check()


def interleaved_lists(rng, arena):
    shape, count = random_shape(rng, 1)[:3], rng.integers(1, 9)
    axes = tuple(rng.permutation(len(shape)))
    sources = arena.view((count, *shape), pick(rng, REALS + OPAQUE))
    wanted = sources.transpose(0, *(1 + np.array(axes)))
    out = arena.view(wanted.shape, sources.dtype)
    check = arena.expect(out, wanted)
    permuted.permute(list(sources), axes, out=list(out))
    check()


def overlapping_copies(rng, arena):
    shape = random_shape(rng, 1)
    dtype = pick(rng, REALS + OPAQUE)
    source = arena.view([pick(rng, [n, n, 1]) for n in shape], dtype)
    arena.used = 16 * rng.integers(0, 1 + math.prod(shape) // 4)
    destination = arena.view(shape, dtype)
    check = arena.expect(destination, source.copy())
    permuted.copy(destination, source)
    check()


@pytest.mark.parametrize(
    "case",
    [
        patterns,
        arithmetic,
        block_scales,
        pages,
        in_place_pages,
        interleaved_lists,
        overlapping_copies,
    ],
)
def test_against_numpy(case):
    for seed in range(300):
        rng = np.random.default_rng(seed)
        try:
            case(rng, Arena(rng))
        except Exception as error:
            raise AssertionError(f"{case.__name__}, seed {seed}") from error
