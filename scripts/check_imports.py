"""Checks that the Python package has no import cycle. Imports within functions count too."""

import ast
import graphlib
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1] / "client/python/permuted"


def module_name(path: Path) -> str:
    return ".".join(path.with_suffix("").parts).removesuffix(".__init__")


def imports_in(path: Path, text: str, modules: Collection[str]) -> Iterator[str]:
    """`from a import b` needs `a.b` if that is a module, and otherwise `a`."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = path.parents[node.level - 1].parts if node.level else ()
            base = ".".join(filter(None, [*package, node.module]))
            names = (f"{base}.{alias.name}" for alias in node.names)
            yield from (name if name in modules else base for name in names)


def main(package: Path) -> int:
    root = package.parent
    paths = sorted(path for suffix in ("py", "pyi") for path in package.rglob(f"*.{suffix}"))
    modules = {module_name(path.relative_to(root)): path for path in paths}
    graph = {
        name: sorted(imports_in(path.relative_to(root), path.read_text(), modules))
        for name, path in modules.items()
    }
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        print("imports: this is a cycle:", " -> ".join(reversed(error.args[1])))
        return 1
    print(f"imports: {len(modules)} modules have no cycle")
    return 0


if __name__ == "__main__":
    sys.exit(main(PACKAGE))
