"""Writes the generated benchmark suites as JSON lines for `permuted bench`.

python3 bench/suites.py random --seed 7 > random.jsonl
"""

import argparse
import json
import math
import random
from collections.abc import Iterator
from typing import Any

Case = dict[str, Any]

WIDTHS = {"uint8": 1, "float16": 2, "float32": 4, "float64": 8}
MB = 10**6


def random_shape(rng: random.Random, rank: int, multiple: int, elements: float) -> list[int]:
    """Extents whose logarithms are a random split of what `elements` leaves above the least."""
    least = max(2, multiple)
    weights = [rng.expovariate(1) for _ in range(rank)]
    spare = math.log(elements) - rank * math.log(least)
    extents = [least * math.exp(spare * weight / sum(weights)) for weight in weights]
    return [max(least, round(extent / multiple) * multiple) for extent in extents]


def random_case(rng: random.Random, multiple: int, megabytes: tuple[float, float]) -> Case:
    """Draws until the size fits: at high ranks, multiples of 8 leave only narrow types."""
    least, most = (size * MB for size in megabytes)
    while True:
        dtype = rng.choice(list(WIDTHS))
        rank = rng.randint(2, 10)
        for _ in range(100):
            shape = random_shape(rng, rank, multiple, rng.uniform(least, most) / WIDTHS[dtype])
            axes = rng.sample(range(rank), rank)
            fits = least <= math.prod(shape) * WIDTHS[dtype] <= most
            if fits and axes != sorted(axes):
                return {"dtype": dtype, "shape": shape, "axes": axes}


def random_suite(seed: int, count: int, megabytes: tuple[float, float]) -> Iterator[Case]:
    """Ranks 2 to 10, 1- to 8-byte types. Every other case has multiples of 8."""
    rng = random.Random(seed)
    for i in range(count):
        yield {"name": f"random{seed}_{i}", **random_case(rng, 8 if i % 2 else 1, megabytes)}


def small_suite() -> Iterator[Case]:
    """Common layout changes from 4 KiB to 16 MiB. The extent given as 0 sets the size."""
    families = {
        "transpose_f16": ("float16", [0, 256], [1, 0]),
        "transpose_odd_f32": ("float32", [0, 127], [1, 0]),
        "transpose_u8": ("uint8", [0, 1000], [1, 0]),
        "heads_f16": ("float16", [0, 8, 64], [1, 0, 2]),
        "key_t_f16": ("float16", [2, 0, 4, 64], [0, 2, 3, 1]),
        "to_nhwc_f32": ("float32", [0, 16, 7, 7], [0, 2, 3, 1]),
        "to_chw_u8": ("uint8", [0, 32, 3], [2, 0, 1]),
        "rank5_f64": ("float64", [0, 3, 5, 2, 7], [3, 1, 4, 0, 2]),
    }
    for name, (dtype, shape, axes) in families.items():
        unit = WIDTHS[dtype] * math.prod(extent for extent in shape if extent)
        for kib in (4, 32, 256, 512, 1024, 4096, 16384):
            sized = [extent or max(2, kib * 1024 // unit) for extent in shape]
            yield {"name": f"{name}_{kib}k", "dtype": dtype, "shape": sized, "axes": axes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["random", "small"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--megabytes", type=float, nargs=2, default=(150, 300))
    args = parser.parse_args()
    cases = (
        random_suite(args.seed, args.count, args.megabytes)
        if args.suite == "random"
        else small_suite()
    )
    for case in cases:
        print(json.dumps({"suite": args.suite, **case}, separators=(",", ":")))


if __name__ == "__main__":
    main()
