"""Fits the cost model's weights to the output of `calibrate terms`. Needs NumPy and SciPy.

python3 bench/fit.py terms.jsonl --strategies tiled,direct,generic

It finds each term by its name in a weights.hpp under jit/, and rewrites the numbers there.
"""

import argparse
import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

Array = NDArray[Any]

JIT = Path(__file__).resolve().parents[1] / "jit"
LIMITS = ["Memory", "Issue", "Passes", "Latency"]
NORM = 8  # As in Bill::total.
PRIOR = 0.002  # How firmly a weight that the timings say little about stays where it started.
TERM = re.compile(
    r'"(?P<name>[\w.]+)",\s+Limit::k(?P<limit>\w+),\s+'
    r"(?:at_any_size\((?P<any>[^)]+)\)|"
    r"\{\.medium = (?P<medium>[^,]+),\s+\.large = (?P<large>[^}]+)\})"
)

Weight = tuple[str, str]  # A term's name, and "medium", "large" or "any".


def weight_files() -> list[Path]:
    return sorted(JIT.rglob("weights.hpp"))


@dataclass
class Timings:
    weights: list[Weight]  # One for each column of `terms`.
    limits: Array  # A matrix that sums those columns into their limits.
    terms: Array
    shares: Array
    cases: Array  # The index of each timing's case.
    suites: Array

    def where(self, mask: Array) -> "Timings":
        cases = np.unique(self.cases[mask], return_inverse=True)[1]
        return replace(
            self,
            terms=self.terms[mask],
            shares=self.shares[mask],
            cases=cases,
            suites=self.suites[mask],
        )

    def costs(self, weights: Array) -> Array:
        return np.asarray(np.linalg.norm((self.terms * weights) @ self.limits, NORM, axis=1))


def load(paths: list[Path], strategies: list[str]) -> Timings:
    """Cards differ a little, so a case is only compared with itself within one file."""
    rows = [
        row | {"name": f"{path} {row['name']}"}
        for path in paths
        for row in map(json.loads, path.read_text().splitlines())
        if row["strategy"] in strategies
    ]
    if not rows:
        raise SystemExit(f"no timing is of the strategies {', '.join(strategies)}")
    declared = {m["name"]: m for path in weight_files() for m in TERM.finditer(path.read_text())}
    amounts = [
        {
            (name, "any" if declared[name]["any"] else row["size"]): amount
            for name, amount in row["terms"].items()
        }
        for row in rows
    ]
    weights = sorted({weight for row in amounts for weight, amount in row.items() if amount})
    limits = np.eye(len(LIMITS))[[LIMITS.index(declared[name]["limit"]) for name, _ in weights]]
    terms = np.array([[row.get(weight, 0.0) for weight in weights] for row in amounts])
    shares, names, suites = (np.array([r[key] for r in rows]) for key in ("share", "name", "suite"))
    return Timings(weights, limits, terms, shares, np.unique(names, return_inverse=True)[1], suites)


def loss_and_slopes(timings: Timings, log_costs: Array, softness: float) -> tuple[float, Array]:
    """The loss, and its derivative by each log cost.

    The planner needs each case's ranking more than its level. So the main part is the time lost
    by picking plans at random, the cheaper the likelier. A lesser part keeps predictions honest.
    """
    cases, log_times = timings.cases, -np.log(timings.shares)
    cheapest = np.full(cases.max() + 1, np.inf)
    np.minimum.at(cheapest, cases, log_costs)
    odds = np.exp((cheapest[cases] - log_costs) / softness)
    odds /= np.bincount(cases, odds)[cases]
    expected = np.bincount(cases, odds * log_times)
    pick_slopes = odds * (expected[cases] - log_times) / softness

    errors = log_costs - log_times
    sizes = np.hypot(errors, 0.01)
    care = 0.5 * timings.shares**2 / np.bincount(cases)[cases]
    return float(expected.sum() + care @ sizes), pick_slopes + care * errors / sizes


def fit(timings: Timings) -> Array:
    """Weights are fitted as logarithms, which keeps them positive, and held near their start."""
    typical = np.array([np.median(t[t > 0]) if t.any() else 1.0 for t in timings.terms.T])
    start = np.log(np.where(timings.limits[:, 0] == 1, 0.003, 0.1) / typical)
    start[[name.endswith(".memory_base") for name, _ in timings.weights]] = 0

    def objective(log_weights: Array, softness: float) -> tuple[float, Array]:
        parts = timings.terms * np.exp(log_weights)
        limits = parts @ timings.limits + 1e-9
        total = (limits**NORM).sum(axis=1)
        loss, slopes = loss_and_slopes(timings, np.log(total) / NORM, softness)
        by_limit = limits ** (NORM - 1) * (slopes / total)[:, None]
        drift = log_weights - start
        gradient = (parts * (by_limit @ timings.limits.T)).sum(axis=0)
        return loss + PRIOR * drift @ drift, gradient + 2 * PRIOR * drift

    log_weights = start
    bounds = [(value - 8, value + 5) for value in start]
    for softness in (0.1, 0.02, 0.005):
        log_weights = minimize(objective, log_weights, (softness,), jac=True, bounds=bounds).x
    return np.asarray(np.exp(log_weights))


def report(timings: Timings, costs: Array) -> None:
    """For each suite, the measured share of the model's pick beside that of the best plan."""
    for suite in np.unique(timings.suites):
        groups = [timings.cases == case for case in set(timings.cases[timings.suites == suite])]
        picks = np.array([timings.shares[group][costs[group].argmin()] for group in groups])
        bests = np.array([timings.shares[group].max() for group in groups])
        pick, best = np.exp(np.log([picks, bests]).mean(axis=1))
        print(f"{suite:8} picked {pick:.3f} (worst {picks.min():.3f})  best {best:.3f}")


def held_out_costs(timings: Timings, folds: int) -> Array:
    costs = np.zeros_like(timings.shares)
    for fold in range(folds):
        held = timings.cases % folds == fold
        costs[held] = timings.costs(fit(timings.where(~held)))[held]
    return costs


def rewrite(path: Path, fitted: dict[Weight, float]) -> None:
    """Weights that no timing bears on stay as they are."""
    text = path.read_text()
    for term in reversed(list(TERM.finditer(text))):
        for size in ("large", "medium", "any"):
            if (weight := fitted.get((term["name"], size))) is not None:
                text = f"{text[: term.start(size)]}{weight:.4g}{text[term.end(size) :]}"
    path.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("terms", type=Path, nargs="+")
    parser.add_argument("--strategies", required=True, help="name all that share any weights")
    parser.add_argument("--folds", type=int, help="report on held-out cases, in this many folds")
    args = parser.parse_args()
    timings = load(args.terms, args.strategies.split(","))
    weights = fit(timings)
    print(f"{len(timings.shares)} timings of {timings.cases.max() + 1} cases")
    report(timings, held_out_costs(timings, args.folds) if args.folds else timings.costs(weights))
    for path in weight_files():
        rewrite(path, dict(zip(timings.weights, weights, strict=True)))


if __name__ == "__main__":
    main()
