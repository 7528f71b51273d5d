"""Times permuted beside a device copy, PyTorch eager, torch.compile, JAX and CuPy on one GPU.

python3 compare.py measure BUNDLE CASES.jsonl.. > results.jsonl
python3 compare.py report results.jsonl --docs docs     # rewrites the table and the chart
"""

import argparse
import itertools
import json
import math
import multiprocessing
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from library import Case, Library, read_cases, width_of

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"

OURS = ["permuted", "permuted, tuned"]
PEERS = ["torch.compile", "JAX", "PyTorch eager", "CuPy"]
MAX_JAX_RANK = 12  # XLA takes minutes to compile past it.
GRAPH_TIMED_BYTES = 16 << 20

Work = Callable[[], Any]


def bytes_of(case: Case) -> int:
    return int(math.prod(case["shape"]) * width_of(case))


def random_tensor(case: Case) -> Any:
    """Integers of the case's width, since only the width matters and every peer has those."""
    import torch

    types = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.complex128}
    noise = torch.randint(0, 100, (bytes_of(case),), dtype=torch.uint8, device="cuda")
    return noise.view(types[width_of(case)]).view(case["shape"])


def burst_seconds(work: Work, launches: int = 8) -> float:
    """The median of 5 bursts between CUDA events."""
    import torch

    marks = [torch.cuda.Event(enable_timing=True) for _ in range(6)]
    for mark in marks:
        for _ in range(launches):
            work()
        mark.record()
    torch.cuda.synchronize()
    times = [start.elapsed_time(end) for start, end in itertools.pairwise(marks)]
    return float(statistics.median(times)) / 1e3 / launches


def jax_seconds(work: Work) -> float:
    """JAX has its own stream, so this is the slope between a short and a long run on the host."""

    def run(launches: int) -> float:
        start = time.perf_counter()
        for _ in range(launches):
            result = work()
        result.block_until_ready()
        return time.perf_counter() - start

    run(8)
    # Noise only adds time, so the least of each is the truest.
    return (min(run(108) for _ in range(4)) - min(run(8) for _ in range(8))) / 100


def compiled_by_torch(case: Case) -> Callable[[Any], Any]:
    import torch

    torch.compiler.reset()
    axes = tuple(case["axes"])
    return torch.compile(lambda x: x.permute(axes).contiguous(), dynamic=False)


def compiled_by_jax(case: Case, source: Any) -> Work:
    import jax

    jax.config.update("jax_enable_x64", True)
    array = jax.dlpack.from_dlpack(source)
    function = jax.jit(lambda x: x.transpose(case["axes"]))
    return lambda: function(array)


def warm_peers(case: Case) -> None:
    """Fills the peers' disk caches. Several processes do this at once, before any timing."""
    import torch

    source = random_tensor(case)
    compiled_by_torch(case)(source)
    if len(case["shape"]) <= MAX_JAX_RANK:
        compiled_by_jax(case, source)().block_until_ready()
    torch.cuda.empty_cache()


def our_launcher(library: Library, case: Case, source: Any) -> Callable[[Any, Any], None]:
    """Checked against PyTorch's result."""
    import torch

    kernel = library.kernel(case)

    def launch(out: Any, tensor: Any) -> None:
        kernel(out.data_ptr(), tensor.data_ptr(), torch.cuda.current_stream().cuda_stream)

    expected = source.permute(case["axes"]).contiguous()
    result = torch.zeros_like(expected)
    launch(result, source)
    if not torch.equal(result, expected):
        raise SystemExit(f"{case['name']}: the result differs from PyTorch's")
    return launch


