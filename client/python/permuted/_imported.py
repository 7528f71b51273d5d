"""Finds a framework that the program has imported, and never imports one."""

import sys
from typing import Any


class _Modules:
    """torch.compile would read all of sys.modules for one key, and fails if that grows meanwhile.

    Of an object, it reads only the attribute.
    """


_modules = _Modules()
_modules.__dict__ = sys.modules


def imported(name: str) -> Any:
    """None if it was not."""
    return getattr(_modules, name, None)
