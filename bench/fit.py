"""Fits the cost model's weights to recorded timings. Needs NumPy and SciPy, and no GPU.

python3 bench/fit.py                                    # all of bench/timings; rewrites the weights
python3 bench/fit.py bench/timings/h100.jsonl.xz --judge bench/timings/h200.jsonl.xz

The result depends on the timings and the terms alone, and not on the weights that are there.
"""

import argparse
import json
import lzma
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

Array = NDArray[Any]
Trial = dict[str, Any]  # One case on one card, as `calibrate terms` writes it.

ROOT = Path(__file__).resolve().parents[1]
WEIGHTS = ROOT / "jit/planner/weights.hpp"
TERM = re.compile(r'"(?P<name>\w+)",\s+Account::k(?P<account>\w+),\s+(?P<weight>[^}]+)\}')

# These mirror Bill::total. Each account has what a term typically adds to it, before the fit.
# Detours count as Memory, since `calibrate terms` has scaled them.
LIMITS = {"Issue": 0.1, "Passes": 0.1, "Memory": 0.005, "Latency": 0.1}
ACCOUNTS = LIMITS | {"ExposedIssue": 0.03, "ExposedPasses": 0.03, "Wait": 0.005}
NORM = 4
HONESTY = 0.5  # How much a wrong prediction counts, beside a wrong pick.
PRIOR = 0.002  # How firmly a weight that the timings say little about stays where it started.


def read_trials(paths: list[Path], calibrate: Path) -> list[Trial]:
    trials = []
    for path in paths:
        timings = lzma.decompress(path.read_bytes())
        terms = subprocess.check_output([calibrate, "terms"], input=timings)
        card = path.name.split(".")[0]
        trials += [trial | {"card": card} for trial in map(json.loads, terms.splitlines())]
    return [trial for trial in trials if trial["plans"]]


@dataclass
class Timings:
    """Each row is one plan of one trial."""

    accounts: Array  # A matrix that sums the columns of `amounts` into their accounts.
    amounts: Array
    launches: Array
    shares: Array
    trials: Array  # The index of each row's trial, in ascending order.

    @classmethod
    def of(cls, trials: list[Trial], accounts: dict[str, str]) -> "Timings":
        rows = [(i, trial, plan) for i, trial in enumerate(trials) for plan in trial["plans"]]
        return cls(
            np.eye(len(ACCOUNTS))[[list(ACCOUNTS).index(each) for each in accounts.values()]],
            np.array([[plan["terms"].get(name, 0.0) for name in accounts] for *_, plan in rows]),
            np.array([trial["launch"] for _, trial, _ in rows]),
            np.array([plan["share"] for *_, plan in rows]),
            np.array([i for i, *_ in rows]),
        )

    def log_costs(self, weights: Array) -> tuple[Array, Array]:
        """Also gives their derivatives by each account's sum."""
        sums = self.amounts @ (weights[:, None] * self.accounts) + 1e-9
        limits, exposures, waits = np.split(sums, [len(LIMITS), -1], axis=1)
        exposed = limits[:, : exposures.shape[1]]
        norm = np.linalg.norm(limits, NORM, axis=1)
        times = norm + (exposed * exposures).sum(axis=1) + waits[:, 0] + self.launches
        slopes = np.hstack([(limits / norm[:, None]) ** (NORM - 1), exposed, np.ones_like(waits)])
        slopes[:, : exposures.shape[1]] += exposures
        return np.log(times / (1 + self.launches)), slopes / times[:, None]


def loss_and_slopes(timings: Timings, log_costs: Array, softness: float) -> tuple[float, Array]:
    """The loss, and its derivative by each log cost.

    The planner needs each case's ranking more than its level. So the main part is the time lost
    by picking plans at random, the cheaper the likelier. A lesser part keeps predictions honest.
    """
    trials, log_times = timings.trials, -np.log(timings.shares)
    cheapest = np.minimum.reduceat(log_costs, np.flatnonzero(np.diff(trials, prepend=-1)))
    odds = np.exp((cheapest[trials] - log_costs) / softness)
    odds /= np.bincount(trials, odds)[trials]
    expected = np.bincount(trials, odds * log_times)
    pick_slopes = odds * (expected[trials] - log_times) / softness

    errors = log_costs - log_times
    sizes = np.hypot(errors, 0.01)
    care = HONESTY * np.minimum(timings.shares, 1) ** 2 / np.bincount(trials)[trials]
    return float(expected.sum() + care @ sizes), pick_slopes + care * errors / sizes


