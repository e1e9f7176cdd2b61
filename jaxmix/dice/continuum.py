"""Any distribution of coins, where only part of [0, 1] is in use.

The ends of a segment map to unknown biases, while the shapes of `coins.fit_distribution` span all
of [0, 1]. So beta distributions on any interval, Pearson's type I, are tried beside them.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix import coins
from jaxmix._core.results import Fit
from jaxmix.coins.likelihood import log_binomial
from jaxmix.numerics.devices import over

N_ATOMS = 64

_SLACK = 4.0  # nats by which the betas may fall short of the general fit and still be preferred
_TAIL = 0.002  # the share that is moved in at each end, so that stray atoms stretch no segment


@functools.cache
def _beta_shapes() -> Any:
    """Quantiles of a grid of betas, from two spikes to a bell, each with mean 0 and variance 1."""
    from scipy.special import betaincinv, expit  # slow to import

    means, sizes = np.meshgrid(expit(np.linspace(-2.4, 2.4, 61)), np.geomspace(0.05, 50, 21))
    a, b = (np.reshape(share * sizes, (-1, 1)) for share in (means, 1 - means))
    quantiles = betaincinv(a, b, (np.arange(N_ATOMS) + 0.5) / N_ATOMS)
    return (quantiles - quantiles.mean(1, keepdims=True)) / quantiles.std(1, keepdims=True)


def _stretched_beta(data: coins.Histogram, like: coins.Mixture) -> tuple[Array, Array]:
    """Posterior mean quantiles over betas with the mean and variance of `like`; the best fit."""
    mean = like.weights @ like.biases
    spread = jnp.sqrt(like.weights @ (like.biases - mean) ** 2)
    candidates = jnp.clip(mean + spread * jnp.asarray(_beta_shapes()), 1e-9, 1 - 1e-9)

    def log_likelihood(biases: Array) -> Array:
        cells = jax.nn.logsumexp(log_binomial(data.heads, data.tosses, biases), axis=1)
        return data.counts @ (cells - jnp.log(N_ATOMS))

    values = over(log_likelihood, candidates)
    return jax.nn.softmax(values) @ candidates, values.max()


def _coarsened(weights: Array, biases: Array) -> coins.Mixture:
    """Merge the atoms in each of `N_ATOMS` equal cells into one at their mean."""
    order = jnp.argsort(biases)
    weights, biases = weights[order], biases[order]
    low = biases[jnp.argmax(jnp.cumsum(weights) > _TAIL)]
    high = biases[::-1][jnp.argmax(jnp.cumsum(weights[::-1]) > _TAIL)]
    biases = jnp.clip(biases, low, high)
    cell = ((biases - low) / (high - low + 1e-12) * N_ATOMS).astype(int)
    mass, moment = (jax.ops.segment_sum(x, cell, N_ATOMS) for x in (weights, weights * biases))
    return coins.Mixture.unchecked(weights=mass, biases=jnp.where(mass > 0, moment / mass, low))


def fit_continuum(data: coins.Histogram) -> Fit[coins.Mixture]:
    """A beta on some interval, unless the data reject it for the general fit."""
    general = coins.fit_distribution(data)
    quantiles, value = _stretched_beta(data, general.mixture)
    smooth = value > general.log_likelihood - _SLACK
    weights = jnp.append(general.mixture.weights * ~smooth, jnp.full(N_ATOMS, 1 / N_ATOMS) * smooth)
    mixture = _coarsened(weights, jnp.append(general.mixture.biases, quantiles))
    return general.replace(mixture=mixture, log_likelihood=mixture.log_likelihood(data))
