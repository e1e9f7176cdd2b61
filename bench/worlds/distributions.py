"""`coins.fit_distribution`, against the true biases of the coins that were drawn."""

from functools import partial

import numpy as np
from scipy import stats

from bench.worlds import designs, each_coin, populations
from bench.worlds.judge import Target, Verdict
from jaxmix import Status, coins

TARGETS = [
    Target("error of the mean, in standard errors", 4, 0.95),
    Target("distance over that of the rates, with sampling error", 1.25, average=stats.gmean),
    Target("error of posterior means over that of the rates", 1.02, average=stats.gmean),
    Target("failed", 0, 1),
]


def judge(draw, kind, rng):
    # Each new number of rows compiles for seconds, and `each_coin` has the other sizes.
    design, biases, heads, tosses = each_coin.world(draw, kind, rng, designs.units(rng, 2000, 500))
    fit, rates = coins.fit_distribution(coins.histogram(heads, tosses)), heads / tosses
    noise = np.mean((biases * (1 - biases) + 1 / tosses.sum()) / tosses)
    error = np.sqrt((biases.var() + noise) / len(biases))
    distance = stats.wasserstein_distance(fit.mixture.biases, biases, fit.mixture.weights)
    figures = {
        0: abs(fit.mixture.moment(1) - biases.mean()) / error,
        1: distance / (stats.wasserstein_distance(rates, biases) + error),
        3: fit.status != Status.OK,
    }
    if draw is not populations.dependent:  # there a mixture cannot know what the tosses say
        ours, raw = (
            np.mean((x - biases) ** 2) for x in (fit.mixture.posterior_mean(heads, tosses), rates)
        )
        figures[2] = (ours + 1e-16) / (raw + 1e-16)
    return Verdict(design, {TARGETS[i].figure: x for i, x in figures.items()})


STRATA = {
    name: partial(judge, draw, kind)
    for name, (draw, kind) in populations.STRATA.items()
    if kind in ("unequal", "long")
}
