"""Prints docs/reference.md, from the docstrings of the Python package.

PYTHONPATH=build/python python3 scripts/reference.py > docs/reference.md
"""

import inspect
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import permuted

HEAD = """# Python reference

Each public name, from its docstring. [Python](python.md) explains how they work together.

<!-- scripts/reference.py writes this page. -->"""


def signature_of(function: Any) -> str:
    """Types are left to the editor, and to the type checker."""
    if native := getattr(function, "__nb_signature__", None):
        return "(" + ", ".join(re.findall(r"(\w+): ", native[0][0])) + ")"
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # An exception has none.
        return ""
    shown = [
        each.replace(
            annotation=each.empty,
            default=each.empty if type(each.default) is object else each.default,
        )
        for each in parameters
        if each.name != "self"
    ]
    return str(inspect.Signature(shown))


def text_of(thing: Any) -> str:
    text = inspect.cleandoc(thing.__doc__ or "")
    # A dataclass, a NamedTuple and a native function start with a signature of their own.
    return re.sub(rf"\A{getattr(thing, '__name__', '')}\(.*\n*", "", text)


def item_for(name: str, thing: Any) -> str:
    call = "" if isinstance(thing, property) else signature_of(thing)
    text = " ".join(text_of(thing).split())
    return f"- `{name}{call}`" + (f": {text}" if text else "")


def items_in(kind: type) -> Iterator[str]:
    for name in vars(kind):
        member = getattr(kind, name, None)
        is_public = not name.startswith("_") or name in ("__call__", "__getitem__")
        if is_public and (inspect.isroutine(member) or isinstance(member, property)):
            yield item_for(name, member)


def entry_for(name: str, thing: Any) -> list[str]:
    members = "\n".join(items_in(thing)) if inspect.isclass(thing) else ""
    return [f"### {name}", f"```text\n{name}{signature_of(thing)}\n```", text_of(thing), members]


def sections_of(module: ModuleType) -> Iterator[str]:
    """The functions of a submodule are many and small, so they get a line each."""
    things = {name: getattr(module, name) for name in module.__all__}
    classes = {name: each for name, each in things.items() if inspect.isclass(each)}
    functions = {n: each for n, each in things.items() if callable(each) and n not in classes}
    yield from (f"## {module.__name__}", text_of(module))
    if module is not permuted:
        yield "\n".join(item_for(*each) for each in functions.items())
    for each in (functions | classes if module is permuted else classes).items():
        if each[1].__module__.startswith("permuted"):
            yield from entry_for(*each)
    for submodule in filter(inspect.ismodule, things.values()):
        yield from sections_of(submodule)


if __name__ == "__main__":
    print("\n\n".join(filter(None, [HEAD, *sections_of(permuted)])))
