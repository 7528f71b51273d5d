"""What a call only reads may have any strides, and any type that converts exactly. For NumPy."""

import numpy as np
import pytest
from read_arguments import ARGUMENTS, MAY_REPEAT, TAKES_A_LIST, X

import permuted
from permuted.layout import ComposedLayout, Layout, Swizzle


def misaligned(x):
    view = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    view[...] = x
    return view


def swapped(x):
    return x.astype(x.dtype.newbyteorder())


def read_only(x):
    return np.broadcast_to(x, x.shape)


FORMS = {
    "dense": lambda x: x,
    "gapped": lambda x: np.repeat(x, 3, -1)[..., ::3],
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "column-major": np.asfortranarray,
    "broadcast": lambda x: np.broadcast_to(x[..., :1], x.shape),
    "read-only": read_only,
    "misaligned": misaligned,
    "swapped": swapped,
    "all at once": lambda x: np.flip(misaligned(swapped(np.flip(np.repeat(x, 2, -1)))))[..., ::2],
}


@pytest.mark.parametrize(
    ("name", "form"),
    [(n, form) for n in ARGUMENTS for form in FORMS if form != "broadcast" or n in MAY_REPEAT],
)
def test_each_argument_in_each_form(name, form):
    argument = ARGUMENTS[name]
    for dtype in argument.types:
        given = FORMS[form](argument.values.astype(dtype))
        before = given.copy()
        result = argument.call(given, np.array)
        assert np.array_equal(result, argument.expected(before)), dtype
        assert np.array_equal(given, before)


@pytest.mark.parametrize("name", TAKES_A_LIST)
@pytest.mark.parametrize("kind", [list, tuple])
def test_a_list_stands_for_an_array(name, kind):
    argument = ARGUMENTS[name]
    result = argument.call(kind(argument.values.tolist()), np.array)
    assert np.array_equal(result, argument.expected(argument.values))


def test_an_index_never_wraps_into_range():
    for pages in (np.array([2**64 - 1, 2**32, 1], np.uint64), [2**70, -(2**70), 1]):
        assert permuted.contiguous(X, pages=pages)[:, 1].tolist() == [0, 0, 7]
    assert permuted.contiguous(X, pages=[]).shape == (0, 6)
    assert np.array_equal(permuted.contiguous(X, pages=range(2)), X[:2])


def test_a_wide_integer_factor_stays_exact():
    scale = np.array([2**24 + 1], np.int32)
    assert permuted.contiguous(np.ones(1, np.int32), scale=scale) == scale


@pytest.mark.parametrize("pages", [np.ones(4, bool), np.ones(2), [True], [0.5], [[0]]])
def test_indices_must_be_integers(pages):
    with pytest.raises(TypeError, match=r"^pages: .* must be .*integer"):
        permuted.contiguous(X, pages=pages)


def test_the_members_of_a_list_share_a_shape_and_a_type():
    for other in (X[:2], X.astype(np.int32)):
        with pytest.raises(ValueError, match="one shape and type"):
            permuted.permute([X, other])


@pytest.mark.parametrize("dtype", ["float32", "V4"])
def test_a_skipped_page_of_a_fresh_result_is_zeros(dtype):
    x, pages = (X + 1).view(dtype), np.array([-1, 1, 4])
    for call in (
        lambda: permuted.contiguous(x, pages=pages),
        lambda: permuted.contiguous([x, x], pages=pages)[1],
        lambda: permuted.permute(x.T, pages=pages, page_axis=-1),
    ):
        np.full((3, 6), 9, np.float32)  # The result gets this memory.
        assert call().view(np.float32).tolist() == [[0] * 6, list(X[1] + 1), [0] * 6]


def test_a_fresh_result_on_any_gpu_array_is_cleared_first(script):
    script("""
        class Allocating(OnGpu):
            device, dtype = 0, "float16"
            def __array_namespace__(self):
                return self
            def empty(self, shape, **_):
                return OnGpu(3 << 40, shape)

        permuted.contiguous(Allocating(1 << 40, (4, 64)), pages=OnGpu(2 << 40, (3,), "<i4"))
        assert launches() == 2, launches()
    """)


@pytest.mark.parametrize("form", [lambda x: x, misaligned, swapped])
def test_an_out_may_overlap_neither_itself_nor_another(form):
    memory = form(np.zeros(48, np.float32))
    itself = np.lib.stride_tricks.as_strided(memory, X.shape, (4, 4))
    with pytest.raises(ValueError, match="overlaps itself"):
        permuted.contiguous(X, out=itself)
    with pytest.raises(ValueError, match="they may share no byte"):
        permuted.contiguous([X, X], out=[memory[n : n + 24].reshape(4, 6) for n in (0, 23)])
    assert not memory.any()
    permuted.contiguous([X, -X], out=[memory[n::2].reshape(4, 6) for n in (0, 1)])
    assert np.array_equal(memory.reshape(4, 6, 2), np.stack([X, -X], -1))


def test_an_out_may_lie_in_the_holes_of_another():
    memory = np.zeros(12, np.int32)
    holed = np.dtype({"names": ["a"], "formats": ["i4"], "itemsize": 8})
    sources = [np.full(10, n, np.int32).view(holed) for n in (1, 2)]
    permuted.contiguous(sources, out=[memory[n : n + 10].view(holed) for n in (0, 1)])
    assert memory.tolist() == [1, 2] * 5 + [0, 0]


@pytest.mark.parametrize(
    ("dtype", "codes"),
    [("float8_e4m3fn", [56, 64]), ("float8_e5m2", [60, 64]), ("float8_e8m0fnu", [127, 128])],
)
def test_a_uint8_out_takes_the_codes_of_a_float8(dtype, codes):
    x, out = np.array([1, 2], np.float32), np.zeros(2, np.uint8)
    assert permuted.contiguous(x, out=out, dtype=dtype).tolist() == codes
    assert permuted.contiguous(x, out=x.view(np.uint8)[:2], dtype=dtype).tolist() == codes
    with pytest.raises(TypeError, match="but the destination is int8"):
        permuted.contiguous(x, out=out.view(np.int8), dtype=dtype)


def test_a_layout_takes_numpys_integers():
    shape, strides = tuple(np.array(X.shape)), (np.int8(1), np.uint64(4))
    assert str(Layout(shape, strides)) == str(Layout(shape)) == "(4, 6):(1, 4)"
    assert np.array_equal(permuted.pack(X, Layout(shape)), X.T.flatten())
    swizzled = ComposedLayout(Swizzle(*np.int8([3, 4, 3])), np.int8(0), Layout(1024))
    assert swizzled(np.int64(1023)) == 1023 ^ 0b1110000
    blocked = permuted.pack(X, "blocked_scales")
    assert np.array_equal(permuted.unpack(blocked, "blocked_scales", shape=np.array(X.shape)), X)


def test_nothing_is_repeated_in_place():
    with pytest.raises(ValueError, match=r"^in_place: .* as many elements"):
        permuted.repeat(X.copy(), "a b -> a b 2", in_place=True)
