"""Is imported before the extension, to load the newer of two C++ runtimes.

A process has only one. The system's may be too old for a conda environment's PyTorch, and the
environment's may be too old for our extension. The newer one serves both.
"""

import ctypes
import sys
from pathlib import Path

_NAME = "libstdc++.so.6"
_SYSTEM_FOLDERS = (
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
)


def _version(library: Path) -> list[int]:
    """The name that it links to ends in the version, such as 6.0.33."""
    return [int(part) for part in library.resolve().name.split(".") if part.isdigit()]


def _load_newest() -> None:
    own = Path(sys.base_prefix, "lib", _NAME)
    if own.exists():
        candidates = [own, *(Path(folder, _NAME) for folder in _SYSTEM_FOLDERS)]
        ctypes.CDLL(str(max(filter(Path.exists, candidates), key=_version)))


_load_newest()
