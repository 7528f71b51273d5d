"""Users' own CUDA kernels."""

import contextlib
import ctypes
import operator
import os
import struct
from collections.abc import Mapping, Sequence
from typing import Any

from permuted import _native, tma
from permuted._arrays import HOST, Array, joined, place_of
from permuted._clients import client_for
from permuted._frameworks import describe_own_memory, is_instance

Extents = int | Sequence[int]

_FLOAT_FORMATS = {2: "e", 4: "f", 8: "d"}
_VALUES = (
    type(None),
    int,
    float,
    bytes,
    ctypes._SimpleCData,
    ctypes.Structure,
    tma.TensorMap,
    tma.TensorMapArguments,
)


def _triple(name: str, extents: Extents) -> list[int]:
    listed = [operator.index(n) for n in (extents if isinstance(extents, Sequence) else [extents])]
    if not 1 <= len(listed) <= 3 or not all(0 <= n < 2**32 for n in listed):
        raise ValueError(f"{name}: {extents} must be 1 to 3 extents from 0 to 2^32 - 1")
    return listed + [1] * (3 - len(listed))


def _number(value: float, size: int | None) -> bytes:
    if size is None:
        raise TypeError("before CUDA 12.4 a parameter's size is unknown; pass a NumPy scalar")
    if isinstance(value, float):
        if size not in _FLOAT_FORMATS:
            raise TypeError(f"{value} is a float, but its parameter has {size} bytes")
        return struct.pack(_FLOAT_FORMATS[size], value)
    if size > 16 or not -(2 ** (8 * size - 1)) <= value < 2 ** (8 * size):
        raise ValueError(f"{value} is no integer for a parameter of {size} bytes")
    return int(value).to_bytes(size, "little", signed=value < 0)


def _as_ours(argument: Any) -> Any:
    if not is_instance(argument, "triton.tools.tensor_descriptor", "TensorDescriptor"):
        return argument
    return tma.TensorDescriptor(**vars(argument))


def _array_in(position: int, argument: Any) -> Array | None:
    if isinstance(argument, tma.TensorDescriptor):
        argument = argument.base
    if isinstance(argument, _VALUES) or is_instance(argument, "numpy", "generic"):
        return None
    return describe_own_memory(f"argument {position + 1}", argument)


def _pack(argument: Any, array: Array | None, size: int | None) -> bytes:
    if isinstance(argument, tma.TensorDescriptor | tma.TensorMapArguments):
        return bytes(argument.encode())
    if array is not None or argument is None:
        return struct.pack("P", array.pointer if array else 0)
    if is_instance(argument, "numpy", "generic"):
        return bytes(argument.tobytes())
    return _number(argument, size) if isinstance(argument, int | float) else bytes(argument)


def _stream_handle(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    return operator.index(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)))


class Function:
    """A kernel of a `Program`."""

    def __init__(self, program: "Program", name: str) -> None:
        self._program = program
        self._name = name
        self._loaded: dict[int | None, _native.Function] = {}
        self._on(program._device)

    def _on(self, device: int | None) -> _native.Function:
        if device not in self._loaded:
            self._loaded[device] = self._program._on(device).function(self._name)
        return self._loaded[device]

    def __call__(
        self,
        grid: Extents,
        block: Extents,
        *arguments: Any,
        shared_bytes: int = 0,
        stream: Any = None,
    ) -> None:
        """Queues the kernel on the arrays' device, and by default on the first one's stream.

        An array is passed as its pointer, and a descriptor as its 128 bytes. An int or a float
        takes the size of its parameter, which must be of that kind. NumPy scalars, ctypes values
        and bytes are passed as they are.
        """
        arguments = tuple(map(_as_ours, arguments))
        found = [_array_in(*each) for each in enumerate(arguments)]
        arrays = [array for array in found if array is not None]
        device = arrays[0].device if arrays else self._program._device
        if device == HOST or any(array.device != device for array in arrays):
            places = ", ".join(place_of(array.device) for array in arrays)
            raise ValueError(f"the arrays must be on one GPU, but are on {places}")
        function = self._on(device)
        known = function.parameter_bytes
        sizes: Sequence[int | None] = [None] * len(arguments) if known is None else known
        if len(sizes) != len(arguments):
            raise TypeError(f"{self._name} takes {len(sizes)} arguments, but got {len(arguments)}")
        packed = [_pack(*each) for each in zip(arguments, found, sizes, strict=True)]
        if shared_bytes < 0:
            raise ValueError(f"shared_bytes: {shared_bytes} is negative")
        default = arrays[0].stream if arrays else 0
        handle = default if stream is None else _stream_handle(stream)
        with joined(arrays if stream is None else (), handle):
            function.launch(
                _triple("grid", grid), _triple("block", block), shared_bytes, handle, packed
            )


class Program:
    """What `compile` returns. `program[name]` is a kernel, by its name expression or C name."""

    def __init__(self, source: _native.ProgramSource) -> None:
        self._source = source
        self._compiled: dict[int | None, _native.Program] = {}
        self._functions: dict[str, Function] = {}
        self._device: int | None = None
        # Without a GPU, the compile says so, unless it is for a named architecture.
        with contextlib.suppress(_native.Error):
            self._device = _native.device_of(0)
        first = self._on(self._device)
        self.cubin: bytes = first.cubin  # Or PTX that ends in a NUL, for such as "compute_90".
        self.log: str = first.log  # NVRTC's warnings.
        self.cache: str = first.cache  # "miss" if it was compiled, or else where it was found.

    def _on(self, device: int | None) -> _native.Program:
        if device not in self._compiled:
            self._compiled[device] = client_for(device).compile(self._source)
        return self._compiled[device]

    def __getitem__(self, name: str) -> Function:
        if name not in self._functions:
            self._functions[name] = Function(self, name)
        return self._functions[name]


def _listed(items: Sequence[str | os.PathLike[str]]) -> list[str]:
    return [
        os.fspath(item) for item in ([items] if isinstance(items, str | os.PathLike) else items)
    ]


def compile(
    source: str | os.PathLike[str],
    *,
    name_expressions: Sequence[str] = (),
    headers: Mapping[str, str] | None = None,
    include_directories: Sequence[str | os.PathLike[str]] = (),
    defines: Mapping[str, object] | None = None,
    options: Sequence[str] = (),
    arch: str = "",
) -> Program:
    """Compiles CUDA source once for every process. `source` is the text, or a `pathlib.Path`.

    A compile error is a ValueError that holds NVRTC's log. With an `arch`, it needs no GPU.
    """
    if not isinstance(source, str | os.PathLike) or not all(
        isinstance(text, str) for text in (headers or {}).values()
    ):
        raise TypeError("source must be a str or a path, and each header a str")
    if isinstance(source, str):
        request = _native.ProgramSource()
        request.text = source
    else:
        request = _native.ProgramSource.read(os.fspath(source))
    request.name_expressions = _listed(name_expressions)
    request.headers = dict(headers or {})
    request.include_directories += _listed(include_directories)
    request.defines = {
        name: str(int(value) if isinstance(value, bool) else value)
        for name, value in (defines or {}).items()
    }
    request.options = _listed(options)
    request.arch = arch
    return Program(request)
