"""Times work on a GPU as `permuted bench` does: from a CUDA graph that rotates through buffers."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

ROTATED_BYTES = 400_000_000  # Many times the L2 cache.
MAX_ROTATIONS = 512
LEAST_LAUNCHES = 8
# While the driver deals with freed memory, a copy on an H100 runs at 0.86 of its speed. That lasts
# 2.4 ms for each GB, and we wait twice as long.
SECONDS_PER_FREED_BYTE = 5e-12


def rotations_for(moved_bytes: int) -> int:
    """How many inputs to rotate through, if a call reads and writes so much."""
    return min(math.ceil(ROTATED_BYTES / moved_bytes), MAX_ROTATIONS)


def free_unused_memory() -> None:
    """Returns once the GPU is fit for timing again."""
    before = torch.cuda.memory_reserved()
    torch.cuda.empty_cache()
    time.sleep((before - torch.cuda.memory_reserved()) * SECONDS_PER_FREED_BYTE)


def burst_seconds(work: Callable[[], object], calls: int = 1) -> float:
    """The median of 5 bursts between CUDA events, after one more to warm up."""
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(6)]
    for mark in marks:
        for _ in range(calls):
            work()
        mark.record()
    torch.cuda.synchronize()
    times = [start.elapsed_time(end) for start, end in itertools.pairwise(marks)]
    return float(statistics.median(times)) / 1e3 / calls


def graph_seconds(work: Callable[[Any], Any], inputs: Sequence[Any]) -> float:
    """For one call. Results are kept for a whole rotation, so that they rotate too."""
    work(inputs[0])
    calls = math.ceil(LEAST_LAUNCHES / len(inputs)) * len(inputs)
    graph, results = torch.cuda.CUDAGraph(), {}
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        for i in range(calls):
            results[i % len(inputs)] = work(inputs[i % len(inputs)])
        graph.capture_end()
    seconds = burst_seconds(graph.replay) / calls
    # A graph's pool of memory is not used again until it is given back.
    del graph, results
    if torch.cuda.memory_reserved() > 20 * ROTATED_BYTES:
        free_unused_memory()
    return seconds


def copy_seconds(moved_bytes: int) -> float:
    """For a copy that reads and writes so much in all.

    In a graph, a copy is a fifth slower unless it splits into at most 65,536 rows of whole 4 KiB.
    So it is rounded up, and its time is scaled, unless it is so small that only the launch counts.
    """
    row = 4096 << ((moved_bytes // 2 - 1) >> 28).bit_length()
    size = math.ceil(moved_bytes / 2 / row) * row
    pairs = torch.randint(16, (rotations_for(2 * size), 2, size), dtype=torch.uint8, device="cuda")
    seconds = graph_seconds(lambda pair: pair[0].copy_(pair[1]), pairs.unbind())
    return seconds if size < 1 << 20 else seconds * moved_bytes / 2 / size
