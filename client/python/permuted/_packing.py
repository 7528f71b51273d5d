"""Into and out of layouts that strides cannot describe."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from permuted import _options
from permuted._arrays import Array
from permuted._execute import Job, dense_copy
from permuted._frameworks import describe
from permuted._native import Permutation
from permuted.layout import ComposedLayout, Layout, flatten, parse

_BLOCKED_SCALES = "blocked_scales"


def _extent(layout: str) -> tuple[int, int]:
    """Its elements, and those of the memory that it needs."""
    parsed = parse(layout)
    outermost = parsed.layoutB if isinstance(parsed, ComposedLayout) else parsed
    if isinstance(outermost, Layout) and min(flatten(outermost.stride), default=0) < 0:
        raise ValueError(f"layout: {parsed} has a negative stride; flip the array instead")
    return parsed.size(), parsed.cosize()


def packed_shape(layout: str, shape: Sequence[int]) -> list[int]:
    """The extents may be symbolic."""
    if layout != _BLOCKED_SCALES:
        return [_extent(layout)[1]]
    if len(shape) < 2:
        raise ValueError(f"layout: {layout} needs a shape of (rows, columns), after any batch axes")
    return [*shape[:-2], (shape[-2] + 127) // 128 * ((shape[-1] + 3) // 4) * 512]


def unpacked_shape(layout: str, shape: Sequence[int]) -> list[int]:
    if len(shape) > 0:
        return list(shape)
    permutation = Permutation("uint8", (), ())
    permutation.source_layout = layout
    return permutation.result_shape()


def packing(x: Any, layout: str, out: Any, options: _options.Options) -> Job:
    job = Job(x, None, options, out)
    job.permutation.destination_layout = layout
    if layout != _BLOCKED_SCALES:
        size, cosize = _extent(layout)
        job.permutation.result_shape()
        if out is None and size != cosize:
            raise ValueError(f"layout: {layout} leaves gaps, so pass a vector of {cosize} as out=")
        job.memory_shape = (cosize,)
    return job


def unpacking(
    given: Any, layout_and_shape: tuple[str, Sequence[int]], out: Any, options: _options.Options
) -> Job:
    layout, shape = layout_and_shape
    memory, source = given, describe("memory", given)
    if not source.is_dense() and not options.get("in_place"):
        memory = dense_copy("memory", given, None, [out])
        source = describe("memory", memory)
    shape = _options.read("shape", shape, list)

    def unpacked(array: Array) -> Array:
        return dataclasses.replace(array, shape=shape, strides=())

    job = Job(memory, None, options, out, unpacked)
    job.has_copied |= memory is not given
    job.permutation.source_layout = layout
    job.permutation.result_shape()
    held = math.prod(source.shape)
    if layout == _BLOCKED_SCALES:
        needed = math.prod(packed_shape(layout, shape))
        # With fewer tiles than were packed, each would be taken from the wrong place.
        fits = held == needed
    else:
        needed = _extent(layout)[1]
        fits = held >= needed
    if not source.is_dense() or not fits:
        raise ValueError(
            f"memory: the layout needs {needed} contiguous elements, and it has {held}"
        )
    return job
