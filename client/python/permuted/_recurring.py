"""Calls that recur stay native. The first with each signature is worked out in Python.

A signature is all that a call's arguments hold but their pointers. Frameworks whose arrays are
quick to read take part: their modules have `read`, `allocator` and a few hooks.
"""

from collections.abc import Callable
from typing import Any

from permuted._frameworks import framework_of
from permuted._native import CallTable


def table_of_calls(bind: Callable[..., Any], general: Callable[..., Any]) -> CallTable:
    """Both functions take what the table's `call` does: an array or None, two values, keywords.

    `general` does any call. `bind` gives a BoundCall, or a function that stands for `general`.
    """
    known: set[type] = set()

    def meet_framework(x: Any, order: Any, out: Any, keywords: dict[str, Any]) -> Any:
        count = len(known)
        for each in keywords.values() if x is None else (x,):
            framework: Any = framework_of(each)
            for kind in getattr(framework, "PLAIN_TYPES", ()):
                if kind not in known:
                    known.add(kind)
                    hooks = framework.read, framework.is_watched, framework.needs_gradient
                    table.add_kind(kind, *hooks)
        return (table.call if len(known) > count else general)(x, order, out, keywords)

    table = CallTable(bind, meet_framework)
    return table
