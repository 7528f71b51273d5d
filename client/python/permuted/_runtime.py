"""Is imported before the extension, to load a conda environment's own C++ runtime.

A process has only one, and the extension would bring in the system's. That is often too old for the
environment's PyTorch, which could then no longer be imported.
"""

import ctypes
import sys
from pathlib import Path

_OWN = Path(sys.base_prefix, "lib", "libstdc++.so.6")
if _OWN.exists():
    ctypes.CDLL(str(_OWN))
