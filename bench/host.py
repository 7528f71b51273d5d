"""Times the CPU path, with an output that exists already, and checks its results.

python3 host.py moves bench.jsonl   # beside memcpy, on as many threads
python3 host.py casts               # beside PyTorch, on as many threads
python3 host.py features            # each other feature beside its nearest peer
"""

import argparse
import functools
import math
import statistics
import time
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from case_files import read_cases, width_of

import permuted

SPIN_SECONDS = 0.25  # An idle OpenMP thread keeps its core for up to 0.2 s.
Ratios = Iterator[tuple[str, str, float]]  # The suite, the case, and our time over the other's.


def ratio_of(ours: Callable[[], object], theirs: Callable[[], object]) -> float:
    """The least time of each counts. Ours goes first, once PyTorch's threads are asleep."""
    time.sleep(SPIN_SECONDS)
    own, other = (min(timeit.repeat(work, number=1, repeat=5)) for work in (ours, theirs))
    return own / other


def memcpy(pool: ThreadPoolExecutor, destination: Any, source: Any) -> None:
    count = permuted.host_threads()
    list(pool.map(np.copyto, np.array_split(destination, count), np.array_split(source, count)))


def time_moves(path: Path, suites: list[str]) -> Ratios:
    cases = [case for case in read_cases([path]) if case["suite"] in suites]
    most = max(math.prod(case["shape"]) * width_of(case["dtype"]) for case in cases)
    random = np.random.default_rng(0)
    noise = random.integers(0, 1 << 63, most // 8 + 1).view(np.uint8)
    memory = np.ones_like(noise)
    with ThreadPoolExecutor(permuted.host_threads()) as pool:
        for case in cases:
            size, dtype = (
                math.prod(case["shape"]) * width_of(case["dtype"]),
                f"V{width_of(case['dtype'])}",
            )
            source = noise[:size].view(dtype).reshape(case["shape"])
            expected = source.transpose(case["axes"])
            out = memory[:size].view(dtype).reshape(expected.shape)
            ours = functools.partial(permuted.permute, source, case["axes"], out=out)
            ratio = ratio_of(ours, functools.partial(memcpy, pool, memory[:size], noise[:size]))
            sample = tuple(random.integers(0, extent, 100_000) for extent in out.shape)
            if ours()[sample].tobytes() != expected[sample].tobytes():
                raise SystemExit(f"{case['name']}: the result is wrong")
            yield case["suite"], case["name"], ratio


IMAGES, PLANES, MATRIX = (128, 224, 224, 3), (64, 256, 56, 56), (8192, 8192)
# The name, the source's shape and type, the axes, and the result's type.
CASTS = [
    ("dense_to_bf16", MATRIX, "float32", (0, 1), "bfloat16"),
    ("dense_to_f16", MATRIX, "float32", (0, 1), "float16"),
    ("dense_from_bf16", MATRIX, "bfloat16", (0, 1), "float32"),
    ("dense_from_f64", (4096, 8192), "float64", (0, 1), "float32"),
    ("dense_from_u8", MATRIX, "uint8", (0, 1), "float32"),
    ("dense_from_i64", (4096, 8192), "int64", (0, 1), "int32"),
    ("dense_to_e4m3", MATRIX, "bfloat16", (0, 1), "float8_e4m3fn"),
    ("small_to_bf16", (512, 1024), "float32", (0, 1), "bfloat16"),
    ("transpose_to_bf16", MATRIX, "float32", (1, 0), "bfloat16"),
    ("heads_to_f16", (16, 1024, 32, 64), "float32", (0, 2, 1, 3), "float16"),
    ("channels_last_bf16", PLANES, "float32", (0, 2, 3, 1), "bfloat16"),
    ("images_to_f32", IMAGES, "uint8", (0, 3, 1, 2), "float32"),
    ("normalise_to_f32", IMAGES, "uint8", (0, 3, 1, 2), "float32"),
    ("normalise_to_f16", IMAGES, "uint8", (0, 3, 1, 2), "float16"),
    ("normalise_channels_last", IMAGES, "uint8", (0, 1, 2, 3), "float32"),
    ("normalise_one_image", (1, 224, 224, 3), "uint8", (0, 3, 1, 2), "float32"),
]


def time_cast(
    name: str, shape: tuple[int, ...], source: str, axes: tuple[int, ...], result: str
) -> float:
    import torch

    x = torch.randint(0, 16, shape, dtype=torch.uint8).to(getattr(torch, source))
    out, expected = (
        x.new_empty(x.permute(axes).shape, dtype=getattr(torch, result)) for _ in range(2)
    )
    factors = {"scale": torch.tensor([0.5, 2, 4]), "bias": torch.tensor([1.0, -2, 3])}
    factors = factors if name.startswith("normalise") else {}
    turned = [each.view(1, 1, 1, 3).permute(axes) for each in factors.values()]

    def theirs() -> None:
        expected.copy_(x.permute(axes))
        if turned:
            expected.mul_(turned[0]).add_(turned[1])

    ratio = ratio_of(lambda: permuted.permute(x, axes, out=out, **factors), theirs)
    if not torch.equal(out.view(torch.uint8), expected.view(torch.uint8)):
        raise SystemExit(f"{name}: the result differs from PyTorch's")
    return ratio


def time_casts() -> Ratios:
    import torch

    torch.set_num_threads(permuted.host_threads())
    for case in CASTS:
        yield "casts", case[0], time_cast(*case)


Work = Callable[[], object]


def quantising(x: Any) -> Iterator[tuple[str, Work, Work]]:
    """Beside our own cast, which moves the same bytes."""
    import torch

    codes, out = x.to(torch.float8_e4m3fn), torch.empty_like(x)
    cast_back = functools.partial(permuted.contiguous, codes, out=out, scale=0.5)
    for recipe in ["fp8_1x128", "fp8_128x128", "fp8_row", "fp8_tensor", "mxfp8", "mxfp4", "nvfp4"]:
        q = permuted.quantize(x, recipe)
        ours = functools.partial(permuted.quantize, x, recipe, out=q)
        yield (
            f"quantize {recipe}",
            ours,
            lambda: (x.amax(-1), permuted.contiguous(x, out=codes, scale=0.5)),
        )
        yield f"dequantize {recipe}", functools.partial(permuted.dequantize, q, out=out), cast_back
    q, values = permuted.quantize(x, "mxfp4"), torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    values = torch.cat([values, -values]).to(x.dtype)

    def in_eager_mode() -> Any:
        pairs = q.data.view(torch.uint8)
        blocks = values[torch.stack([pairs & 15, pairs >> 4], -1).int()].view(len(x), -1, 32)
        return torch.mul(blocks, q.scales.to(x.dtype)[..., None], out=out.view(blocks.shape))

    if not torch.equal(in_eager_mode().view(x.shape), permuted.dequantize(q)):
        raise SystemExit("mxfp4: the result differs from PyTorch's")
    yield "mxfp4 beside PyTorch", lambda: permuted.dequantize(q, out=out), in_eager_mode


def moving(x: Any) -> Iterator[tuple[str, Work, Work]]:
    """Beside eager PyTorch."""
    import torch

    out, rows = torch.empty_like(x), torch.randperm(len(x))
    yield "copy", lambda: permuted.copy(out, x), lambda: out.copy_(x)
    heads, swapped = x.view(4, -1, 32, 128), out.view(4, 32, -1, 128)
    yield (
        "heads",
        lambda: permuted.permute(heads, (0, 2, 1, 3), out=swapped),
        lambda: swapped.copy_(heads.transpose(1, 2)),
    )
    yield (
        "pages",
        lambda: permuted.contiguous(x, out=out, pages=rows),
        lambda: torch.index_select(x, 0, rows, out=out),
    )
    part = x[:-500, :-1000]
    yield (
        "padding",
        lambda: permuted.contiguous(part, out=out, pad_to=x.shape),
        lambda: out.zero_()[:-500, :-1000].copy_(part),
    )
    layout = f"Sw<3,3,3> o ({len(x)},(64,{x.shape[1] // 64})):(64,(1,{64 * len(x)}))"
    numbers = torch.arange(x.numel(), dtype=torch.int32)
    order = permuted.pack(numbers.view(x.shape), layout)
    flat = out.view(-1)
    yield (
        "swizzled pack",
        lambda: permuted.pack(x, layout, out=flat),
        lambda: torch.index_select(x.view(-1), 0, order, out=flat),
    )
    pairs = x.view(torch.uint8)[:, : x.shape[1] // 2].contiguous()

    def turn_nibbles() -> Any:
        turned = torch.stack([pairs & 15, pairs >> 4], -1).flatten(1).T
        return (turned[:, ::2] | turned[:, 1::2] << 4).contiguous()

    yield "bits=4", lambda: permuted.permute(pairs, bits=4), turn_nibbles


def time_features() -> Ratios:
    import torch

    torch.set_num_threads(permuted.host_threads())
    x = torch.randn(6144, 4096, dtype=torch.bfloat16)
    for suite in (quantising, moving):
        for name, ours, theirs in suite(x):
            yield suite.__name__, name, ratio_of(ours, theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    moves = commands.add_parser("moves")
    moves.add_argument("cases", type=Path)
    moves.add_argument("--suites", nargs="+", default=["ttc", "ml", "awkward"])
    commands.add_parser("casts")
    commands.add_parser("features")
    options = parser.parse_args()
    by_suite: dict[str, list[float]] = {}
    timings = {
        "moves": lambda: time_moves(options.cases, options.suites),
        "casts": time_casts,
        "features": time_features,
    }[options.command]()
    for suite, name, ratio in timings:
        print(f"{name:26} {ratio:.2f}", flush=True)
        by_suite.setdefault(suite, []).append(ratio)
    for suite, ratios in by_suite.items():
        mean = statistics.geometric_mean(ratios)
        print(f"{suite}: {mean:.2f} times as long, and {max(ratios):.2f} at worst")


if __name__ == "__main__":
    main()
