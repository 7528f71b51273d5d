"""Times whole PyTorch models with and without accelerate(), and beside torch.compile.

python3 models.py measure [MODEL..] > results.jsonl    # on a GPU
python3 models.py report results.jsonl [OLDER.jsonl]   # rewrites the table and the chart
"""

import argparse
import collections
import fcntl
import gc
import json
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from turns import Timer, in_turns

ROUNDS = 7
LAUNCH_BOUND_ROUNDS = 51  # The host's speed wanders more than the GPU's.
ROUND_SECONDS = 0.06
FIRST_STEP_TRIES = 3
STEPS_AT_ONCE = 3
Result = dict[str, Any]


def seconds_of(step: Callable[[], Any], count: int = 1) -> float:
    import torch

    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


def time_accelerated(step: Callable[[], Any], rounds: int) -> Result:
    """Rounds with and without take turns, so that a drifting clock favours neither."""
    import torch

    import permuted

    def seeded() -> Any:
        torch.manual_seed(0)
        return step().detach().contiguous().view(torch.uint8)

    # A step with other random numbers comes between, so that memory left unwritten would show.
    expected = seeded()
    step()
    is_repeatable = torch.equal(seeded(), expected)
    with permuted.accelerate():
        step()
        permuted.settle()
        with permuted.accelerate() as taken:
            is_identical = torch.equal(seeded(), expected)
    print(taken.report(), file=sys.stderr)
    count = max(1, round(ROUND_SECONDS / seconds_of(step)))
    eager, ours = [], []
    for _ in range(rounds):
        # Switching leaves the host's caches cold, so a step that is not timed follows it.
        step()
        eager.append(seconds_of(step, count))
        with permuted.accelerate():
            step()
            ours.append(seconds_of(step, count))
    speed_up = statistics.median(a / b for a, b in zip(eager, ours, strict=True))
    checks = {"identical": is_identical, "repeatable": is_repeatable}
    return {"eager": statistics.median(eager), "speed_up": speed_up} | checks


def prepare_accelerated(name: str, lock: Path) -> Timer:
    import torch
    from model_zoo import LAUNCH_BOUND, step_of

    import permuted

    step = step_of(name)
    with permuted.accelerate():
        # The GPU has memory for only a few steps at once.
        with lock.open("a") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            seconds_of(step, 2)
            torch.cuda.empty_cache()
        permuted.settle()
    rounds = LAUNCH_BOUND_ROUNDS if name in LAUNCH_BOUND else ROUNDS
    return lambda: (name, time_accelerated(step, rounds))


def prepare_compiled(name: str) -> Timer:
    import torch
    from model_zoo import step_of

    step = step_of(name, torch.compile)
    step()

    def timer() -> tuple[str, Result]:
        seconds_of(step, 3)
        seconds = statistics.median(seconds_of(step, 3) for _ in range(5))
        return name, {"compiled": seconds}

    return timer


def prepare_first_step(name: str, cache: str | None) -> Timer:
    """With a cache, the step is accelerated. Importing the package and switching it on count."""
    from model_zoo import step_of

    step = step_of(name)
    # A full collection takes about 0.1 s, and would fall into one of the two steps by chance.
    gc.collect()

    def first_step() -> None:
        if cache:
            os.environ["PERMUTED_CACHE_DIR"] = cache
            import permuted

            permuted.accelerate()
        step()

    return lambda: (name, "our_first_step" if cache else "first_step", seconds_of(first_step))


def time_first_steps(names: list[str]) -> Iterator[tuple[str, Result]]:
    """Medians. Each try is in a new process, with no daemon and an empty cache."""
    tries: dict[tuple[str, str], list[float]] = collections.defaultdict(list)
    for _ in range(FIRST_STEP_TRIES):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            jobs = [(name, cache) for name in names for cache in (None, f"{folder}/{name}")]
            for name, key, seconds in in_turns(prepare_first_step, jobs, len(jobs)):
                tries[name, key].append(seconds)
    for (name, key), times in tries.items():
        yield name, {key: statistics.median(times)}


def measure(names: list[str], parts: list[str]) -> None:
    import torch
    from model_zoo import LAUNCH_BOUND, MODELS, step_of

    def write(name: str, figures: Result) -> None:
        facts = {"gpu": torch.cuda.get_device_name(), "launch_bound": name in LAUNCH_BOUND}
        facts["torch"] = torch.__version__.rsplit(".", 1)[0]
        print(json.dumps({"name": name} | facts | figures), flush=True)

    names = names or list(MODELS)
    if "eager" in parts:
        with tempfile.TemporaryDirectory() as folder:
            jobs = [(name, Path(folder, str(i % STEPS_AT_ONCE))) for i, name in enumerate(names)]
            for name, figures in in_turns(prepare_accelerated, jobs, len(jobs)):
                write(name, figures)
    if "first" in parts:
        # Or else whoever goes first pays for reading PyTorch's libraries from the disk.
        for name in () if "eager" in parts else names:
            seconds_of(step_of(name))
            torch.cuda.empty_cache()
        for name, figures in time_first_steps(names):
            write(name, figures)
    if "compiled" in parts:
        jobs = [(name,) for name in names if name not in LAUNCH_BOUND]
        for name, figures in in_turns(prepare_compiled, jobs, len(jobs)):
            write(name, figures)


