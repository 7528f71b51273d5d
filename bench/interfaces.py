"""Times each feature through each interface, small and large, and sorts by the gap to the peer.

python3 interfaces.py BUILD [--device cuda] [--seed N]

Calls have their default options, and the shapes are fresh unless a seed is given. A peer is what
the user of that interface has without us:

  a framework         its own operators, eager or compiled, whichever is faster
  C++                 the best of those. But C++ writes into memory that exists
  the command line    a script with NumPy's load, operators and save. Unlike us, it syncs no file.
                      NumPy cannot quantise, so there the script calls our Python package.
                      Its data are on the host, so it is timed only with --device cpu
  Execute             an Execute that only copies as many bytes, and then the best of the frameworks
"""

import argparse
import functools
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from features import Feature, Function, features
from host import SPIN_SECONDS
from turns import in_turns

import permuted

SIDES = {"small": 24, "large": 2400}
BURST_SECONDS = 0.01


class Framework(NamedTuple):
    name: str
    take: Function  # One of NumPy's arrays.
    to_numpy: Function
    ours: Callable[[Feature], Function | None]
    peers: Callable[[Feature], dict[str, Function]]
    finish: Function = lambda result: None
    # What gives the same bits, where the first peer does not.
    reference: Callable[[Feature], Function] | None = None


class Timing(NamedTuple):
    interface: str
    ours: float
    peer: str | None  # With none, the best of any framework stands in.
    theirs: float = 0  # Beside no peer, this is added to that one's.


def numpy_peers(xp: Any, feature: Feature) -> dict[str, Function]:
    return {xp.__name__: functools.partial(feature.in_numpy, xp)} if feature.in_numpy else {}


def in_numpy(device: str) -> Iterator[Framework]:
    if device == "cpu":
        peers = functools.partial(numpy_peers, np)
        yield Framework("NumPy", np.asarray, np.asarray, lambda feature: feature.ours, peers)


def in_cupy(device: str) -> Iterator[Framework]:
    import cupy

    if device == "cuda":
        yield Framework(
            "CuPy",
            cupy.asarray,
            cupy.asnumpy,
            lambda feature: feature.ours,
            functools.partial(numpy_peers, cupy),
            lambda _: cupy.cuda.Device().synchronize(),
        )


def in_torch(device: str) -> Iterator[Framework]:
    import torch

    def eager(feature: Feature) -> dict[str, Function]:
        return {"PyTorch eager": feature.in_torch}

    def peers(feature: Feature) -> dict[str, Function]:
        return eager(feature) | {"torch.compile": torch.compile(feature.in_torch, dynamic=False)}

    torch.set_num_threads(permuted.host_threads())
    torch._dynamo.config.recompile_limit = 256
    plain = Framework(
        "PyTorch",
        lambda x: torch.tensor(x, device=device),
        lambda x: x.detach().flatten().view(torch.uint8).cpu().numpy(),
        lambda feature: feature.ours,
        peers,
        lambda _: torch.cuda.synchronize() if device == "cuda" else None,
    )
    yield plain
    yield plain._replace(
        name="torch.compile",
        ours=lambda feature: torch.compile(feature.ours, dynamic=False, fullgraph=True),
        peers=lambda feature: {"torch.compile": peers(feature)["torch.compile"]},
        reference=lambda feature: feature.in_torch,
    )
    yield plain._replace(
        name="PyTorch, needing a gradient",
        take=lambda x: plain.take(x).requires_grad_(x.dtype.kind == "f"),
        ours=lambda feature: feature.ours if feature.has_gradient else None,
        peers=eager,
    )


def in_jax(device: str) -> Iterator[Framework]:
    import jax

    def peers(feature: Feature) -> dict[str, Function]:
        peer = numpy_peers(jax.numpy, feature).get("jax.numpy")
        return {"XLA": jax.jit(peer)} if peer else {}

    def jitted(feature: Feature) -> Function | None:
        return jax.jit(feature.ours) if feature.is_traceable else None

    take = functools.partial(jax.device_put, device=jax.devices(device)[0])
    for name, ours in {"JAX": lambda feature: feature.ours, "jax.jit": jitted}.items():
        yield Framework(name, take, np.asarray, ours, peers, jax.block_until_ready)


FRAMEWORKS = {"numpy": in_numpy, "torch": in_torch, "cupy": in_cupy, "jax": in_jax}


