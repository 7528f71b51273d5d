"""Fits the cost model's weights to the output of `calibrate terms`. Needs NumPy and SciPy.

python3 tests/bench/fit.py terms.jsonl
"""

import argparse
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

Array = NDArray[Any]

PLAN = Path(__file__).resolve().parents[2] / "server" / "plan"
WEIGHTS = PLAN / "cost_weights.hpp"
NORM = 8  # As in CostModel::weigh.
PRIOR = 0.002  # How firmly a weight that the timings say little about stays where it started.


def read_terms() -> tuple[list[str], Array]:
    """The names of the terms, and a matrix that sums them into their limits."""
    text = re.sub(r"//.*", "", (PLAN / "cost_terms.hpp").read_text())
    listed, starts = re.findall(r"(?:enum Term|kLimitStarts)[^{]*\{([^}]*)\}", text)
    names = re.findall(r"k\w+", listed)
    edges = [names.index(name) for name in re.findall(r"k\w+", starts)]
    limit = np.searchsorted(edges, np.arange(len(names) - 1), side="right") - 1
    return names[:-1], np.eye(len(edges) - 1)[limit]


NAMES, LIMITS = read_terms()


@dataclass
class Timings:
    terms: Array
    shares: Array
    cases: Array  # The index of each timing's case.
    suites: Array

    def where(self, mask: Array) -> "Timings":
        cases = np.unique(self.cases[mask], return_inverse=True)[1]
        return Timings(self.terms[mask], self.shares[mask], cases, self.suites[mask])

    def costs(self, weights: Array) -> Array:
        return np.asarray(np.linalg.norm((self.terms * weights) @ LIMITS, NORM, axis=1))


def table_of(row: dict[str, Any]) -> str:
    if row["choice"].startswith("tma"):
        return "kTmaWeights"
    return ["", "kMediumWeights", "kLargeWeights"][int(row["size"])]


def load(paths: list[Path], table: str) -> Timings:
    """Cards differ a little, so a case is only compared with itself within one file."""
    rows = [
        row | {"name": f"{path} {row['name']}"}
        for path in paths
        for row in map(json.loads, path.read_text().splitlines())
        if table_of(row) == table
    ]
    terms, shares, names, suites = (
        np.array([row[key] for row in rows]) for key in ("terms", "share", "name", "suite")
    )
    return Timings(terms, shares, np.unique(names, return_inverse=True)[1], suites)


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
    start = np.log(np.where(LIMITS[:, 0] == 1, 0.003, 0.1) / typical)
    start[0] = 0

    def objective(log_weights: Array, softness: float) -> tuple[float, Array]:
        parts = timings.terms * np.exp(log_weights)
        limits = parts @ LIMITS + 1e-9
        total = (limits**NORM).sum(axis=1)
        loss, slopes = loss_and_slopes(timings, np.log(total) / NORM, softness)
        by_limit = limits ** (NORM - 1) * (slopes / total)[:, None]
        drift = log_weights - start
        gradient = (parts * (by_limit @ LIMITS.T)).sum(axis=0)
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


def read_weights() -> dict[str, Array]:
    tables = re.findall(r"Terms (\w+)\{([^}]*)\}", WEIGHTS.read_text())
    return {name: np.array(re.findall(r"(\S+),", body), dtype=float) for name, body in tables}


def render(tables: dict[str, Array]) -> str:
    lines = ["// Written by tests/bench/fit.py from timings on an H100.", "#pragma once", ""]
    lines += ['#include "server/plan/cost_terms.hpp"', "", "namespace permuted {", ""]
    for table, weights in tables.items():
        lines.append(f"constexpr Terms {table}{{")
        for name, weight in zip(NAMES, weights, strict=True):
            lines.append(f"    {f'{weight:.4g},':<12}// {name}")
        lines += ["};", ""]
    return "\n".join([*lines, "}  // namespace permuted", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("terms", type=Path, nargs="+")
    parser.add_argument("--folds", type=int, help="report on held-out cases, in this many folds")
    parser.add_argument("--tma", action="store_true", help="fit the TMA kernels, not the others")
    args = parser.parse_args()
    tables = read_weights()
    for table in ["kTmaWeights"] if args.tma else ["kMediumWeights", "kLargeWeights"]:
        timings = load(args.terms, table)
        tables[table] = fit(timings)
        print(f"{table}: {len(timings.shares)} timings of {timings.cases.max() + 1} cases")
        in_sample = timings.costs(tables[table])
        report(timings, held_out_costs(timings, args.folds) if args.folds else in_sample)
    WEIGHTS.write_text(render(tables))


if __name__ == "__main__":
    main()
