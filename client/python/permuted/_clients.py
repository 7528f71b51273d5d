"""One client for each device, and the NVRTC that their daemon should use."""

import ctypes.util
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from permuted import _pinned
from permuted._native import Client, Error

# By major version, newest first: the wheel, and where it puts the library.
_WHEELS = {
    13: ("nvidia-cuda-nvrtc", "nvidia/cu13/lib"),
    12: ("nvidia-cuda-nvrtc-cu12", "nvidia/cuda_nvrtc/lib"),
}


def _driver_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports, or None if there is none. It starts nothing."""
    number = ctypes.c_int()
    try:
        failed = ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(number))
    except OSError:
        return None
    return None if failed else (number.value // 1000, number.value % 1000 // 10)


def _installed(major: int) -> Iterator[str]:
    name = f"libnvrtc.so.{major}"
    toolkits = filter(None, (os.environ.get("CUDA_HOME"), sys.prefix, "/usr/local/cuda"))
    folders = [Path(entry, _WHEELS[major][1]) for entry in sys.path]
    folders += [Path(root, folder) for root in toolkits for folder in ("lib64", "lib")]
    yield from (str(folder.absolute() / name) for folder in folders if (folder / name).exists())
    if ctypes.util.find_library("nvrtc") == name:
        yield name


def find_nvrtc() -> str:
    """The newest one whose kernels the driver can load."""
    names_a_daemon = os.environ.get("PERMUTED_SERVER", "") not in ("", "local")
    if os.environ.get("PERMUTED_NVRTC") or names_a_daemon:
        return os.environ.get("PERMUTED_NVRTC", "")
    version = _driver_version()
    usable = [major for major in _WHEELS if version is None or major <= version[0]]
    for major in usable:
        for path in _installed(major):
            return path
    driver = "" if version is None else "the driver supports CUDA {}.{}, and ".format(*version)
    if not usable:
        raise Error(f"{driver}permuted needs 12.0. Install NVIDIA driver 525 or later")
    raise Error(
        f"{driver}NVRTC {usable[0]} was not found. Run: pip install {_WHEELS[usable[0]][0]}"
    )


_clients: dict[int | None, Client] = {}


def _nvrtc_or_warning() -> str:
    """The built-in kernels and a pack need none, so a call may still succeed."""
    try:
        return find_nvrtc()
    except Error as error:
        if not os.environ.get("PERMUTED_PACK"):
            warnings.warn(f"permuted: {error}", RuntimeWarning, stacklevel=1)
        return ""


def client_for(device: int | None) -> Client:
    """With no device, it follows the calling thread's."""
    if device not in _clients:
        _clients.setdefault(device, Client(device, _nvrtc_or_warning()))
    return _clients[device]


def settle() -> None:
    """Waits until every shape that was called so far has its fastest kernel.

    Calls get there by themselves if they recur. This is for the end of a warm-up, before you time
    them or capture a CUDA graph. It raises `permuted.Error` if a kernel cannot be had.
    """
    for client in list(_clients.values()):
        client.settle()
    _pinned.release_finished()
