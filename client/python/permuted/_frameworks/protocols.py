"""Any other array, through the CUDA array interface or DLPack."""

from collections.abc import Mapping, Sequence
from typing import Any

from permuted import _native
from permuted._arrays import HOST, Array, dense_strides, dtype_name, element_strides
from permuted._native import Borrowed

_KINDS = {"b": "bool", "i": "int", "u": "uint", "f": "float", "c": "complex"}
# From dlpack.h.
_TYPE_CODES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_FLOAT8_CODES = {10: "float8_e4m3fn", 12: "float8_e5m2", 14: "float8_e8m0fnu"}
_HOST_DEVICES = (1, 3)  # Pageable and pinned.
_CUDA_DEVICES = (2, 13)  # Plain and managed.
_LEGACY_STREAM = 1
# Earlier versions of the CUDA array interface cannot say that work is pending.
_FIRST_VERSION_WITH_STREAMS = 3


def _name(kind: str, bits: int) -> str:
    if bits % 8:
        raise TypeError(f"dtype: its elements have {bits} bits, but must be whole bytes")
    return dtype_name(kind if kind == "bool" else f"{kind}{bits}", bits // 8)


def stream_in(interface: Mapping[str, Any]) -> int:
    stream: int = interface.get("stream") or 0
    return 0 if stream == _LEGACY_STREAM else stream


def _is_plain_number(typestr: str) -> bool:
    return typestr[0] != ">" and typestr[1] in _KINDS


def _type_in(interface: Mapping[str, Any], writes: bool) -> tuple[str, int]:
    """Its name, and its size in bytes."""
    text = interface["typestr"]
    if _is_plain_number(text):
        return _name(_KINDS[text[1]], 8 * int(text[2:])), int(text[2:])
    from numpy.lib.format import descr_to_dtype

    from permuted._frameworks import dtypes

    fields = interface.get("descr") or []
    dtype = descr_to_dtype(fields if any(field[0] for field in fields) else text)
    return dtypes.name_on_device(dtype, writes), dtype.itemsize


def from_cuda_array_interface(x: Any, writes: bool) -> Array:
    interface = x.__cuda_array_interface__
    pointer, is_read_only = interface["data"]
    if interface.get("mask") is not None:
        raise TypeError("a masked array would lose its mask; permute its data and mask apart")
    if writes and is_read_only:
        raise ValueError("the destination is read-only")
    shape = interface["shape"]
    dtype, itemsize = _type_in(interface, writes)
    given = interface.get("strides")
    strides = element_strides(shape, given, itemsize) if given else dense_strides(shape)
    device = _native.device_of(pointer or 0)
    return Array(pointer or 0, shape, strides, dtype, device, stream_in(interface), x)


def _capsule(x: Any, request: dict[str, int], writes: bool) -> object:
    """Only the newer form of capsule can hold a read-only array."""
    try:
        return x.__dlpack__(**request)
    except BufferError as error:
        if writes:
            raise ValueError(f"the destination cannot be written: {error}") from None
        return x.__dlpack__(**request, max_version=(1, 0))


def _type_of(view: Borrowed) -> str:
    code = view.type_code
    kind = _TYPE_CODES.get(code, f"code{code}_")
    if view.lanes > 1:
        # Two float16 in a vector are not one float32.
        return _name(f"{view.lanes}x{kind}{view.bits}_", view.lanes * view.bits)
    return _FLOAT8_CODES.get(code) or _name(kind, view.bits)


def borrow(x: Any, writes: bool, dtype: str | None = None) -> Array:
    """By DLPack. The producer orders its work before the legacy default stream."""
    kind, ordinal = x.__dlpack_device__()
    if kind not in _HOST_DEVICES + _CUDA_DEVICES:
        raise TypeError(
            f"the array is on a device of DLPack type {kind}, neither CUDA nor the host"
        )
    on_host = kind in _HOST_DEVICES
    view = Borrowed(_capsule(x, {} if on_host else {"stream": _LEGACY_STREAM}, writes))
    dtype = dtype or _type_of(view)
    device = HOST if on_host else ordinal
    return Array(view.pointer, view.shape, view.strides, dtype, device, 0, view, is_unordered=True)


def _says_all(interface: Mapping[str, Any]) -> bool:
    """Whether DLPack could add nothing: neither an order, nor the name of a type like bfloat16."""
    has_stream = interface.get("version", 0) >= _FIRST_VERSION_WITH_STREAMS or "stream" in interface
    return has_stream and interface["typestr"][1] != "V"


def describe(x: Any, writes: bool) -> Array:
    interface = getattr(x, "__cuda_array_interface__", None)
    if hasattr(x, "__dlpack__") and (interface is None or not _says_all(interface)):
        try:
            return borrow(x, writes)
        except BufferError:
            # DLPack has no form for some arrays, such as records.
            if interface is None:
                raise
    if interface is None:
        raise TypeError(
            f"{type(x).__name__} is not an array: it has no DLPack or CUDA array interface"
        )
    return from_cuda_array_interface(x, writes)


def empty(like: Any, shape: Sequence[int], dtype: str | None) -> Any:
    if not hasattr(like, "__array_namespace__"):
        raise TypeError(f"a {type(like).__name__} cannot be allocated here; pass out=")
    namespace = like.__array_namespace__()
    kind = getattr(namespace, dtype) if dtype else like.dtype
    return namespace.empty(tuple(shape), dtype=kind, device=like.device)


def stack(arrays: Sequence[Any]) -> Any:
    if not hasattr(arrays[0], "__array_namespace__"):
        raise TypeError(f"x: arrays of type {type(arrays[0]).__name__} cannot be stacked here")
    return arrays[0].__array_namespace__().stack(arrays)
