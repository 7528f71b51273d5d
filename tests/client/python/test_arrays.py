"""What we take other people's arrays and calls to mean."""

import functools

import numpy as np
import pytest

import permuted
from permuted import layout, tma

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.parametrize("other", ["f4,f4", "i2,i2,i4", "V8", "i8"])
def test_records_of_equal_size_are_not_of_equal_type(other):
    with pytest.raises(TypeError, match="cannot be converted"):
        permuted.copy(np.zeros(1, other), np.array([(1, 2)], "i4,i4"))


@pytest.mark.parametrize("other", [[("x", "i4"), ("y", "i4")], ">i4,>i4"])
def test_fields_go_by_position_and_keep_their_values(other):
    assert permuted.copy(np.zeros(1, other), np.array([(1, 2)], "i4,i4")).tolist() == [(1, 2)]


def test_no_byte_outside_a_field_changes():
    source, destination = (np.array([(n, n, n)], "i2,i2,i4") for n in (1, 7))
    permuted.copy(destination[["f0", "f2"]], source[["f0", "f2"]])
    assert destination.tolist() == [(1, 7, 1)]


def test_swapped_bytes_are_moved_as_they_are_and_cast_by_value():
    swapped = X.astype(">f8")
    assert permuted.transpose(swapped).dtype == ">f8"
    assert np.array_equal(permuted.transpose(swapped), X.T)
    assert permuted.contiguous(swapped, dtype="float32").tobytes() == X.tobytes()
    assert np.array_equal(permuted.contiguous((X * 1j).astype(">c8"), conjugate=True), X * -1j)
    permuted.contiguous(swapped, scale=2, in_place=True)
    assert np.array_equal(swapped, 2 * X)
    assert np.signbit(permuted.contiguous(swapped, pad_to=(3, 3, 4), fill=-0.0)[2]).all()


def test_the_signatures_of_numpy_and_einops():
    for result in (
        permuted.permute(X),
        permuted.permute(X, None),
        permuted.transpose(X),
        permuted.transpose(X, (2, 1, 0)),
        permuted.transpose(X, np.array([2, 1, 0])),
        permuted.transpose(X, axes=[2, 1, 0]),
        functools.partial(permuted.rearrange, pattern="a b c -> c b a")(X),
        permuted.repeat(tensor=X, pattern="a b c -> c b a"),
        permuted.rearrange(X, "tensor pattern x -> x pattern tensor", tensor=2, pattern=3, x=4),
    ):
        assert np.array_equal(result, X.T)
    with pytest.raises(TypeError, match="pattern: this argument is missing"):
        permuted.rearrange(X)


def test_a_list_is_stacked_only_if_the_pattern_has_an_axis_for_it():
    stacked = permuted.rearrange(list(X), "n h w -> h (n w)")
    assert np.array_equal(stacked, X.transpose(1, 0, 2).reshape(3, 8))
    assert np.array_equal(permuted.rearrange(list(X), "... w -> w ..."), X.transpose(0, 2, 1))
    with pytest.raises(ValueError, match="stacks the list"):
        permuted.rearrange(list(X), "n h w -> n w h", in_place=True)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("pages", [0.5, 1.0]),
        ("scale", (1.0, 2.0)),
        ("bias", "1"),
        ("out", 3),
        ("pad_to", 3),
        ("fill", "a"),
    ],
)
def test_a_value_of_the_wrong_kind_is_refused_by_name(name, value):
    with pytest.raises((TypeError, ValueError), match=f"^{name}: "):
        permuted.contiguous(X, **{name: value})


def test_an_integer_with_no_axes_is_a_number():
    assert np.array_equal(permuted.contiguous(X, scale=np.array(2)), 2 * X)


def test_prepare_and_explain_take_out():
    out = np.zeros((4, 3, 4), np.float16)[..., ::2]
    permuted.prepare(X, axes=(2, 1, 0), out=out)
    assert "float16" in permuted.explain(X, "a b c -> c b a", out=out, arch="sm_90").text
    with pytest.raises(ValueError, match="needs"):
        permuted.prepare(X, (0, 1, 2), out=out)


def test_a_scale_may_cover_the_padding():
    scale = np.arange(4, dtype=np.float32)[:, None]
    result = permuted.contiguous(X[0], pad_to=(4, 4), scale=scale)
    assert np.array_equal(result, np.pad(X[0], [(0, 1), (0, 0)]) * scale)


def test_a_descriptor_as_triton_code_makes_it():
    base = np.zeros((64, 64), np.float32)
    descriptor = tma.TensorDescriptor.from_tensor(base, [1, 1])
    with pytest.raises(ValueError, match="block_shape"):
        descriptor.plan()
    descriptor.block_shape = [8, 32]
    assert descriptor.plan().arguments.data_type == 7
    for rounding in (
        tma.TensorDescriptor.from_tensor(base, [8, 32], round_f32_to_tf32=True),
        tma.TensorDescriptor(base, [64, 64], [64, 1], [8, 32], "zero", True),
    ):
        assert rounding.plan().arguments.data_type == 11


def test_bool_is_no_integer_as_in_pycute():
    kinds = (int, np.int32, bool, float)
    assert [issubclass(kind, layout.Integer) for kind in kinds] == [True, True, False, False]
