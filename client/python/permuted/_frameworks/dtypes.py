"""NumPy's types, which CuPy, Numba and the CUDA array interface use too."""

from typing import Any

from permuted._arrays import dtype_name, width_of


def _is_record(dtype: Any) -> bool:
    return bool(dtype.kind == "V" and dtype.names is not None)


def _fields(dtype: Any) -> list[tuple[Any, int]]:
    return [dtype.fields[name][:2] for name in dtype.names]


def _identity(dtype: Any) -> str:
    """Equal for two types only if their bytes mean the same. As in NumPy, fields go by position."""
    if dtype.subdtype is not None:
        return f"{_identity(dtype.base)}{list(dtype.shape)}"
    if _is_record(dtype):
        fields = ", ".join(f"{_identity(each)} at {offset}" for each, offset in _fields(dtype))
        return f"record({fields})"
    return str(dtype.name if dtype.isnative else dtype.str)


def _covered_bytes(dtype: Any) -> set[int]:
    if dtype.subdtype is not None:
        starts = range(0, dtype.itemsize, dtype.base.itemsize or 1)
        return {start + byte for start in starts for byte in _covered_bytes(dtype.base)}
    if _is_record(dtype):
        return {offset + byte for each, offset in _fields(dtype) for byte in _covered_bytes(each)}
    return set(range(dtype.itemsize))


def name_of(dtype: Any) -> str:
    if dtype.hasobject:
        raise TypeError(f"dtype: {dtype} holds Python objects, which cannot be moved as bytes")
    return dtype_name(_identity(dtype), dtype.itemsize)


def has_holes(dtype: Any) -> bool:
    """Bytes outside every field may belong to others, as in `records[["x", "z"]]`."""
    return _is_record(dtype) and len(_covered_bytes(dtype)) < dtype.itemsize


def name_on_device(dtype: Any, writes: bool) -> str:
    name = name_of(dtype)
    if writes and has_holes(dtype):
        raise TypeError(f"dtype: {dtype} has bytes outside its fields, which a GPU would overwrite")
    return name


def type_and_strides(part: Any) -> tuple[str, tuple[int, ...] | None]:
    """For a part of a quantised array. NumPy has no type for codes, and counts strides in bytes."""
    dtype = "uint8" if part.is_narrow() else part.dtype
    strides = tuple(stride * width_of(dtype) for stride in part.strides)
    return dtype, None if part.is_dense() else strides
