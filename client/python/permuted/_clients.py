"""One client for each device, and where Python's packages keep NVRTC."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from permuted import _lifetimes
from permuted._native import Client

_FOLDERS_OF_WHEELS = ("nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib")

PROGRAM = Path(__file__).parent / "lib" / "permuted"

_clients: dict[int | None, Client] = {}
after_settle: list[Callable[[], None]] = []


def nvrtc_setting() -> str:
    """$PERMUTED_NVRTC, or else the folders that the library should search before its own."""
    folders = [Path(entry, folder) for entry in sys.path for folder in _FOLDERS_OF_WHEELS]
    folders.append(Path(sys.prefix, "lib"))
    found = (str(folder.absolute()) for folder in folders if any(folder.glob("libnvrtc.so.*")))
    return os.environ.get("PERMUTED_NVRTC") or os.pathsep.join(found)


def client_for(device: int | None) -> Client:
    """With no device, it follows the calling thread's."""
    if device not in _clients:
        _clients.setdefault(device, Client(device, nvrtc_setting()))
    return _clients[device]


def settle() -> None:
    """Waits until every shape that was called so far has its fastest kernel.

    Calls get there by themselves if they recur. This is for the end of a warm-up, before you time
    them or capture a CUDA graph. It raises `permuted.Error` if a kernel cannot be had, but only
    warns if there is a pack and no compiler.
    """
    for client in list(_clients.values()):
        client.settle()
    for action in after_settle:
        action()
    _lifetimes.release_finished()
