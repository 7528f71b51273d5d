"""Times programs that never call settle(), from the moment that they import permuted.

python3 changing_shapes.py [PROGRAM_OR_MODEL..]    # on a GPU

Each runs in a new process with an empty cache. PyTorch has run each shape before. A program's
shapes change at every step, and its figures are speed-ups of whole passes. A model's do not, and
its figure is when the gain has come. A model then runs again, with the cache that it has left.
"""

import functools
import gc
import os
import random
import statistics
import sys
import tempfile
from collections.abc import Callable
from typing import Any

from models import seconds_of
from turns import Timer, in_turns

Pass = Callable[[], Any]
WATCHED_SECONDS = 5
MODELS = ("swin_b", "sam", "qwen3", "swin_t_train")


def over(model: Any, inputs: list[Any]) -> Pass:
    import torch

    return torch.no_grad()(lambda: [model(x) is None for x in inputs])


def language_model() -> Any:
    from model_zoo import QWEN3, transformer

    return transformer("Qwen3ForCausalLM", "Qwen3Config", **QWEN3).bfloat16().eval()


def prefill(rng: random.Random) -> Pass:
    from model_zoo import tokens

    return over(language_model(), [tokens(16, n) for n in rng.sample(range(600, 1400), 60)])


def generate(_: random.Random) -> Pass:
    from model_zoo import tokens

    lengths = {"min_new_tokens": 100, "max_new_tokens": 100}
    return functools.partial(language_model().generate, tokens(32, 700), pad_token_id=0, **lengths)


def image_sizes(rng: random.Random) -> Pass:
    from model_zoo import images, timm_model

    inputs = [images(32, side).bfloat16() for side in rng.sample(range(224, 512), 40)]
    return over(timm_model("efficientnet_b0").bfloat16().eval(), inputs)


def batches(rng: random.Random) -> Pass:
    from model_zoo import images, timm_model

    inputs = [images(count).bfloat16() for count in rng.sample(range(32, 160), 40)]
    return over(timm_model("swin_tiny_patch4_window7_224").bfloat16().eval(), inputs)


PROGRAMS = {each.__name__: each for each in (prefill, generate, image_sizes, batches)}


def start(cache: str) -> None:
    os.environ["PERMUTED_CACHE_DIR"] = cache
    import permuted

    permuted.accelerate()


def settled_seconds(work: Pass) -> float:
    import permuted

    permuted.settle()
    return min(seconds_of(work) for _ in range(2))


def time_passes(work: Pass, eager: float, cache: str) -> str:
    starting = seconds_of(lambda: start(cache))
    first, second = starting + seconds_of(work), seconds_of(work)
    gains = (eager / each for each in (first, second, settled_seconds(work)))
    figures = "first pass {:.2f}, second {:.2f}, settled {:.2f}".format(*gains)
    return f"{figures}; a pass takes {eager:.2f} s in eager mode, and our start {starting:.2f} s"


def time_rise(step: Pass, eager: float, cache: str) -> str:
    starting = seconds_of(lambda: start(cache))
    times: list[float] = []
    while sum(times) < WATCHED_SECONDS:
        times.append(seconds_of(step))
    settled = settled_seconds(step)
    goal = eager - 0.9 * (eager - settled)
    for number in range(len(times)):
        if times[number] <= goal and statistics.median(times[number : number + 5]) <= goal:
            when = f"at step {number + 1}, after {starting + sum(times[:number]):.1f} s"
            return f"settled {eager / settled:.2f}; nine tenths of that gain {when}"
    return f"settled {eager / settled:.2f}; under nine tenths of that after {WATCHED_SECONDS} s"


def prepare(name: str, cache: str) -> Timer:
    import torch
    from model_zoo import step_of

    with torch.device("cuda"):
        work = PROGRAMS[name](random.Random(0)) if name in PROGRAMS else step_of(name)

    def timer() -> str:
        work()
        eager = min(seconds_of(work) for _ in range(2))
        # A full collection takes about 0.1 s, and would fall into a pass by chance.
        gc.collect()
        return (time_passes if name in PROGRAMS else time_rise)(work, eager, cache)

    return timer


def main() -> None:
    names = sys.argv[1:] or [*PROGRAMS, *MODELS]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        runs = [(name, "cold", f"{folder}/{number}") for number, name in enumerate(names)]
        runs += [(name, "warm", path) for name, _, path in runs if name in MODELS]
        results = in_turns(prepare, [(name, path) for name, _, path in runs], len(runs))
        for (name, cache, _), result in zip(runs, results, strict=True):
            print(f"{name}, {cache} cache: {result}", flush=True)


if __name__ == "__main__":
    main()
