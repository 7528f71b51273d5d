"""Calls that recur stay native. The first with each signature is worked out in Python.

A signature is all that a call's arguments hold but their pointers. Frameworks whose arrays are
quick to read take part: their modules have `read`, `allocator` and a few hooks.
"""

from collections.abc import Callable
from typing import Any

from permuted._frameworks import framework_of
from permuted._native import CallTable


def table_of_calls(bind: Callable[..., Any], general: Callable[..., Any]) -> CallTable:
    """Both functions take the arguments of the table's `call`: an array, two values and keywords.

    `general` does any call. `bind` gives a BoundCall, or a function that stands for `general`.
    """
    known: set[type] = set()

    def meet_framework(x: Any, *arguments: Any) -> Any:
        framework: Any = framework_of(x)
        for kind in getattr(framework, "PLAIN_TYPES", ()):
            if kind not in known:
                known.add(kind)
                table.add_kind(kind, framework.read, framework.is_watched, framework.needs_gradient)
        return general(x, *arguments)

    table = CallTable(bind, meet_framework)
    return table
