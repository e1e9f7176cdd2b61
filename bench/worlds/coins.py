"""`coins.fit` for k up to 8, against the best of 50 starts of EM in NumPy."""

from functools import partial

import numpy as np
from scipy import optimize, special

from bench.worlds import populations
from bench.worlds.judge import Target, Verdict
from jaxmix import Status, coins

TARGETS = [Target("nats short", 0.01, 0.995), Target("nats short with status OK", 2, 1)]


def em_step(weights, biases, heads, tosses, counts):
    """The log-likelihoods of a stack of mixtures, without coefficients, and their expected sums."""
    biases = biases.clip(1e-300, 1 - 1e-16)
    logs = np.stack([np.log(weights + 1e-300), np.log(biases), np.log1p(-biases)], -1)
    joint = logs @ np.array([np.ones(len(heads)), heads, tosses - heads])
    top = joint.max(-2, keepdims=True)
    joint = np.exp((joint - top).clip(-700))
    chances = joint.sum(-2, keepdims=True)
    sums = (joint / chances) @ np.array([counts, counts * heads, counts * tosses], float).T
    return (np.log(chances) + top)[..., 0, :] @ counts, np.moveaxis(sums, -1, 0)


def _polished(weights, biases, *rows):
    """EM crawls along a ridge, so SciPy's BFGS finishes its climb."""
    k, m = len(weights), rows[2].sum()

    def loss(x):
        weights, biases = special.softmax(x[:k]), special.expit(x[k:])
        value, (units, heads, tosses) = em_step(weights, biases, *rows)
        return -value, np.append(m * weights - units, biases * tosses - heads)

    start = np.append(np.log(weights + 1e-12), special.logit(biases.clip(1e-12, 1 - 1e-12)))
    return -optimize.minimize(loss, start, jac=True, options={"maxiter": 300}).fun


def best_of_starts(rng, k, heads, tosses, counts, n_starts=50):
    """Starts are the rates of random rows, drawn by their coins, by their tosses or evenly."""
    rates, ways = (heads + 0.5) / (tosses + 1), [counts, counts * tosses, np.ones(len(counts))]
    chosen = [rng.choice(rates, k, p=ways[i % 3] / ways[i % 3].sum()) for i in range(n_starts)]
    biases = special.expit(special.logit(chosen) + rng.normal(0, 0.05, (n_starts, k)))
    weights = np.full((n_starts, k), 1 / k)
    for _ in range(80):
        values, (units, shown, tossed) = em_step(weights, biases, heads, tosses, counts)
        weights, biases = units / counts.sum(), shown / (tossed + 1e-300)
    best = np.argsort(-values)[:3]
    return max(_polished(weights[i], biases[i], heads, tosses, counts) for i in best)


def judge(draw, kind, rng):
    population, k = draw(rng), int(rng.integers(2, 9))
    rows = heads, tosses, counts = populations.records(rng, population, kind, 2 * k - 1)
    k = min(k, (tosses.max() + 1) // 2)
    fit = coins.fit(coins.histogram(*rows), k)
    reached = em_step(fit.mixture.weights, fit.mixture.biases, *rows)[0]
    short = best_of_starts(rng, k, *rows) - reached
    figures = {"nats short": short}
    if fit.status <= Status.FEWER_COMPONENTS:
        figures["nats short with status OK"] = short
    design = f"k={k} on {population.name}, m={counts.sum():,}, up to {tosses.max():,} tosses"
    return Verdict(f"{design}, {len(heads)} rows, {Status(int(fit.status)).name}", figures)


STRATA = {name: partial(judge, *how) for name, how in populations.STRATA.items()}
