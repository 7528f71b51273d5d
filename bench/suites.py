"""Writes the generated benchmark suites as JSON lines for `permuted bench`.

python3 bench/suites.py random --seed 7 > random.jsonl
"""

import argparse
import json
import math
import operator
import random
from collections.abc import Iterator

from case_files import Case, width_of

TYPES = ("uint8", "float16", "float32", "float64")
MB = 10**6
LARGE_MEGABYTES = (150.0, 300.0)
CASTS = [
    *(("float32", "bfloat16"), ("bfloat16", "float32"), ("float16", "bfloat16")),
    *(("uint8", "float16"), ("uint8", "float32"), ("float64", "float32")),
    *(("bfloat16", "float8_e4m3fn"), ("float8_e4m3fn", "bfloat16")),
]
FULL_ALIGNMENT = 256
EXPRESSIONS = ("a + b", "a * b", "a / b", "a * (1 + b) + c", "0.5 * a + 2 * b - c", "a * 0.125")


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
        dtype = rng.choice(TYPES)
        rank = rng.randint(2, 10)
        for _ in range(100):
            shape = random_shape(rng, rank, multiple, rng.uniform(least, most) / width_of(dtype))
            axes = rng.sample(range(rank), rank)
            fits = least <= math.prod(shape) * width_of(dtype) <= most
            if fits and axes != sorted(axes):
                return {"dtype": dtype, "shape": shape, "axes": axes}


def random_suite(seed: int, count: int, megabytes: tuple[float, float]) -> Iterator[Case]:
    """Ranks 2 to 10, 1- to 8-byte types. Every other case has multiples of 8."""
    rng = random.Random(seed)
    for i in range(count):
        yield {"name": f"random{seed}_{i}", **random_case(rng, 8 if i % 2 else 1, megabytes)}


def everyday_case(rng: random.Random, dtype: str, elements: float, may_keep_order: bool) -> Case:
    """Ranks 2 to 5. Each extent is a multiple of 1, 4 or 8."""
    while True:
        rank = rng.randint(2, 5)
        multiples = [rng.choice((1, 4, 8)) for _ in range(rank)]
        free = random_shape(rng, rank, 1, elements)
        shape = [max(m, round(n / m) * m) for n, m in zip(free, multiples, strict=True)]
        axes = rng.sample(range(rank), rank)
        if 0.8 < math.prod(shape) / elements < 1.25 and (may_keep_order or axes != sorted(axes)):
            return {"dtype": dtype, "shape": shape, "axes": axes}


def cast_case(rng: random.Random, megabytes: tuple[float, float]) -> Case:
    """Its size is the mean of both sides'."""
    source, result = rng.choice(CASTS)
    width = (width_of(source) + width_of(result)) / 2
    case = everyday_case(rng, source, rng.uniform(*megabytes) * MB / width, False)
    return case | {"destination_dtype": result}


def slice_case(rng: random.Random, megabytes: tuple[float, float]) -> Case:
    """Two axes are cut out of longer ones. Half of the cases keep their order."""
    dtype = rng.choice(TYPES)
    case = everyday_case(rng, dtype, rng.uniform(*megabytes) * MB / width_of(dtype), True)
    shape = case["shape"]
    whole, starts = list(shape), [0] * len(shape)
    for axis in rng.sample(range(len(shape)), 2):
        spare = rng.choice((1, 2, 8, shape[axis] // 4))
        whole[axis] += max(1, min(spare, shape[axis] // 2))
        starts[axis] = rng.choice((0, whole[axis] - shape[axis]))
    strides = [math.prod(whole[axis + 1 :]) for axis in range(len(shape))]
    offset = sum(map(operator.mul, starts, strides)) * width_of(dtype)
    if rng.random() < 0.5:
        case["axes"].sort()
    return case | {"source_strides": strides, "source_alignment": math.gcd(offset, FULL_ALIGNMENT)}


def medium_case(rng: random.Random, megabytes: tuple[float, float]) -> Case:
    """Each doubling of the size is as likely as any other."""
    dtype = rng.choice(TYPES)
    size = math.exp(rng.uniform(*map(math.log, megabytes))) * MB
    return everyday_case(rng, dtype, size / width_of(dtype), False)


def random_input(rng: random.Random, name: str, dtype: str, shape: list[int], way: str) -> Case:
    """`way` is how it lies beside a dense result."""
    own, order = list(shape), list(range(len(shape)))
    if way == "broadcast":
        for axis in rng.sample(order, rng.randint(1, len(shape) - 1)):
            own[axis] = 1
    if way == "transposed":
        order.append(order.pop(rng.randrange(len(shape) - 1)))
    whole = [*own[:-1], own[-1] * (2 if way == "half" else 1)]
    strides = [
        math.prod(whole[i] for i in order[order.index(axis) + 1 :]) for axis in sorted(order)
    ]
    offset = rng.choice((0, own[-1])) * width_of(dtype) if way == "half" else 0
    alignment = math.gcd(offset, FULL_ALIGNMENT)
    return {"name": name, "dtype": dtype, "shape": own, "strides": strides, "alignment": alignment}


def expression_case(rng: random.Random, megabytes: tuple[float, float]) -> Case:
    """Inputs are dense, broadcast, transposed or halves of a wider tensor. A quarter mix widths."""
    text = rng.choice(EXPRESSIONS)
    types = rng.sample(("bfloat16", "float16", "float32"), 2 if rng.random() < 0.25 else 1)
    size = math.exp(rng.uniform(*map(math.log, megabytes))) * MB
    shape = everyday_case(rng, types[0], size / width_of(types[0]), True)["shape"]
    ways = [rng.choice(("dense", "transposed", "half"))]
    ways += rng.choices(("dense", "broadcast", "broadcast", "transposed", "half"), k=2)
    names = [name for name in "abc" if name in text]
    pairs = zip(names, ways, strict=False)
    inputs = [random_input(rng, name, rng.choice(types), shape, way) for name, way in pairs]
    return {"expression": text, "inputs": inputs}


# How a case is drawn, and its usual size in MB.
DRAWN = {
    "casts": (cast_case, LARGE_MEGABYTES),
    "slices": (slice_case, LARGE_MEGABYTES),
    "medium": (medium_case, (0.3, 64.0)),
    "expressions": (expression_case, (0.5, 200.0)),
}


def suite_of(
    name: str, seed: int, count: int, megabytes: tuple[float, float] | None
) -> Iterator[Case]:
    if name == "small":
        return small_suite()
    if name == "random":
        return random_suite(seed, count, megabytes or LARGE_MEGABYTES)
    draw, usual = DRAWN[name]
    rng = random.Random(seed)
    return ({"name": f"{name}{seed}_{i}", **draw(rng, megabytes or usual)} for i in range(count))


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
        unit = width_of(dtype) * math.prod(extent for extent in shape if extent)
        for kib in (4, 32, 256, 512, 1024, 4096, 16384):
            sized = [extent or max(2, kib * 1024 // unit) for extent in shape]
            yield {"name": f"{name}_{kib}k", "dtype": dtype, "shape": sized, "axes": axes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["random", "small", *DRAWN])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--megabytes", type=float, nargs=2)
    args = parser.parse_args()
    for case in suite_of(args.suite, args.seed, args.count, args.megabytes):
        print(json.dumps({"suite": args.suite, **case}, separators=(",", ":")))


if __name__ == "__main__":
    main()
