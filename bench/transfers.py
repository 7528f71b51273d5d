"""Times copies between pageable host memory and a GPU, as PyTorch's time over ours.

python3 transfers.py [--model NAME]    # on a GPU
"""

import argparse
import contextlib
import functools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

import permuted

MIB = 1 << 20
ROUNDS = 5
ROUND_SECONDS = 0.02

Work = Callable[[], Any]


def seconds_of(work: Work, is_accelerated: bool = False) -> float:
    """Of one call among several, if it is short."""
    with permuted.accelerate() if is_accelerated else contextlib.nullcontext():
        torch.cuda.synchronize()
        start, calls = time.perf_counter(), 0
        while time.perf_counter() - start < ROUND_SECONDS:
            work()
            torch.cuda.synchronize()
            calls += 1
        return (time.perf_counter() - start) / calls


def report(name: str, work: Work, explicit: Work | None = None) -> None:
    for _ in range(2):
        seconds_of(work, True)
        permuted.settle()
    rounds = [
        (seconds_of(work), seconds_of(work, True), seconds_of(explicit) if explicit else 0)
        for _ in range(ROUNDS)
    ]
    theirs, accelerated, ours = map(statistics.median, zip(*rounds, strict=True))
    line = f"{name:44} {theirs * 1e3:9.3f} ms  accelerate() {theirs / accelerated:5.2f}"
    print(line + (f"  copy() {theirs / ours:5.2f}" if explicit else ""))


def report_copy(name: str, destination: Any, source: Any) -> None:
    report(name, lambda: destination.copy_(source), lambda: permuted.copy(destination, source))
    assert torch.equal(destination.cpu(), source.cpu())


def noise(*shape: int) -> Any:
    return torch.randint(256, shape, dtype=torch.uint8)


def sources(folder: Path) -> Iterator[tuple[str, Any]]:
    for count in [4 << 10, 64 << 10, MIB, 4 * MIB, 8 * MIB, 32 * MIB, 256 * MIB]:
        yield f"dense, {count / MIB:g} MiB", noise(count)
    yield "pinned, 256 MiB", noise(256 * MIB).pin_memory()
    noise(256 * MIB).numpy().tofile(folder / "mapped")
    yield "mapped", torch.from_file(str(folder / "mapped"), size=256 * MIB, dtype=torch.uint8)
    yield "transposed", torch.randn(8192, 8192).T
    yield "batch-transposed", torch.randn(64, 1024, 2048).bfloat16().mT
    yield "sliced by columns", torch.randn(8192, 16384).bfloat16()[:, 4096:8192]
    yield "images to planes", noise(256, 512, 512, 3).permute(0, 3, 1, 2)


def save_random_model(folder: str) -> None:
    from model_zoo import LLAMA, transformer

    with torch.device("cuda"):
        model = transformer("LlamaModel", "LlamaConfig", **LLAMA | {"num_hidden_layers": 6})
    model.bfloat16().save_pretrained(folder)


def report_model(name: str | None) -> None:
    import transformers

    with tempfile.TemporaryDirectory() as folder:
        if name is None:
            save_random_model(folder)
        load = functools.partial(transformers.AutoModel.from_pretrained, name or folder)
        report(name or "A model of 2.6 GB, from its file", lambda: load().to("cuda"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a folder for from_pretrained, in place of random weights")
    model = parser.parse_args().model
    print(torch.cuda.get_device_name(), torch.__version__, torch.get_num_threads(), "threads")
    with tempfile.TemporaryDirectory() as folder:
        for name, x in sources(Path(folder)):
            report_copy(f"To the GPU: {name}", torch.empty(x.shape, dtype=x.dtype).cuda(), x)
    on_gpu = noise(256 * MIB).cuda()
    report_copy("From the GPU, into memory that exists", noise(256 * MIB), on_gpu)
    report("From the GPU, into fresh memory", on_gpu.cpu)
    most = torch.get_num_threads()
    x = noise(256 * MIB)
    for threads in [count for count in (1, 2, 3, 4, 8) if count < most]:
        torch.set_num_threads(threads)
        report(f"To the GPU: dense, {threads} threads", lambda: on_gpu.copy_(x))
    torch.set_num_threads(most)
    report_model(model)


if __name__ == "__main__":
    main()
