"""Times what accelerate() adds to the host's time for a call, at a new shape and at a known one.

python3 new_shapes.py [--shapes COUNT]    # on a GPU

Each call is timed by itself, with and without accelerate() in turns. The last lines have the
slowest call, and how the process's memory grew.
"""

import argparse
import gc
import itertools
import resource
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

import permuted

HEADS, WIDTH = 16, 128
LEAST_TOKENS = 512  # So that each call is large enough to be taken.
MOST_TOKENS = 2048
BATCH = 200

CALLS: dict[str, Callable[[Any], Any]] = {
    "contiguous": lambda x: x.contiguous(),
    "cat": lambda x: torch.cat([x[..., 64:], x[..., :64]], -1),
    "mul": lambda x: x * x[:1],
    "add_": lambda x: x[..., :96].add_(0.5),
}


def view_of(memory: Any, number: int) -> Any:
    """Each number gives other extents or strides."""
    pitch, tokens = divmod(number, MOST_TOKENS - LEAST_TOKENS)
    shape = HEADS, LEAST_TOKENS + tokens, WIDTH
    return memory.as_strided(shape, (WIDTH, HEADS * WIDTH + 16 * pitch, 1))


def microseconds_of(call: Callable[[Any], Any], views: list[Any]) -> list[float]:
    torch.cuda.synchronize()
    times = []
    for view in views:
        start = time.perf_counter_ns()
        call(view)
        times.append((time.perf_counter_ns() - start) / 1e3)
    return times


def resident_mebibytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=int, default=20_000, help="for each kind of call")
    count = parser.parse_args().shapes
    most_pitch = HEADS * WIDTH + 16 * (count // (MOST_TOKENS - LEAST_TOKENS) + 1)
    memory = torch.zeros(MOST_TOKENS * most_pitch, dtype=torch.bfloat16, device="cuda")
    gc.disable()
    slowest, sizes = [], []
    for name, call in CALLS.items():
        # The first call of each class of kernel is not what is timed here.
        with permuted.accelerate():
            deadline = time.monotonic() + 2
            for number in itertools.takewhile(lambda _: time.monotonic() < deadline, range(count)):  # noqa: B023
                call(view_of(memory, number * 613 % count))
                time.sleep(1e-3)
        added: list[list[float]] = [[], [], []]
        for first in range(0, count, BATCH):
            views = [view_of(memory, number) for number in range(first, min(first + BATCH, count))]
            microseconds_of(call, views)
            without = statistics.median(microseconds_of(call, views))
            with permuted.accelerate() as taken:
                new, known = microseconds_of(call, views), microseconds_of(call, views)
            figures = without, statistics.median(new) - without, statistics.median(known) - without
            for column, figure in zip(added, figures, strict=True):
                column.append(figure)
            slowest.append(max(new[1:]))  # The first follows a change to the dispatcher.
        sizes.append(resident_mebibytes())
        medians = map(statistics.median, added)
        print("{}: {:.1f} us; a new shape adds {:.1f}, a known one {:.1f}".format(name, *medians))
        print(f"    at the end, {taken.report().splitlines()[0]}")
    print(
        f"The slowest of {BATCH} new shapes: {statistics.median(slowest):.0f} us as a rule,",
        end=" ",
    )
    print(f"and {max(slowest):.0f} us at worst")
    print("Peak memory after each kind of call, in MiB:", *(f"{size:.0f}" for size in sizes))


if __name__ == "__main__":
    main()
