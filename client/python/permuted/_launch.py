"""What any call does with its arrays, whatever it computes. Errors use the arrays' names."""

from collections.abc import Callable, Sequence
from typing import Any

from permuted import _pinned
from permuted._arrays import HOST, Array, joined, place_of, prefer_huge_pages, wait_for
from permuted._clients import client_for
from permuted._frameworks import describe, framework_of
from permuted._native import Client

Named = Sequence[tuple[str, Array]]

_FULL_ALIGNMENT = 256


def alignment_of(arrays: Sequence[Array]) -> int:
    """A host array may stand for one on a GPU, where it would be a fresh allocation."""
    bits = _FULL_ALIGNMENT
    for array in arrays:
        bits |= 0 if array.device == HOST else array.pointer
    return bits & -bits


def common_device(named: Named) -> int:
    """Memory that both the host and a GPU can reach goes wherever the other arrays are."""
    tied = [pair for pair in named if not pair[1].is_host_visible] or named
    first, device = tied[0][0], tied[0][1].device
    for name, array in named:
        if array.device != device and not (array.is_host_visible and device == HOST):
            here, there = place_of(device), place_of(array.device)
            raise ValueError(f"{first} is on {here}, but {name} is on {there}")
    return device


def allocate_result(
    like: Any, like_dtype: str, shape: Sequence[int], dtype: str | None = None
) -> tuple[Any, Array]:
    """A dense array of the same kind and place, and its description. By default the type stays.

    We write through a pointer, so no framework is trusted to make what it is asked for.
    """
    result = framework_of(like).empty(like, shape, dtype)
    made = describe("the result", result)
    if made.dtype != (dtype or like_dtype):
        raise TypeError(f"dtype: asked for {dtype or like_dtype}, but got {made.dtype}")
    if tuple(made.shape) != tuple(shape) or not made.is_dense():
        raise TypeError(f"a new {type(result).__name__} is not dense in row order; pass out=")
    prefer_huge_pages(made)
    return result, made


def launch(
    named: Named, written: Sequence[Array], work: Callable[[Client | None, int], None]
) -> None:
    """Calls `work` with the client of the arrays' GPU and a stream, or with None and 0 on the host.

    The stream is the first array's, and takes its turn on the others'. Pinned memory must have
    passed through `_pinned.seen_from`, and is held until the work is done. `written` are among the
    named arrays; their frameworks are told of the write, and their stages are copied back.
    """
    arrays = [array for _, array in named]
    device = common_device(named)
    if device == HOST:
        for array in arrays:
            if array.device != HOST:
                wait_for(array)
        work(None, 0)
    else:
        stream = arrays[0].stream
        with joined(arrays, stream):
            work(client_for(device), stream)
        _pinned.hold(arrays, stream)
    for array in written:
        if array.after_write:
            array.after_write()
