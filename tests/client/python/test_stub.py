"""_native.pyi says what the module has. nanobind's stubgen reads the module's own signatures.

The stub is written by hand, since it names parameters and knows more of their types.
"""

import ast
import itertools
from pathlib import Path

import pytest
from nanobind.stubgen import StubGen

from permuted import _native

STUB = (Path(__file__).parents[3] / "client/python/permuted/_native.pyi").read_text()
# The package sets their fields from the library's tables, so the stub need not name each.
REQUESTS = ("Permutation.", "Quantization.")
# The bindings cannot tell these apart.
ALIKE = {
    **dict.fromkeys(["Sequence", "tuple", "_Queue"], "list"),
    **dict.fromkeys(["Any", "Annotated", "Callable", "CapsuleType", "type"], "object"),
    "Mapping": "dict",
}


def types_in(annotation):
    """The outermost name of each member of a union."""
    if isinstance(annotation, ast.BinOp):
        names = types_in(annotation.left) | types_in(annotation.right)
        return {"object"} if "object" in names else names
    name = ast.unparse(annotation).partition("[")[0].rpartition(".")[2]
    return {ALIKE.get(name, name)}


def function_lines(node, name):
    decorators = {ast.unparse(each).rpartition(".")[2] for each in node.decorator_list}
    if "setter" in decorators:
        return set()
    if "property" in decorators:
        return {f"{name}: {each}" for each in types_in(node.returns)}
    parameters = [each for each in node.args.posonlyargs + node.args.args if each.arg != "self"]
    choices = [types_in(each.annotation) for each in parameters]
    if name.endswith(".__init__") and not parameters:
        return set()  # Type checkers assume this one.
    mark = " static" if "staticmethod" in decorators else ""
    return {
        f"{name}({', '.join(types)}) -> {result}{mark}"
        for *types, result in itertools.product(*choices, types_in(node.returns))
    }


def lines_of(body, scope=""):
    """One for each class, each attribute, and each way to call a function."""
    classes = {node.name: node.body for node in body if isinstance(node, ast.ClassDef)}
    lines = set()
    for node in body:
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
            inherited = [each for base in node.bases for each in classes.get(ast.unparse(base), ())]
            lines |= {node.name} | lines_of(inherited + node.body, f"{node.name}.")
        elif isinstance(node, ast.ImportFrom) and node.module == "permuted":
            lines |= {alias.name for alias in node.names}
        elif isinstance(node, ast.AnnAssign):
            lines |= {f"{scope}{node.target.id}: {each}" for each in types_in(node.annotation)}
        elif isinstance(node, ast.FunctionDef):
            lines |= function_lines(node, scope + node.name)
    return lines


def differences(stub):
    """What only the stub has, and what only the module has."""
    generator = StubGen(_native, include_docstrings=False, quiet=True)
    generator.put(_native)
    written, real = (lines_of(ast.parse(text).body) for text in (stub, generator.get()))
    fields = {line for line in real if line.startswith(REQUESTS) and ":" in line}
    return written - real, real - written - fields


def test_the_stub_agrees_with_the_module():
    assert differences(STUB) == (set(), set())


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("def host_threads() -> int: ...\n", ""),
        ("def host_threads() -> int", "def host_threads() -> str"),
        ("def host_threads()", "def host_threads(count: int)"),
        ("    max_blocks: int", "    most_blocks: int"),
    ],
)
def test_a_wrong_stub_is_noticed(right, wrong):
    assert differences(STUB.replace(right, wrong)) != differences(STUB)