def fit(trials: list[Trial], accounts: dict[str, str]) -> Array:
    """Weights are fitted as logarithms, which keeps them positive, and held near their start."""
    timings = Timings.of(trials, accounts)
    typical = np.array([np.quantile(t[t > 0], 0.9) if t.any() else 1.0 for t in timings.amounts.T])
    start = np.log(timings.accounts @ list(ACCOUNTS.values()) / typical)
    start[list(accounts).index("memory_base")] = 0

    def objective(log_weights: Array, softness: float) -> tuple[float, Array]:
        weights = np.exp(log_weights)
        log_costs, by_account = timings.log_costs(weights)
        loss, slopes = loss_and_slopes(timings, log_costs, softness)
        by_term = timings.amounts.T @ (by_account * slopes[:, None]) * timings.accounts
        drift = log_weights - start
        return loss + PRIOR * drift @ drift, by_term.sum(axis=1) * weights + 2 * PRIOR * drift

    log_weights = start
    bounds = [(value - 8, value + 5) for value in start]
    for softness in (0.1, 0.02, 0.007):
        log_weights = minimize(
            objective, log_weights, (softness,), jac=True, bounds=bounds, options={"maxiter": 400}
        ).x
    return np.asarray(np.exp(log_weights))


def judge(trials: list[Trial], accounts: dict[str, str], weights: Array) -> None:
    """Notes in each trial the measured share of the plan that these weights pick."""
    timings = Timings.of(trials, accounts)
    log_costs = timings.log_costs(weights)[0]
    for i, trial in enumerate(trials):
        trial["picked"] = trial["plans"][log_costs[timings.trials == i].argmin()]["share"]


def report(trials: list[Trial]) -> None:
    groups: dict[tuple[str, str], list[Trial]] = {}
    for trial in trials:
        suite = trial["suite"] if trial["tier"] == "exact" else "(class)"
        groups.setdefault((trial["card"], suite), []).append(trial)
    for (card, suite), members in sorted(groups.items()):
        picks = [trial["picked"] for trial in members]
        bests = [max(plan["share"] for plan in trial["plans"]) for trial in members]
        pick, best = np.exp(np.log([picks, bests]).mean(axis=1))
        print(
            f"{card} {suite:8} {len(members):4} cases  "
            f"picked {pick:.3f} (worst {min(picks):.2f})  best {best:.3f} (worst {min(bests):.2f})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timings", type=Path, nargs="*")
    parser.add_argument("--calibrate", type=Path, default=ROOT / "build/calibrate")
    parser.add_argument("--judge", type=Path, nargs="+", help="only report, on these timings")
    parser.add_argument("--folds", type=int, help="only report, on cases held out of each fit")
    args = parser.parse_args()
    text = WEIGHTS.read_text()
    accounts = {
        term["name"]: term["account"].replace("Detours", "Memory") for term in TERM.finditer(text)
    }
    paths = args.timings or sorted((ROOT / "bench/timings").glob("*.xz"))
    judged = trials = read_trials(paths, args.calibrate)
    if args.folds:
        names = sorted({trial["name"] for trial in trials})
        for fold in range(args.folds):
            held = set(names[fold :: args.folds])
            weights = fit([trial for trial in trials if trial["name"] not in held], accounts)
            judge([trial for trial in trials if trial["name"] in held], accounts, weights)
    else:
        weights = fit(trials, accounts)
        judged = read_trials(args.judge, args.calibrate) if args.judge else trials
        judge(judged, accounts, weights)
    report(judged)
    if not args.folds and not args.judge:
        fitted = iter(weights)
        WEIGHTS.write_text(
            TERM.sub(
                lambda term: f"{term[0].removesuffix(term['weight'] + '}')}{next(fitted):.3g}}}",
                text,
            )
        )


if __name__ == "__main__":
    main()
