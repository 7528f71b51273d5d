"""Times single PyTorch calls with and without accelerate(), to see where it wins.

python3 accelerated_operators.py [--device cpu]

Each line has the share of copy speed for PyTorch and for our kernels, and whether accelerate()
takes that call by default. The last lines have the host time that it adds to a call that it leaves.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from timing import graph_seconds, rotations_for

import permuted

F = torch.nn.functional
Work = Callable[[Any], Any]


def dense_as(dtype: Any) -> Work:
    return lambda x: x.permute(0, 2, 3, 1).to(dtype, memory_format=torch.contiguous_format)


# Each takes a tensor of the shape (batch, 32, 64, 128).
CALLS: dict[str, Work] = {
    "dense": lambda x: x.clone(),
    "swap outer axes": lambda x: x.transpose(1, 2).contiguous(),
    "transpose": lambda x: x.mT.contiguous(),
    "slice": lambda x: x[..., 1:].contiguous(),
    "every other": lambda x: x[..., ::2].contiguous(),
    "broadcast": lambda x: x[:, :1].expand_as(x).contiguous(),
    "dense to float32": lambda x: x.to(torch.float32, copy=True),
    "dense to float16": lambda x: x.to(torch.float16, copy=True),
    "transpose to float16": dense_as(torch.float16),
    "cat outer": lambda x: torch.cat([x, x], 0),
    "cat middle": lambda x: torch.cat([x, x], 1),
    "cat inner": lambda x: torch.cat([x, x], 3),
    "cat odd": lambda x: torch.cat([x.view(-1, 4), x.view(-1, 4)], 1),
    "cat slices": lambda x: torch.cat([x[..., 64:], x[..., :64]], 3),
    "cat chunks": lambda x: torch.cat([x[:, 16:], x[:, :16]], 1),
    "stack inner": lambda x: torch.stack([x, x], 4),
    "flip outer": lambda x: x.flip(1),
    "flip inner": lambda x: x.flip(3),
    "roll one": lambda x: x.roll(3, 3),
    "roll two": lambda x: x.roll((3, 3), (1, 2)),
    "pixel_shuffle": lambda x: torch.pixel_shuffle(x, 2),
    "stack many": lambda x: torch.stack(x.unbind(1), 2),
    "pad after": lambda x: F.pad(x, (0, 8, 0, 2)),
    "pad around": lambda x: F.pad(x, (1, 1, 1, 1)),
    "upsample": lambda x: F.interpolate(x, scale_factor=2),
    "add bias": lambda x: x + x[0, 0, 0],
    "add transposed": lambda x: x[..., :64] + x[..., 64:].mT,
    "mul halves": lambda x: x[..., :64] * x[..., 64:],
    "mul_ by channel": lambda x: x.mul_(x.new_ones(32, 1, 1)),
    "div by number": lambda x: x[..., :96] / 3,
    "where": lambda x: torch.where(x[0, 0] > 0, x, 0),
    "masked_fill": lambda x: x.masked_fill(x[0, 0] > 0, 0),
    "relu slice": lambda x: x[..., :64].relu(),
    "sigmoid slice": lambda x: x[..., :64].sigmoid(),
}


def seconds_of(work: Work, inputs: list[Any]) -> float:
    """On a GPU, from a graph that rotates through more memory than its cache holds."""
    if not inputs[0].is_cuda:
        return min(wall_seconds(lambda: [work(x) for x in inputs], 1) for _ in range(3)) / len(
            inputs
        )
    return graph_seconds(work, inputs)


def wall_seconds(call: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def inputs_of(dtype: Any, mebibytes: int, device: str) -> list[Any]:
    shape = max(1, 4 * mebibytes // dtype.itemsize), 32, 64, 128
    count = rotations_for(mebibytes << 21) if device == "cuda" else max(2, 64 // mebibytes)
    return [torch.ones(shape, dtype=dtype, device=device) for _ in range(count)]


def compare(name: str, inputs: list[Any], copy_seconds: float) -> str:
    work, x = CALLS[name], inputs[0]
    copy = copy_seconds * (work(x).nbytes * (1 + x.itemsize / work(x).itemsize)) / (2 * x.nbytes)
    theirs = seconds_of(work, inputs)
    with permuted.accelerate(cpu=True, min_bytes=0) as forced:
        ours = seconds_of(work, inputs)
    with permuted.accelerate(cpu=True) as by_default:
        work(x), work(x)
    took = ["took 0 " not in each.report() for each in (forced, by_default)]
    return (
        f"{copy / theirs:.2f} {f'{copy / ours:.2f}' if took[0] else '-':4}{'*' if took[1] else ' '}"
    )


def report_speeds(device: str, dtype: Any, sizes: list[int]) -> None:
    inputs = {size: inputs_of(dtype, size, device) for size in sizes}
    with permuted.accelerate(cpu=True, min_bytes=0):
        for work in CALLS.values():
            for size in sizes:
                work(inputs[size][0])
        permuted.settle()
    copies = {size: seconds_of(CALLS["dense"], inputs[size]) for size in sizes}
    print(f"{dtype!s:22}", *(f"{size:5} MiB " for size in sizes), sep=" | ")
    for name in CALLS:
        print(f"{name:22}", *(compare(name, inputs[n], copies[n]) for n in sizes), sep=" | ")


def added_microseconds(call: Callable[[], object], device: str) -> tuple[float, float]:
    without, added = [], []
    for _ in range(100):
        if device == "cuda":
            torch.cuda.synchronize()
        without.append(wall_seconds(call, 100))
        if device == "cuda":
            torch.cuda.synchronize()
        with permuted.accelerate(cpu=True):
            added.append(wall_seconds(call, 100) - without[-1])
    return statistics.median(without) * 1e6, statistics.median(added) * 1e6


def report_overheads(device: str) -> None:
    x, out = torch.zeros(2, 8, 8, device=device).unbind()
    for name, call in {
        "copy_": lambda: out.copy_(x),
        "contiguous": lambda: x.T.contiguous(),
        "cat": lambda: torch.cat([x, x]),
        "flip": lambda: x.flip(0),
        "roll": lambda: x.roll(1, 0),
        "add_": lambda: out.add_(x),
        "mul": lambda: x * 2,
    }.items():
        print(
            "a small {}: {:.2f} us, and {:.2f} more".format(name, *added_microseconds(call, device))
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--types", nargs="*", default=["uint8", "bfloat16", "float32", "float64"])
    options = parser.parse_args()
    print("PyTorch's share, then ours. A * marks what is taken by default.")
    for name in options.types:
        report_speeds(options.device, getattr(torch, name), [1, 4, 64])
    report_overheads(options.device)


if __name__ == "__main__":
    main()
