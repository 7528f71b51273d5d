"""The Python package beside PyTorch, in one run on a GPU.

python3 python_calls.py bench.jsonl
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

import permuted

# Neither imports nor CUDA's own start are timed.
COLD_CALLS = """
import random, time, torch, permuted
random.seed(0)
times = []
torch.empty(1 << 28, device="cuda")
for _ in range(150):
    shape = 8, 12, random.randint(40, 500), random.randint(40, 500)
    x = torch.randn(shape, device="cuda").bfloat16()
    torch.cuda.synchronize()
    start = time.perf_counter()
    y = permuted.permute(x, (0, 3, 1, 2))
    torch.cuda.synchronize()
    times.append((time.perf_counter() - start) * 1e3)
    assert torch.equal(y, x.permute(0, 3, 1, 2))
    time.sleep(0.01)
print(times[0], max(times[1:]))
"""


def host_microseconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(30):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(200):
            call()
        times.append((time.perf_counter() - start) / 200 * 1e6)
    return statistics.median(times)


def gpu_seconds(call: Callable[[], object]) -> float:
    """As `permuted bench` times: the median of 5 bursts of 8."""
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(6)]
    for mark in marks:
        for _ in range(8):
            call()
        mark.record()
    torch.cuda.synchronize()
    return statistics.median(marks[i].elapsed_time(marks[i + 1]) for i in range(5)) / 8e3


def small_calls() -> dict[str, tuple[Callable[[], object], Callable[[], object]]]:
    """Ours, and the line of eager PyTorch that does the same."""
    x, out = torch.randn(8, 16, 32, device="cuda"), torch.empty(32, 8, 16, device="cuda")
    cache, slots = torch.empty(64, 16, 32, device="cuda"), torch.arange(8, device="cuda")
    leaf, axes, dense = x.clone().requires_grad_(), (2, 0, 1), torch.contiguous_format
    return {
        "permute": (lambda: permuted.permute(x, axes), lambda: x.permute(axes).contiguous()),
        "rearrange": (
            lambda: permuted.rearrange(x, "a b c -> c a b"),
            lambda: x.permute(axes).contiguous(),
        ),
        "out": (lambda: permuted.permute(x, axes, out=out), lambda: out.copy_(x.permute(axes))),
        "dtype": (
            lambda: permuted.permute(x, axes, dtype=torch.float16),
            lambda: x.permute(axes).to(torch.float16, memory_format=dense),
        ),
        "out_pages": (
            lambda: permuted.permute(x, (0, 1, 2), out=cache, out_pages=slots),
            lambda: cache.index_copy_(0, slots, x),
        ),
        "gradient": (lambda: permuted.permute(leaf, axes), lambda: leaf.permute(axes).contiguous()),
    }


def report_latency() -> None:
    first, slowest = map(float, subprocess.check_output([sys.executable, "-c", COLD_CALLS]).split())
    print(f"from an empty cache: the first call {first:.1f} ms, the slowest other {slowest:.1f} ms")
    for name, (ours, eager) in small_calls().items():
        ours()
        permuted.settle()
        ours_us, eager_us = host_microseconds(ours), host_microseconds(eager)
        print(f"{name}: {ours_us:.1f} us of host time, {ours_us / eager_us:.2f} of {eager_us:.1f}")


def share_of(case: dict) -> float:
    dtype = getattr(torch, case["dtype"])
    raw = torch.randint(0, 99, (*case["shape"], dtype.itemsize), dtype=torch.uint8, device="cuda")
    x = raw.view(dtype).squeeze(-1)
    result = permuted.permute(x, case["perm"]).unsqueeze(-1).view(torch.uint8)
    assert torch.equal(result, raw.permute(*case["perm"], -1))
    permuted.settle()
    ours = gpu_seconds(lambda: permuted.permute(x, case["perm"]))
    return gpu_seconds(lambda: result.view(-1).copy_(raw.view(-1))) / ours


def report_throughput(path: Path) -> None:
    cases = [
        case for case in map(json.loads, path.read_text().splitlines()) if case["suite"] == "ml"
    ]
    command = [sys.executable, "-m", "permuted", "bench", path, "--suite", "ml", "--json"]
    native = [json.loads(line)["share"] for line in subprocess.check_output(command).splitlines()]
    ours, theirs = map(statistics.geometric_mean, (map(share_of, cases), native))
    print(f"ml suite {ours:.3f} of copy speed from Python, {theirs:.3f} from C++")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in ("PERMUTED_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
            os.environ[name] = f"{folder}/{name}"
        print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
        report_latency()
        report_throughput(Path(sys.argv[1]))
        subprocess.run([sys.executable, "-m", "permuted", "stop"], check=True, capture_output=True)


if __name__ == "__main__":
    main()
