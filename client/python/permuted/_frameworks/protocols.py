"""Any other array, through the CUDA array interface or DLPack."""

from collections.abc import Sequence
from typing import Any

from permuted import _driver
from permuted._arrays import HOST, Array, dense_strides, dtype_name, element_strides
from permuted._native import Borrowed

_KINDS = {"b": "bool", "i": "int", "u": "uint", "f": "float", "c": "complex"}
# From dlpack.h.
_TYPE_CODES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_FLOAT8_CODES = {10: "float8_e4m3fn", 12: "float8_e5m2"}
_HOST_DEVICES = (1, 3)  # Pageable and pinned.
_CUDA_DEVICES = (2, 13)  # Plain and managed.
_LEGACY_STREAM = 1


def _name(kind: str, bits: int) -> str:
    if bits % 8:
        raise TypeError(f"dtype: its elements have {bits} bits, but must be whole bytes")
    return dtype_name(kind if kind == "bool" else f"{kind}{bits}", bits // 8)


def from_cuda_array_interface(x: Any, writes: bool) -> Array:
    interface = x.__cuda_array_interface__
    pointer, is_read_only = interface["data"]
    if interface.get("mask") is not None:
        raise TypeError("a masked array would lose its mask; permute its data and mask apart")
    if writes and is_read_only:
        raise ValueError("the destination is read-only")
    shape, text = interface["shape"], interface["typestr"]
    itemsize = int(text[2:].partition("[")[0]) * (4 if text[1] == "U" else 1)
    dtype = _name(_KINDS.get(text[1], text) if text[0] != ">" else text, 8 * itemsize)
    given = interface.get("strides")
    strides = element_strides(shape, given, itemsize) if given else dense_strides(shape)
    stream = interface.get("stream") or 0
    device = _driver.device_of(pointer or 0)
    return Array(
        pointer or 0, shape, strides, dtype, device, 0 if stream == _LEGACY_STREAM else stream, x
    )


def _capsule(x: Any, request: dict[str, int], writes: bool) -> object:
    """Only the newer form of capsule can hold a read-only array."""
    try:
        return x.__dlpack__(**request)
    except BufferError as error:
        if writes:
            raise ValueError(f"the destination cannot be written: {error}") from None
        return x.__dlpack__(**request, max_version=(1, 0))


def borrow(x: Any, writes: bool, dtype: str | None = None) -> Array:
    """By DLPack. The producer orders its work before the legacy default stream."""
    kind, ordinal = x.__dlpack_device__()
    if kind not in _HOST_DEVICES + _CUDA_DEVICES:
        raise TypeError(
            f"the array is on a device of DLPack type {kind}, neither CUDA nor the host"
        )
    on_host = kind in _HOST_DEVICES
    view = Borrowed(_capsule(x, {} if on_host else {"stream": _LEGACY_STREAM}, writes))
    code = view.type_code
    dtype = (
        dtype or _FLOAT8_CODES.get(code) or _name(_TYPE_CODES.get(code, f"code{code}_"), view.bits)
    )
    device = HOST if on_host else ordinal
    return Array(view.pointer, view.shape, view.strides, dtype, device, 0, view, is_unordered=True)


def describe(x: Any, writes: bool) -> Array:
    if hasattr(x, "__cuda_array_interface__"):
        return from_cuda_array_interface(x, writes)
    if hasattr(x, "__dlpack__"):
        return borrow(x, writes)
    raise TypeError(
        f"{type(x).__name__} is not an array: it has neither DLPack nor the CUDA array interface"
    )


def empty(like: Any, shape: Sequence[int], dtype: str | None) -> tuple[Any, int]:
    if not hasattr(like, "__array_namespace__"):
        raise TypeError(f"a {type(like).__name__} cannot be allocated here; pass out=")
    namespace = like.__array_namespace__()
    kind = getattr(namespace, dtype) if dtype else like.dtype
    result = namespace.empty(tuple(shape), dtype=kind, device=like.device)
    return result, describe(result, True).pointer
