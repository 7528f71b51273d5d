"""Times the recipes of docs/evaluate.md beside eager PyTorch and torch.compile.

python3 bench/evaluate.py [--device cpu] [--no-compile] [--ttc COUNT]
"""

import argparse
import functools
import math
import statistics
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from case_files import read_cases
from timing import burst_seconds, copy_seconds, graph_seconds, rotations_for

from permuted import evaluate, settle

CASES = Path(__file__).parent / "cases/bench.jsonl"


class Recipe(NamedTuple):
    name: str
    shapes: list[tuple[int, ...]]
    dtype: Any
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    tables: Callable[..., list[Any]] = lambda *_: []  # Further inputs, made once from the others.


def swiglu(x: Any) -> Any:
    gate, up = x.chunk(2, -1)
    return evaluate("gate / (1 + exp(-gate)) * up", gate=gate, up=up)


def eager_swiglu(x: Any) -> Any:
    gate, up = x.chunk(2, -1)
    return torch.nn.functional.silu(gate) * up


def rotary_tables(_: Any, cos: Any, sin: Any) -> list[Any]:
    return [torch.stack([cos, sin], 1), torch.stack([-sin, cos], 1)]


def rotary(queries: Any, _cos: Any, _sin: Any, of_low: Any, of_high: Any) -> Any:
    low, high = queries.transpose(1, 2).unflatten(-1, (2, -1)).chunk(2, -2)
    return evaluate("low * a + high * b", low=low, high=high, a=of_low, b=of_high).flatten(-2)


def eager_rotary(queries: Any, cos: Any, sin: Any, *_: Any) -> Any:
    low, high = queries.transpose(1, 2).chunk(2, -1)
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1).contiguous()


def model_recipes() -> Iterator[Recipe]:
    yield Recipe(
        "residual",
        [(8, 1500, 1280), (8, 1280, 1500)],
        torch.bfloat16,
        lambda x, residual: evaluate("a + b", a=x, b=residual.mT),
        lambda x, residual: x + residual.mT,
    )
    yield Recipe(
        "modulation",
        [(8, 4096, 1152), (8, 1, 1152), (8, 1, 1152)],
        torch.bfloat16,
        lambda x, scale, shift: evaluate("x * (1 + scale) + shift", x=x, scale=scale, shift=shift),
        lambda x, scale, shift: x * (1 + scale) + shift,
    )
    yield Recipe("swiglu", [(4096, 2 * 11008)], torch.bfloat16, swiglu, eager_swiglu)
    shapes = [(4, 2048, 32, 128), (2048, 64), (2048, 64)]
    yield Recipe("rotary", shapes, torch.bfloat16, rotary, eager_rotary, rotary_tables)


def tensor_recipes(shape: tuple[int, ...], axes: list[int]) -> Iterator[Recipe]:
    result = tuple(shape[axis] for axis in axes)
    yield Recipe(
        "binary",
        [shape, result],
        torch.float32,
        lambda a, c: evaluate("0.5 * a + 2 * c", a=a.permute(axes), c=c),
        lambda a, c: torch.add(2 * c, a.permute(axes), alpha=0.5),
    )
    yield Recipe(
        "trinary",
        [shape, shape, result],
        torch.float32,
        lambda a, b, c: evaluate(
            "0.5 * a + 3 * b + 2 * c", a=a.permute(axes), b=b.permute(axes), c=c
        ),
        lambda a, b, c: (2 * c).add_(a.permute(axes), alpha=0.5).add_(b.permute(axes), alpha=3),
    )


def host_seconds(work: Callable[[], Any]) -> float:
    return min(timeit.repeat(work, number=1, repeat=7))


def gpu_seconds(way: Callable[..., Any], rotated: list[list[Any]]) -> float:
    return graph_seconds(lambda inputs: way(*inputs), rotated)


def measure(recipe: Recipe, device: str, compiles: bool) -> dict[str, float]:
    def make() -> list[Any]:
        made = [torch.randn(shape, dtype=recipe.dtype, device=device) for shape in recipe.shapes]
        return made + recipe.tables(*made)

    inputs = make()
    result = recipe.ours(*inputs)
    wanted = recipe.theirs(*[each.float() for each in inputs]).to(recipe.dtype)
    torch.testing.assert_close(result, wanted, rtol=1e-2, atol=1e-4)
    ways = {"ours": recipe.ours, "eager": recipe.theirs}
    if compiles:
        torch.compiler.reset()
        ways["compiled"] = torch.compile(recipe.theirs, dynamic=False)
    if device == "cpu":
        return {name: host_seconds(functools.partial(way, *inputs)) for name, way in ways.items()}
    settle()
    moved = sum(each.nbytes for each in [result, *inputs[: len(recipe.shapes)]])
    rotated = [make() for _ in range(rotations_for(moved))]
    times = {name: gpu_seconds(way, rotated) for name, way in ways.items()}
    return times | {"copy": copy_seconds(moved)}


def report_training(recipe: Recipe, device: str) -> None:
    """Each input needs a gradient, but for those that tables are made of."""
    inputs = [torch.randn(shape, dtype=recipe.dtype, device=device) for shape in recipe.shapes]
    tables = recipe.tables(*inputs)
    leaves = [each.requires_grad_() for each in (inputs[:1] if tables else inputs)]
    gradient = torch.randn_like(recipe.ours(*inputs, *tables))

    def seconds(way: Callable[..., Any]) -> float:
        def step() -> None:
            torch.autograd.grad(way(*inputs, *tables), leaves, gradient)

        step()
        settle()
        return host_seconds(step) if device == "cpu" else burst_seconds(step, 10)

    ratio = seconds(recipe.ours) / seconds(recipe.theirs)
    print(f"{recipe.name:12}  forward and backward, over eager's {ratio:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--no-compile", action="store_true")
    parser.add_argument("--ttc", type=int, default=57, help="how many of its shapes")
    args = parser.parse_args()
    ttc = [case for case in read_cases([CASES]) if case["suite"] == "ttc"]
    recipes = list(model_recipes())
    for case in ttc[:: math.ceil(len(ttc) / args.ttc)]:
        recipes += tensor_recipes(tuple(case["shape"]), case["axes"])
    found: dict[str, list[dict[str, float]]] = {}
    for recipe in recipes:
        found.setdefault(recipe.name, []).append(measure(recipe, args.device, not args.no_compile))
    print("Our time over the other's: geometric mean (worst)")
    for name, rows in found.items():
        ratios = {way: [row["ours"] / row[way] for row in rows] for way in [*rows[0]][1:]}
        cells = [
            f"{way} {statistics.geometric_mean(each):.2f} ({max(each):.2f})"
            for way, each in ratios.items()
        ]
        print(f"{name:12}", *cells, sep="  ")
    for recipe in model_recipes():
        report_training(recipe, args.device)


if __name__ == "__main__":
    main()
