"""The gradient of a real expression, as one more expression for each input.

Each operation has PyTorch's rule, at ties too. Rounding counts as the identity.
"""

import re
from collections.abc import Collection, Iterable

from permuted._evaluate.replay import Step, Tape

_FLOATS = ("float16", "bfloat16", "float32", "float64")
_MOST_BYTES = 4096  # The parser's limit. A text repeats shared steps, so it may double at each.

# How an operation on a, b and c is written, and then what each of them gets of the gradient g of
# its result y.
_RULES: dict[str, tuple[str | None, ...]] = {
    "Negate": ("(-{a})", "(-{g})"),
    "Add": ("({a} + {b})", "{g}", "{g}"),
    "Subtract": ("({a} - {b})", "{g}", "(-{g})"),
    "Multiply": ("({a} * {b})", "({g} * {b})", "({g} * {a})"),
    "Divide": ("({a} / {b})", "({g} / {b})", "(-{g} * ({y} / {b}))"),
    "MultiplyAdd": ("fma({a}, {b}, {c})", "({g} * {b})", "({g} * {a})", "{g}"),
    "Abs": ("abs({a})", "({g} * where({a} > 0, 1, where({a} < 0, -1, 0)))"),
    "Select": ("where({a}, {b}, {c})", None, "where({a}, {g}, 0)", "where({a}, 0, {g})"),
    "Minimum": (
        "minimum({a}, {b})",
        "where({a} > {b}, 0, {g} * where({a} == {b}, 0.5, 1))",
        "where({a} < {b}, 0, {g} * where({a} == {b}, 0.5, 1))",
    ),
    "Maximum": (
        "maximum({a}, {b})",
        "where({a} < {b}, 0, {g} * where({a} == {b}, 0.5, 1))",
        "where({a} > {b}, 0, {g} * where({a} == {b}, 0.5, 1))",
    ),
    "Sqrt": ("sqrt({a})", "({g} / (2 * {y}))"),
    "Rsqrt": ("rsqrt({a})", "(-0.5 * {g} * ({y} * {y} * {y}))"),
    "Exp": ("exp({a})", "({g} * {y})"),
    "Log": ("log({a})", "({g} / {a})"),
    "Tanh": ("tanh({a})", "({g} * (1 - {y} * {y}))"),
    "Erf": ("erf({a})", "(1.1283791670955126 * exp(-({a} * {a})) * {g})"),
    "And": ("({a} & {b})",),
    "Or": ("({a} | {b})",),
    "Not": ("(~{a})",),
    "Less": ("({a} < {b})",),
    "LessEqual": ("({a} <= {b})",),
    "Equal": ("({a} == {b})",),
    "NotEqual": ("({a} != {b})",),
}


class NoTextError(Exception):
    """This gradient cannot be written as an expression."""


def _rule_of(step: Step) -> tuple[str | None, ...]:
    operation, dtype, _, name, _, _, literal = step
    if operation == "Read":
        return (name,)
    if operation == "Number":
        return (f"{dtype}({name or literal})",)
    if operation == "Cast":
        return (f"{dtype}({{a}})", "{g}") if "float" in dtype else (f"{dtype}({{a}})",)
    return _RULES[operation]


def _filled(form: str | None, step: Step, values: list[str], **others: str) -> str:
    operands = {name: values[place] for name, place in zip("abc", step[2], strict=False)}
    text = (form or "").format(**operands, **others)
    if len(text) > _MOST_BYTES:
        raise NoTextError
    return text


def name_of_gradient(names: Iterable[str]) -> str:
    """What the texts call the gradient of the result. No input has so long a name."""
    return "g" + "_" * max(map(len, names))


def names_read(texts: Iterable[str], names: Iterable[str]) -> list[str]:
    """Those of `names` that stand in any of the texts, but not as a function."""
    words = set(re.findall(r"(?<![\w.])(\w+)\b(?!\()", " ".join(texts)))
    return [name for name in names if name in words]


def derivatives(tape: Tape, kinds: dict[str, str], wanted: Collection[str]) -> dict[str, str]:
    """By the names of the wanted inputs that have one. `kinds` has what tape_of takes, by name.

    Each text has the result's shape, so that of an input that is broadcast must still be summed.
    """
    if "float" not in tape[2] or any("complex" in kind for kind in kinds.values()):
        raise NoTextError
    steps, (result,), _ = tape
    values: list[str] = []
    varying: set[int] = set()
    for place, step in enumerate(steps):
        form, *partials = _rule_of(step)
        values.append(_filled(form, step, values))
        follows = any(p and each in varying for p, each in zip(partials, step[2], strict=False))
        if follows or (step[0] == "Read" and step[3] in wanted):
            # A cast to float8 saturates, which is no identity.
            if step[1] not in _FLOATS:
                raise NoTextError
            varying.add(place)

    terms: dict[int, list[str]] = {result: [name_of_gradient(kinds)]}
    found = {}
    for place in sorted(varying, reverse=True):
        if place not in terms:
            continue
        step, own = steps[place], terms[place]
        total = own[0] if len(own) == 1 else f"({' + '.join(own)})"
        if step[0] == "Read":
            found[step[3]] = total
        for partial, operand in zip(_rule_of(step)[1:], step[2], strict=False):
            if partial and operand in varying:
                term = _filled(partial, step, values, g=total, y=values[place])
                terms.setdefault(operand, []).append(term)
    return found


def inputs_to_save(tape: Tape, kinds: dict[str, str], wanted: Collection[str]) -> list[str]:
    """Every way to the gradient must save the same, since a checkpoint may be redone by another."""
    try:
        return names_read(derivatives(tape, kinds, wanted).values(), kinds)
    except NoTextError:
        return list(kinds)
