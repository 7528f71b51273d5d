"""Times quantize and dequantize on a GPU, beside torchao and torch.compile.

python3 quantize.py [--alone] [--shapes 16384x7168 ..]

A share is the time of a copy that moves as many bytes as one read and all that is written, divided
by the call's time in a CUDA graph. The last figure of each line is the time of an eager call.
"""

import argparse
import functools
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from timing import copy_seconds, graph_seconds, rotations_for
from turns import Timer, in_turns

import permuted

Work = Callable[[Any], Any]


class Task(NamedTuple):
    recipe: str
    sides: str  # "rows", "columns", "both", or "back" to dequantise.
    scale_layout: str = "plain"

    def options(self) -> dict[str, Any]:
        givens = {"nvfp4": {"maximum": 6.0}, "fp8_tensor": {"scale": 0.02}}
        return givens.get(self.recipe, {}) | {
            "rows": self.sides != "columns",
            "columns": self.sides in ("columns", "both"),
            "scale_layout": self.scale_layout,
        }

    def quantizer(self) -> Work:
        return functools.partial(permuted.quantize, recipe=self.recipe, **self.options())


TASKS = [
    *(
        Task(recipe, sides)
        for recipe in ("fp8_1x128", "fp8_128x128", "mxfp8")
        for sides in ("rows", "columns", "both", "back")
    ),
    *(Task(recipe, "rows") for recipe in ("fp8_row", "fp8_tensor", "mxfp4", "nvfp4")),
]


def plainly(task: Task, x: Any) -> Any:
    """Along the rows, as torchao's references do it, but with ragged edges padded."""
    from torchao.prototype.mx_formats import mx_tensor, nvfp4_tensor

    height, width = {
        "fp8_1x128": (1, 128),
        "fp8_128x128": (128, 128),
        "fp8_row": (1, x.shape[1]),
    }.get(task.recipe, (1, 32))
    if task.recipe == "fp8_tensor":
        return (x.float() / 0.02).clamp(-448, 448).to(torch.float8_e4m3fn), x.abs().max()
    rows, columns = x.shape
    x = torch.nn.functional.pad(x, (0, -x.shape[1] % width, 0, -x.shape[0] % height)).contiguous()
    if task.recipe == "nvfp4":
        return nvfp4_tensor.nvfp4_quantize(x, 16, x.new_full((), 6 / 2688, dtype=torch.float32))
    if task.recipe.startswith("mx"):
        element = torch.float8_e4m3fn if task.recipe == "mxfp8" else torch.float4_e2m1fn_x2
        return mx_tensor.to_mx(x, element, 32, mx_tensor.ScaleCalculationMode.RCEIL, True)
    blocks = x.float().view(x.shape[0] // height, height, -1, width)
    factors = 448 / blocks.abs().amax((1, 3), keepdim=True).clamp(min=1e-12)
    codes = (blocks * factors).clamp(-448, 448).to(torch.float8_e4m3fn)
    return codes.view(x.shape)[:rows, :columns].contiguous(), 1 / factors


def on_each_side(task: Task, along_rows: Work, along_columns: Work) -> Work:
    works = {"rows": [along_rows], "columns": [along_columns], "both": [along_rows, along_columns]}
    return lambda x: [work(x) for work in works[task.sides]]


def peers_of(task: Task, shape: tuple[int, int]) -> dict[str, Work]:
    from torchao.prototype.blockwise_fp8_training import kernels

    if task.sides == "back":
        return {}
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 4096
    plain = on_each_side(task, functools.partial(plainly, task), lambda x: plainly(task, x.T))
    peers = {"torch.compile": torch.compile(plain, dynamic=False, fullgraph=True)}
    names = {
        "fp8_1x128": ("act_quant_lhs", "act_quant_transposed_lhs"),
        "fp8_128x128": ("weight_quant_transposed_rhs", "weight_quant_rhs"),
    }
    # Its kernels for the other recipes need sm_100, and these need whole blocks.
    rows = 1 if task[:2] == ("fp8_1x128", "rows") else 128
    if task.recipe in names and shape[0] % rows == 0 and shape[1] % 128 == 0:
        functions = (
            getattr(kernels, f"triton_fp8_blockwise_{name}") for name in names[task.recipe]
        )
        peers["torchao"] = on_each_side(task, *functions)
    return peers


def random_matrix(shape: tuple[int, int]) -> Any:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def eager_seconds(work: Work, inputs: list[Any]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for i in range(100):
        work(inputs[i % len(inputs)])
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / 100


def measure(task: Task, shape: tuple[int, int], peers: dict[str, Work]) -> str:
    inputs = [random_matrix(shape) for _ in range(rotations_for(3 * shape[0] * shape[1]))]
    ours = task.quantizer()
    parts = vars(ours(inputs[0])).values()
    moved_bytes = sum(each.nbytes for each in (inputs[0], *parts) if torch.is_tensor(each))
    if task.sides == "back":
        ours, inputs = permuted.dequantize, [ours(x) for x in inputs]
    copy = copy_seconds(moved_bytes)
    cells = []
    for name, work in ({"permuted": ours} | peers).items():
        seconds = graph_seconds(work, inputs)
        eager = eager_seconds(work, inputs)
        cells.append(f"{name} {copy / seconds:.3f} {seconds * 1e6:.1f} us {eager * 1e6:.0f} us")
    return " | ".join([f"{shape} {task.recipe} {task.sides}", *cells])


def prepare(task: Task, shape: tuple[int, int], is_alone: bool) -> Timer:
    peers = {} if is_alone else peers_of(task, shape)
    for work in (task.quantizer(), *peers.values()):
        work(random_matrix(shape))
    return lambda: measure(task, shape, peers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alone", action="store_true", help="Leave the peers out")
    parser.add_argument(
        "--shapes",
        nargs="+",
        default=["16384x7168", "4096x4096", "2048x2048", "5003x4096", "4097x7170", "64x7168"],
    )
    parser.add_argument("--recipes", nargs="+", default=[task.recipe for task in TASKS])
    parser.add_argument("--scale-layout", default="plain")
    options = parser.parse_args()
    shapes = [
        (int(rows), int(columns)) for rows, columns in (text.split("x") for text in options.shapes)
    ]
    tasks = [
        task._replace(scale_layout=options.scale_layout)
        for task in TASKS
        if task.recipe in options.recipes
    ]
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    print(torch.cuda.get_device_name())
    for line in in_turns(prepare, [(t, shape, options.alone) for shape in shapes for t in tasks]):
        print(line, flush=True)


if __name__ == "__main__":
    main()