def time_small(library: Library, case: Case) -> dict[str, float]:
    """In CUDA graphs, rotating through more memory than the L2 cache holds."""
    import torch

    sources = [random_tensor(case) for _ in range(min(128, (128 << 20) // bytes_of(case)))]
    pairs = [(torch.empty_like(x.permute(case["axes"]).contiguous()), x) for x in sources]
    ways = {
        "copy": lambda out, x: out.view(-1).copy_(x.view(-1)),
        "permuted": our_launcher(library, case, sources[0]),
        "PyTorch eager": lambda out, x: out.copy_(x.permute(case["axes"])),
    }
    seconds = {}
    for name, way in ways.items():
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for pair in pairs:
                way(*pair)
        seconds[name] = burst_seconds(graph.replay, 4) / len(pairs)
    return seconds


def time_large(library: Library, case: Case, tune: Work) -> dict[str, float]:
    import cupy
    import torch

    source = random_tensor(case)
    out = torch.empty_like(source)
    array = cupy.from_dlpack(source)
    compiled, ours = compiled_by_torch(case), our_launcher(library, case, source)
    seconds = {
        "permuted": burst_seconds(lambda: ours(out, source)),
        "copy": burst_seconds(lambda: out.copy_(source)),
        "torch.compile": burst_seconds(lambda: compiled(source)),
        "PyTorch eager": burst_seconds(lambda: source.permute(case["axes"]).contiguous(), 2),
        "CuPy": burst_seconds(lambda: cupy.ascontiguousarray(array.transpose(case["axes"])), 2),
    }
    if len(case["shape"]) <= MAX_JAX_RANK:
        seconds["JAX"] = jax_seconds(compiled_by_jax(case, source))
    tune()
    tuned = our_launcher(library, case, source)
    return seconds | {"permuted, tuned": burst_seconds(lambda: tuned(out, source))}


def measure(bundle: Path, paths: list[Path], cache: str) -> None:
    """Each case is timed untuned on a daemon that is never tuned, and tuned on a second one."""
    import torch

    os.environ |= {
        "JAX_COMPILATION_CACHE_DIR": cache,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    cases = read_cases(paths)
    with multiprocessing.get_context("spawn").Pool(14) as pool:
        pool.map(warm_peers, [case for case in cases if bytes_of(case) > GRAPH_TIMED_BYTES], 1)

    def command(daemon: str, *words: object) -> None:
        os.environ["PERMUTED_CACHE_DIR"] = f"{cache}/{daemon}"
        subprocess.run(
            [bundle.resolve() / "permuted", *map(str, words)], check=True, stdout=subprocess.DEVNULL
        )

    def tune(case: Case) -> None:
        command(
            "tuned",
            "tune",
            "--dtype",
            case["dtype"],
            "--shape",
            case["shape"],
            "--axes",
            case["axes"],
        )

    library = Library(bundle / "libpermuted.so.0")
    command("plain", "warm", *paths)
    for case in cases:
        os.environ["PERMUTED_CACHE_DIR"] = f"{cache}/plain"
        is_small = bytes_of(case) <= GRAPH_TIMED_BYTES
        seconds = (
            time_small(library, case)
            if is_small
            else time_large(library, case, lambda c=case: tune(c))
        )
        shares = {name: round(seconds["copy"] / value, 4) for name, value in seconds.items()}
        facts = {"suite": case["suite"], "name": case["name"], "gpu": torch.cuda.get_device_name()}
        print(json.dumps(facts | {"shares": shares}), flush=True)
    for daemon in ("plain", "tuned"):
        command(daemon, "stop")


def shares_of(results: list[Case], suite: str, name: str) -> list[float]:
    return [r["shares"][name] for r in results if r["suite"] == suite and name in r["shares"]]


def table(results: list[Case], suites: list[str]) -> list[str]:
    def cell(suite: str, name: str) -> str:
        shares = shares_of(results, suite, name)
        return f"{statistics.geometric_mean(shares):.3f} ({min(shares):.2f})" if shares else ""

    heads = [f"{suite} ({len(shares_of(results, suite, 'copy'))})" for suite in suites]
    rows = [[results[0]["gpu"], *heads], ["---"] * (len(suites) + 1)]
    rows += [[name, *(cell(suite, name) for suite in suites)] for name in OURS + PEERS]
    return ["| " + " | ".join(row) + " |" for row in rows]


def losses(results: list[Case]) -> list[str]:
    lines = ["| Case | permuted | tuned | Best peer |", "| --- | --- | --- | --- |"]
    for result in results:
        shares = result["shares"]
        peer = max((name for name in PEERS if name in shares), key=shares.get)
        if shares[peer] - shares["permuted"] > 0.02:
            ours = " | ".join(f"{shares[name]:.3f}" if name in shares else "" for name in OURS)
            lines.append(f"| {result['name']} | {ours} | {shares[peer]:.3f} ({peer}) |")
    return ["Every case where a peer is more than 0.02 ahead of the untuned kernel:", "", *lines]


def chart(results: list[Case], suites: list[str], path: Path) -> None:
    from matplotlib import pyplot

    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "permuted"}
    figure, panels = pyplot.subplots(
        1, len(suites), figsize=(10, 3.2), sharey=True, layout="constrained"
    )
    for panel, suite in zip(panels, suites, strict=True):
        for name in [OURS[0], *PEERS]:
            shares = sorted(shares_of(results, suite, name))
            places = [100 * i / (len(shares) - 1) for i in range(len(shares))]
            panel.plot(places, shares, label=name, linewidth=2.6 if name in OURS else 1.2)
        panel.set(title=suite, ylim=(0, 1.1), xlabel="cases, slowest first (%)")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("share of copy speed")
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def report(path: Path, docs: Path) -> None:
    results = [json.loads(line) for line in path.read_text().splitlines()]
    suites = list(dict.fromkeys(result["suite"] for result in results))
    chart(
        results,
        [suite for suite in suites if shares_of(results, suite, "CuPy")],
        docs / "peers.svg",
    )
    summary = table(results, suites)
    for page, lines in [
        (docs.parent / "README.md", summary),
        (docs / "performance.md", [*summary, "", *losses(results)]),
    ]:
        block = "\n".join(["<!-- compare.py -->", *lines, "<!-- end -->"])
        page.write_text(
            re.sub("<!-- compare.py -->.*?<!-- end -->", block, page.read_text(), flags=re.DOTALL)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    measuring, reporting = commands.add_parser("measure"), commands.add_parser("report")
    measuring.add_argument("bundle", type=Path)
    measuring.add_argument("cases", type=Path, nargs="+")
    reporting.add_argument("results", type=Path)
    reporting.add_argument("--docs", type=Path, default=Path("docs"))
    args = parser.parse_args()
    if args.command == "report":
        report(args.results, args.docs)
        return
    with tempfile.TemporaryDirectory() as cache:
        measure(args.bundle, args.cases, cache)


if __name__ == "__main__":
    main()