def seconds_of(call: Callable[[], Any], finish: Function = lambda result: None) -> float:
    """For one call, in the best of five bursts."""

    def burst(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            result = call()
        finish(result)
        return (time.perf_counter() - start) / calls

    calls = int(BURST_SECONDS / min(burst(1), burst(1))) + 1
    return min(burst(calls) for _ in range(5))


def bytes_of(framework: Framework, result: Any) -> list[bytes]:
    arrays = result if isinstance(result, tuple) else [result]
    return [framework.to_numpy(array).tobytes() for array in arrays]


def prepare_framework(
    framework: Framework, ours: Function, feature: Feature, device: str
) -> Callable[[], Timing]:
    arrays = [framework.take(array) for array in feature.arrays]
    peers = framework.peers(feature)
    result, *references = (bytes_of(framework, each(*arrays)) for each in (ours, *peers.values()))
    if framework.reference:
        references = [bytes_of(framework, framework.reference(feature)(*arrays))]
    if references and result != references[0]:
        raise RuntimeError(f"{feature.name}: the result differs from {framework.name}'s")
    permuted.settle()

    def seconds(function: Function) -> float:
        time.sleep(SPIN_SECONDS if device == "cpu" else 0)
        return seconds_of(functools.partial(function, *arrays), framework.finish)

    def timer() -> Timing:
        own = seconds(ours)
        times = {name: seconds(peer) for name, peer in peers.items()}
        best = min(times, key=times.__getitem__, default=None)
        return Timing(framework.name, own, best, min(times.values(), default=0))

    return timer


def cases_of(seed: int) -> dict[str, Feature]:
    random = np.random.default_rng(seed)
    return {
        f"{feature.name}, {size} {feature.arrays[0].shape}": feature
        for size, side in SIDES.items()
        for feature in features(random, side)
    }


def prepare(seed: int, case: str, device: str) -> Callable[[], tuple[str, list[Timing]]]:
    feature = cases_of(seed)[case]
    installed = [each for name, each in FRAMEWORKS.items() if importlib.util.find_spec(name)]
    timers = [
        prepare_framework(framework, ours, feature, device)
        for each in installed
        for framework in each(device)
        if (ours := framework.ours(feature))
    ]
    return lambda: (case, [timer() for timer in timers])


def time_cpp(build: Path, device: str, cases: dict[str, Feature]) -> Iterator[tuple[str, Timing]]:
    lines = {case: json.dumps(feature.case) for case, feature in cases.items() if feature.case}
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        print(*lines.values(), sep="\n", file=file, flush=True)
        output = subprocess.check_output([build / "calls", device, file.name]) if lines else b""
    for case, times in zip(lines, map(json.loads, output.splitlines()), strict=True):
        yield case, Timing("C++", times["library"], None)
        yield case, Timing("Execute", times["execute"], None, times["transport"])


@functools.cache
def seconds_to_start() -> float:
    return seconds_of(lambda: subprocess.check_call([sys.executable, "-c", "import numpy"]))


def time_command(build: Path, feature: Feature, folder: Path) -> Iterator[Timing]:
    if feature.command is None:
        return
    paths = [folder / f"{number}.npy" for number in range(len(feature.arrays))]
    for path, array in zip(paths, feature.arrays, strict=True):
        np.save(path, array)
    command = [build / "permuted", *feature.command.split()]
    own = seconds_of(lambda: subprocess.check_output(command, cwd=folder))
    peer = numpy_peers(np, feature).get("numpy", feature.ours)

    def theirs() -> None:
        result = peer(*map(np.load, paths))
        np.save(folder / "theirs.npy", result[0] if isinstance(result, tuple) else result)

    script = "a NumPy script" if feature.in_numpy else "a script that calls us"
    yield Timing("Command", own, script, seconds_to_start() + seconds_of(theirs))
    out = folder / "out"
    written = np.load(out / "data.npy" if out.is_dir() else out)
    if written.tobytes() != np.load(folder / "theirs.npy").tobytes():
        raise SystemExit(f"{feature.name}: the command's result differs from that of {script}")


def beside_best_peer(timings: list[Timing]) -> Iterator[Timing]:
    best = min((each for each in timings if each.peer), key=lambda each: each.theirs, default=None)
    for each in timings:
        if each.peer:
            yield each
        elif best:
            yield each._replace(peer=best.peer, theirs=each.theirs + best.theirs)


def report(rows: list[tuple[str, Timing]]) -> None:
    print("| Case | Interface | Ours, us | Best peer, us | Ratio |\n" + "| --- " * 5 + "|")
    for case, each in sorted(rows, key=lambda row: row[1].theirs / row[1].ours):
        times = f"{each.ours * 1e6:.1f} | {each.theirs * 1e6:.1f} ({each.peer})"
        print(f"| {case} | {each.interface} | {times} | {each.ours / each.theirs:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=Path, help="The folder with `permuted` and `calls`")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seed", type=int, default=int(time.time()))
    parser.add_argument("--only", nargs="+", metavar="FEATURE")
    options = parser.parse_args()
    build, device, seed = options.build.resolve(), options.device, options.seed
    cases = {
        case: feature
        for case, feature in cases_of(seed).items()
        if not options.only or feature.name in options.only
    }
    print(f"Seed {seed}, on {device}, {permuted.host_threads()} host threads\n")
    os.environ |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    timings: dict[str, list[Timing]] = {case: [] for case in cases}
    try:
        for case, timing in time_cpp(build, device, cases):
            timings[case].append(timing)
        for case, feature in cases.items() if device == "cpu" else ():
            with tempfile.TemporaryDirectory() as folder:
                timings[case] += time_command(build, feature, Path(folder))
        for case, more in in_turns(prepare, [(seed, case, device) for case in cases]):
            timings[case] += more
    finally:  # What has been timed is still worth having.
        report([(case, each) for case in cases for each in beside_best_peer(timings[case])])


if __name__ == "__main__":
    main()
