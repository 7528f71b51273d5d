"""The few driver calls that frameworks do not offer. None is on the way of a PyTorch tensor."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_uint64, c_void_p

from permuted._native import Error

_DEVICE_ORDINAL = 9  # CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
_DISABLE_TIMING = 2  # CU_EVENT_DISABLE_TIMING


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise Error(f"no NVIDIA driver was found: {error}") from None


def _call(name: str, *arguments: object) -> None:
    if result := getattr(_library(), name)(*arguments):
        text = c_char_p()
        _library().cuGetErrorString(result, byref(text))
        raise Error(f"{name}: {(text.value or b'error').decode()} ({result})")


def version() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports, or None if there is no driver."""
    number = c_int()
    try:
        _call("cuDriverGetVersion", byref(number))
    except Error:
        return None
    return number.value // 1000, number.value % 1000 // 10


def current_device() -> int:
    device = c_int()
    return 0 if _library().cuCtxGetDevice(byref(device)) else device.value


def device_of(pointer: int) -> int:
    """An empty array has no pointer, and counts as on the current device."""
    if pointer == 0:
        return current_device()
    device = c_int()
    _call("cuPointerGetAttribute", byref(device), _DEVICE_ORDINAL, c_uint64(pointer))
    return device.value


@contextlib.contextmanager
def _primary_context(device: int) -> Iterator[None]:
    context = c_void_p()
    _call("cuDevicePrimaryCtxRetain", byref(context), device)
    _call("cuCtxPushCurrent_v2", context)
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", byref(context))


def synchronize(device: int, stream: int) -> None:
    with _primary_context(device):
        _call("cuStreamSynchronize", c_void_p(stream))


def order_streams(device: int, earlier: int, later: int) -> None:
    """Work queued on `later` from now on waits for what is now queued on `earlier`."""
    event = c_void_p()
    with _primary_context(device):
        _call("cuEventCreate", byref(event), _DISABLE_TIMING)
        try:
            _call("cuEventRecord", event, c_void_p(earlier))
            _call("cuStreamWaitEvent", c_void_p(later), event, 0)
        finally:
            _call("cuEventDestroy_v2", event)
