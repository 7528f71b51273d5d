"""Times the CPU path beside NumPy's ascontiguousarray(transpose), and checks that they agree.

python3 bench/host_vs_numpy.py build/libpermuted.so bench/cases/bench.jsonl
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from library import Case, Library, read_cases, width_of


def best_time(work: Callable[[], Any]) -> tuple[float, Any]:
    times = []
    for _ in range(2):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def permute(library: Library, case: Case, source: Any) -> Any:
    """Allocates its result, as NumPy must."""
    result = np.empty([case["shape"][axis] for axis in case["axes"]], source.dtype)
    library.permute_on_host(case, result.ctypes.data, source.ctypes.data)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--suite", default="ml")
    args = parser.parse_args()
    library = Library(args.library)
    cases = [case for case in read_cases([args.cases]) if case["suite"] == args.suite]
    noise = np.random.default_rng(0).bytes(max(math.prod(c["shape"]) * width_of(c) for c in cases))
    ratios = []
    for case in cases:
        flat = np.frombuffer(noise, f"u{width_of(case)}", math.prod(case["shape"]))
        source = flat.reshape(case["shape"]).copy()
        theirs, expected = best_time(partial(np.ascontiguousarray, source.transpose(case["axes"])))
        ours, result = best_time(partial(permute, library, case, source))
        if not np.array_equal(result, expected):
            raise SystemExit(f"{case['name']}: the results differ")
        ratios.append(theirs / ours)
        print(
            f"{case['name']:24} NumPy {theirs:6.3f} s  permuted {ours:6.3f} s  {ratios[-1]:5.2f}x"
        )
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
