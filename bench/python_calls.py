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
FIRST_CALL = """
import time, torch, permuted
x = torch.randn(64, 56, 56, 256, device="cuda", dtype=torch.float16)
function = {}
(x + 1).sum().item()
start = time.perf_counter()
function(x)
torch.cuda.synchronize()
print(time.perf_counter() - start)
"""
OURS = "lambda x: permuted.permute(x, (0, 3, 1, 2))"
COMPILED = "torch.compile(lambda x: x.permute(0, 3, 1, 2).contiguous())"


def first_call(function: str) -> float:
    return float(subprocess.check_output([sys.executable, "-c", FIRST_CALL.format(function)]))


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


def report_latency() -> None:
    cold, second, compiled = first_call(OURS), first_call(OURS), first_call(COMPILED)
    print(f"first call {cold:.3f} s, {cold / compiled:.3f} of torch.compile's {compiled:.2f} s")
    print(f"a second process's first call {second * 1e3:.1f} ms")
    x = torch.randn(8, 16, 32, device="cuda")
    eager = host_microseconds(lambda: x.permute(2, 0, 1).contiguous())
    for name, call in {
        "permute": lambda: permuted.permute(x, (2, 0, 1)),
        "rearrange": lambda: permuted.rearrange(x, "a b c -> c a b"),
        "with a cast": lambda: permuted.permute(x, (2, 0, 1), dtype=torch.float16),
    }.items():
        ours = host_microseconds(call)
        print(f"{name} {ours:.1f} us of host time, {ours / eager:.2f} of eager's {eager:.1f} us")


def share_of(case: dict) -> float:
    dtype = getattr(torch, case["dtype"])
    raw = torch.randint(0, 99, (*case["shape"], dtype.itemsize), dtype=torch.uint8, device="cuda")
    x = raw.view(dtype).squeeze(-1)
    result = permuted.permute(x, case["perm"]).unsqueeze(-1).view(torch.uint8)
    assert torch.equal(result, raw.permute(*case["perm"], -1))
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