def read_results(path: Path) -> list[Result]:
    by_name: dict[str, Result] = {}
    for line in map(json.loads, path.read_text().splitlines()):
        by_name.setdefault(line["name"], {}).update(line)
    for result in by_name.values():
        if not result["identical"]:
            doubt = "" if result["repeatable"] else ", but it varies without it too"
            raise SystemExit(f"{result['name']}: its output changed under accelerate(){doubt}")
        if "compiled" in result:
            result["compiled_speed_up"] = result["eager"] / result["compiled"]
    return sorted(
        by_name.values(), key=lambda result: (result["launch_bound"], -result["speed_up"])
    )


def gains_in(results: list[Result]) -> dict[str, str]:
    """The label of each kind of speed-up that was measured."""
    labels = {
        "speed_up": "accelerate()",
        "compiled_speed_up": "torch.compile",
        "older_speed_up": "accelerate()",
    }
    return {key: label for key, label in labels.items() if any(key in r for r in results)}


def table_of(results: list[Result]) -> str:
    gains = gains_in(results)

    def row(*cells: str) -> str:
        return f"| {' | '.join(cells)} |"

    def model_row(result: Result) -> str:
        ratios = (f"{result[key]:.2f}" if key in result else "" for key in gains)
        return row(result["name"], f"{result['eager'] * 1e3:.1f} ms", *ratios)

    large = [result for result in results if not result["launch_bound"]]
    means = (
        f"{statistics.geometric_mean(r[key] for r in large):.2f}"
        if all(key in r for r in large)
        else ""
        for key in gains
    )
    head = [results[0]["gpu"], f"A step in PyTorch {results[0]['torch']}"]
    head += [f"With `{label}`" for label in gains.values()]
    if "older_speed_up" in gains:
        head[-1] = f"The same with PyTorch {results[0]['older_torch']}"
    lines = [row(*head), row(*["---"] * len(head)), *map(model_row, large)]
    lines.append(row(f"Geometric mean of these {len(large)}", "", *means))
    return "\n".join([*lines, *map(model_row, results[len(large) :])])


def draw(results: list[Result], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "permuted"})
    large = [result for result in results if not result["launch_bound"]]
    gains = gains_in(large)
    gains.pop("older_speed_up", None)
    height = 0.8 / len(gains)
    figure, axes = plt.subplots(figsize=(7, 4.5), layout="constrained")
    for number, (key, label) in enumerate(gains.items()):
        shift = (number + 0.5) * height - 0.4
        shown = {i + shift: result[key] for i, result in enumerate(large) if key in result}
        lengths = [gain - 1 for gain in shown.values()]
        colour = "#b0b7c0" if number else "#1f6feb"
        bars = axes.barh(list(shown), lengths, height, left=1, color=colour, label=label)
        axes.bar_label(bars, [f"{gain:.2f}" for gain in shown.values()], padding=2, fontsize=8)
    axes.set_yticks(range(len(large)), [result["name"] for result in large])
    axes.invert_yaxis()
    axes.set_xlabel(f"Speed-up over eager PyTorch {results[0]['torch']} on an {results[0]['gpu']}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, metadata={"Date": None})


def report(path: Path, older: Path | None, docs: Path) -> None:
    results = read_results(path)
    by_name = {result["name"]: result for result in results}
    for result in read_results(older) if older else ():
        by_name[result["name"]] |= {f"older_{key}": result[key] for key in ("speed_up", "torch")}
    page = docs / "accelerate.md"
    marked = r"(?s)(?<=<!-- models.py -->\n).*?(?=<!-- end -->)"
    page.write_text(re.sub(marked, table_of(results) + "\n", page.read_text(), count=1))
    draw(results, docs / "models.svg")
    for result in results:
        if "first_step" in result and "our_first_step" in result:
            added = result["our_first_step"] - result["first_step"]
            print(
                f"{result['name']}: the first step takes {result['first_step']:.2f} s, {added:+.2f}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    measuring = commands.add_parser("measure")
    measuring.add_argument("names", nargs="*", metavar="MODEL")
    measuring.add_argument("--parts", default="eager,first,compiled", type=lambda s: s.split(","))
    reporting = commands.add_parser("report")
    reporting.add_argument("results", type=Path)
    reporting.add_argument("older", type=Path, nargs="?", help="the same with an older PyTorch")
    reporting.add_argument("--docs", type=Path, default=Path(__file__).parents[1] / "docs")
    options = parser.parse_args()
    if options.command == "measure":
        measure(options.names, options.parts)
    else:
        report(options.results, options.older, options.docs)


if __name__ == "__main__":
    main()
