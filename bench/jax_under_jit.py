"""Times permuted.permute under jax.jit beside XLA's own transpose, on a GPU.

python3 jax_under_jit.py bench.jsonl
"""

import statistics
import sys
from pathlib import Path

import jax
from compare import MAX_JAX_RANK, jax_seconds
from library import Case, read_cases, width_of

import permuted


def speed_up(case: Case) -> float:
    x = jax.numpy.ones(case["shape"], f"uint{8 * width_of(case)}")
    ours = jax.jit(lambda x: permuted.permute(x, case["axes"]))
    theirs = jax.jit(lambda x: x.transpose(case["axes"]))
    if not jax.numpy.array_equal(ours(x := x.at[..., 0].set(7)), theirs(x)):
        raise SystemExit(f"{case['name']}: the result differs from XLA's")
    permuted.settle()
    return jax_seconds(lambda: theirs(x)) / jax_seconds(lambda: ours(x))


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    gains = []
    for case in read_cases([Path(sys.argv[1])]):
        is_for_jax = len(case["shape"]) <= MAX_JAX_RANK and width_of(case) <= 8
        if case["suite"] == "awkward" and is_for_jax:
            gains.append(speed_up(case))
            print(f"{case['name']} {gains[-1]:.2f}", flush=True)
    mean = statistics.geometric_mean(gains)
    print(f"{len(gains)} cases: {mean:.2f} times XLA's speed, and {min(gains):.2f} at worst")


if __name__ == "__main__":
    main()
