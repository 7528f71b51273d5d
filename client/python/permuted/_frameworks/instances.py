"""Tells an array's kind, and imports no framework for that."""

from permuted._imported import imported


def is_instance(x: object, module: str, name: str) -> bool:
    """If its module was never imported, nothing is an instance of it."""
    kind = getattr(imported(module), name, None)
    return kind is not None and isinstance(x, kind)
