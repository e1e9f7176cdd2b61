"""`coins.empirical_bayes`, against each coin's true bias and two simple rivals."""

from functools import partial

import numpy as np
from scipy import optimize, special, stats

from bench.worlds import designs, populations
from bench.worlds.judge import Target, Verdict
from jaxmix import coins

TARGETS = [
    Target("error over the better rival's", 1.02, average=stats.gmean),
    Target("share of intervals that miss", 0.07),
]


def fitted_beta(heads, tosses):
    """The a and b of highest likelihood, by SciPy."""
    (heads, tosses), counts = np.unique([heads, tosses], axis=1, return_counts=True)

    def shape(x):
        size = np.exp(np.clip(x[1], -10, 20))
        return size * special.expit(x[0]), size * special.expit(-x[0])

    def loss(x):
        a, b = shape(x)
        return counts @ (special.betaln(a, b) - special.betaln(heads + a, tosses - heads + b))

    rate = (counts @ (heads / tosses) + 1e-9) / (counts.sum() + 2e-9)
    fits = [optimize.minimize(loss, [special.logit(rate), x], method="Nelder-Mead") for x in (1, 7)]
    return shape(min(fits, key=lambda fit: fit.fun).x)


def world(draw, kind, rng, m=None):
    population = draw(rng)
    m = m or designs.units(rng, 10**7 if rng.random() < 0.03 else 30_000)
    tosses = populations.apertures(rng, kind, m, 3)
    biases = populations.biases_of(rng, population, tosses)
    design = f"{population.name}, m={m:,}, {tosses.min():,} to {tosses.max():,} tosses"
    return design, biases, rng.binomial(tosses, biases), tosses


def judge(draw, kind, rng):
    design, biases, heads, tosses = world(draw, kind, rng)
    found, (a, b) = coins.empirical_bayes(0, heads, tosses), fitted_beta(heads, tosses)
    rates = heads / tosses
    ours, raw, beta = (
        np.mean((x - biases) ** 2) + 1e-16
        for x in (found.mean, rates, (heads + a) / (tosses + a + b))
    )
    figures = ours / min(raw, beta), np.mean((biases < found.low) | (biases > found.high))
    return Verdict(design, {target.figure: x for target, x in zip(TARGETS, figures, strict=True)})


STRATA = {name: partial(judge, *how) for name, how in populations.STRATA.items()}
