"""The work that `bench.gpu` times on a card and on the same machine's CPU, easy and hard."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

import jaxmix as jm
from bench import calls
from bench.dice_inputs import random_dice, roll
from jaxmix import coins, dice, gaussians


class Job(NamedTuple):
    """`prepare(size)` gives a call that does that many `noun`. The CPU may get fewer."""

    prepare: Callable
    noun: str
    size: int
    cpu_size: int
    at_least: float | None = None
    """The target, in `noun` a second."""


def _nothing(_):
    return ()


def _any_three(key):
    weights, biases = jax.random.split(key)
    return coins.Mixture(
        jax.random.dirichlet(weights, np.full(3, 2.0)), jax.random.uniform(biases, (3,))
    )


def simulated(truth, k, m, aperture, count):
    run = partial(jm.simulate, 0, truth, partial(coins.fit, k=k), _nothing)
    return lambda: run(m=m, aperture=aperture, n_replicates=count)


def two_coins(biases, m):
    return partial(simulated, coins.Mixture([0.5, 0.5], biases), 2, m, 3)


def distributions(method, count):
    return partial(coins.fit_distribution, *calls.tables(count), method=method)


def two_dice(n_rolls, n_faces=10**5):
    rng = np.random.default_rng(0)
    faces = roll(rng, random_dice(rng, n_faces, 2), n_rolls // 4, 4)[0]
    return partial(dice.fit, dice.rolls(faces, n_faces), 2)


def two_gaussians(m):
    return partial(gaussians.fit, calls.points(m)[0])


def gaussian_bootstrap(count):
    data = calls.points(272)[0]
    return partial(jm.bootstrap, 0, data, gaussians.fit, n_resamples=count, method="percentile")


def one_table(_):
    return partial(calls.THREE, *calls.tables(1))


_THREE = coins.Mixture(np.full(3, 1 / 3), [1 / 6, 1 / 2, 5 / 6])

JOBS = {
    "two coins, easy": Job(two_coins([0.3, 0.7], 10**4), "replicates", 2**25, 2**22, 1e9),
    "two coins, close": Job(two_coins([0.45, 0.55], 10**4), "replicates", 2**23, 2**21, 3e7),
    "three coins": Job(partial(simulated, _THREE, 3, 10**4, 10), "replicates", 2**24, 2**21, 1e8),
    "three random coins": Job(
        partial(simulated, _any_three, 3, 10**4, 10), "replicates", 2**21, 2**18
    ),
    "NPMLE": Job(partial(distributions, "npmle"), "fits", 2**18, 2**15, 1e6),
    "default distribution": Job(partial(distributions, "adaptive"), "fits", 2**16, 2**13),
    "two dice": Job(two_dice, "rolls", 10**8, 10**7, 1e8),
    "two Gaussians": Job(two_gaussians, "points", 10**7, 10**7),
    "bootstrap of Gaussians": Job(gaussian_bootstrap, "resamples", 2**16, 2**14),
    "one small table": Job(one_table, "fits", 1, 1),
}
