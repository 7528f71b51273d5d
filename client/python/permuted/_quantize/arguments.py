"""A call's arrays as the library takes them. One that is only read is copied if it must be."""

import dataclasses
from typing import Any

from permuted._arrays import HOST, Array, dense_strides, prefer_huge_pages
from permuted._execute import Job
from permuted._frameworks import describe, framework_of
from permuted._quantize import forms
from permuted._quantize.plans import Given, Part
from permuted._stages import check_staged_outputs

# The library takes more only if their strides let it merge them.
_MAX_BATCH_AXES = 4


def _has_many_batch_axes(array: Array) -> bool:
    if len(array.shape) <= _MAX_BATCH_AXES + 2:
        return False
    return sum(extent > 1 for extent in array.shape[:-2]) > _MAX_BATCH_AXES and not array.is_dense()


def _is_exactly(array: Array, part: Part) -> bool:
    return array.dtype == part.dtype and array.shape == part.shape


def _is_split(array: Array, part: Part) -> bool:
    return part.is_blocked and len(array.shape) > len(part.shape)


def _reshaped(array: Array, part: Part) -> Array:
    """One that is split must be dense. Any other differs only by axes of 1 at its end."""
    if array.shape == part.shape:
        return array
    rank = len(part.shape)
    strides = dense_strides(part.shape) if _is_split(array, part) else [*array.strides, *[1] * rank]
    return dataclasses.replace(array, shape=part.shape, strides=strides[:rank])


def _as_written(label: str, array: Array, part: Part) -> Array:
    if _is_exactly(array, part):
        return array
    forms.check_type(label, array.dtype, part.dtype)
    forms.check_shape(label, array.shape, part.shape, part.is_blocked)
    if _is_split(array, part) and not array.is_dense():
        raise ValueError(f"{label}: blocked scales with further axes must be contiguous")
    return _reshaped(array, part)


class Arguments:
    """`arrays` has them by the library's names."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.has_copied = False
        self._supplied: list[tuple[str, Array]] = []
        self._on_gpu: Any = None

    def read_source(self, x: Any) -> Array:
        array = self._describe("x", x, False)
        dtype = forms.type_of_source(array.dtype)
        if dtype != array.dtype or _has_many_batch_axes(array):
            array = self._copy(x, array, dtype)
        self.arrays["values"] = array
        return array

    def read_given(self, name: str, value: Any) -> Given:
        if forms.is_number(value):
            return Given(name, float(value))
        array = self._describe(name, value, False)
        # As in PyTorch, a host array with no axes goes with any device.
        if not array.shape and array.device == HOST != self.arrays["values"].device:
            return Given(name, float(value))
        if (dtype := forms.type_of_given(array.dtype)) != array.dtype:
            array = self._copy(value, array, dtype)
        self.arrays["given"] = array
        return Given(name, None, array.dtype, tuple(array.shape))

    def read_part(self, name: str, value: Any, part: Part) -> None:
        array = self._describe(name, value, False)
        is_usual = _is_exactly(array, part) and not _has_many_batch_axes(array)
        self.arrays[name] = array if is_usual else self._converted(name, value, array, part)

    def take_supplied(self, name: str, label: str, value: Any, part: Part) -> None:
        array = self._describe(label, value, True)
        self._supplied.append((label, array))
        self.arrays[name] = _as_written(label, array, part)

    def take_fresh(self, name: str, value: Any, part: Part) -> None:
        """We write through a pointer, so no framework is trusted to make what it is asked for."""
        self.arrays[name] = _as_written(name, describe(name, value), part)
        prefer_huge_pages(self.arrays[name])

    def check_apart(self) -> None:
        check_staged_outputs(self._supplied)

    def _describe(self, label: str, value: Any, writes: bool) -> Array:
        array = describe(label, value, writes).as_numbers()
        if self._on_gpu is None and array.device != HOST and not array.is_host_visible:
            self._on_gpu = value
        return array

    def _converted(self, name: str, value: Any, array: Array, part: Part) -> Array:
        forms.check_read_type(name, array.dtype, part.dtype)
        forms.check_shape(name, array.shape, part.shape, part.is_blocked)
        casts, is_split = part.dtype == "float32" != array.dtype, _is_split(array, part)
        if casts or _has_many_batch_axes(array) or (is_split and not array.is_dense()):
            array = self._copy(value, array, part.dtype if casts else array.dtype)
        return _reshaped(array, part)

    def _copy(self, value: Any, array: Array, dtype: str) -> Array:
        """A dense one. Pinned memory is cast onto the GPU, which could not reach a host's copy."""
        options: Any = {} if dtype == array.dtype else {"dtype": dtype}
        out = None
        if options and array.device == HOST and self._on_gpu is not None:
            out = framework_of(self._on_gpu).empty(self._on_gpu, array.shape, dtype)
        copy = Job(value, range(len(array.shape)), options, out).run()
        self.has_copied = True
        made = describe("a copy", copy).as_numbers()
        return dataclasses.replace(made, owner=(made.owner, copy))
