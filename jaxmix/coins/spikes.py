"""`coins.fit`: a mixture of k coins."""

import functools
from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxmix._core.entry import entry
from jaxmix._core.faults import (
    STOPPING,
    Fault,
    check_choice,
    check_size,
    faulty,
    nonnegative,
    stopping_faults,
)
from jaxmix._core.results import Fit, Status, fail, fit_status
from jaxmix.coins.cells import TINY, Cells, attainable, halves, normalize
from jaxmix.coins.data import Histogram
from jaxmix.coins.inversion import invert_moments, moment_spikes
from jaxmix.coins.likelihood import log_coefficients
from jaxmix.coins.mixture import Mixture
from jaxmix.coins.search import Peak, Problem, maximize_likelihood
from jaxmix.numerics.lane_algebra import lanes_for
from jaxmix.numerics.lanes import lanewise, tiled

MAX_K = 20


def _refuse(data: Histogram, k: Any, **_: Any) -> None:
    if check_size("k", k, most=MAX_K) > data.max_k:
        raise ValueError(
            f"k={k} needs a coin with at least 2k-1 = {2 * k - 1} tosses, but the most is "
            f"{data.aperture:.0f}, which identifies k up to {data.max_k}"
        )


def _option_faults(moment_error: Any, **options: Any) -> Iterator[Fault]:
    yield from stopping_faults(**options)
    if moment_error is not None:
        yield from nonnegative("moment_error", moment_error, rank=0)


@entry(arrays=[*STOPPING, "moment_error"], faults=_option_faults, refuse=_refuse)
def fit(
    data: Histogram,
    k: int,
    *,
    method: str = "mle",
    init: Mixture | None = None,
    tolerance: Any = 1e-7,
    max_steps: Any = 2000,
    moment_error: Any = None,
) -> Fit[Mixture]:
    """Fit k spikes. Some coin must have been tossed at least 2k-1 times.

    Args:
        data: a histogram, or a batch of them.
        k: the number of spikes. Those that the data do not support come back with weight 0.
        method: `"mle"`, the global maximum of the likelihood, or `"moments"`, the algorithm of
            Rabani, Schulman and Swamy.
        init: where `"mle"` starts, instead of at the moment estimate.
        tolerance: the nats that a Newton step must promise for a climb to go on.
        max_steps: the most Newton steps in one climb.
        moment_error: for `"moments"`, the paper's ξ, a bound on the error of the moments that
            program (P) may use. By default the Hankel system is solved exactly.

    >>> truth = Mixture(weights=[0.4, 0.6], biases=[0.3, 0.7])
    >>> fit(truth.expected(m=1000, aperture=3), k=2).mixture
    coins.Mixture, k = 2
         weights  biases
      0   0.4000  0.3000
      1   0.6000  0.7000
    """
    k = check_size("k", k, most=MAX_K)
    check_choice("method", method, ["mle", "moments"])
    if init is not None and (method != "mle" or not isinstance(init, Mixture) or init.k != k):
        raise ValueError(f'init must be a coins.Mixture with k={k} spikes, for method="mle"')
    if moment_error is not None and method != "moments":
        raise ValueError('moment_error applies only to method="moments"')

    identified = data.counts @ (data.tosses >= 2 * k - 1) > 0
    wanted = identified & ~faulty(data.faults())
    cells, constant = Cells.of(data), log_coefficients(data)
    if method == "moments":
        point, value = lanewise(functools.partial(invert_moments, k=k))(cells, wanted, moment_error)
        converged, diagnostics = jnp.array(True), {}
    else:
        climb = lanewise(functools.partial(_climb, k=k, thorough=k > 1 and not data.design.brief))
        peak, steps = climb(
            cells, data.nominal_m, constant / data.m, wanted, init, tolerance, max_steps
        )
        point, value, converged, diagnostics = (
            peak.point,
            peak.value,
            peak.converged,
            {"steps": steps},
        )

    weights, biases = halves(point)
    biases = jnp.where(biases < TINY, 0.0, biases)
    mixture = Mixture.unchecked(weights=weights, biases=biases).ordered(biases)
    result = Fit(mixture, data.m * value + constant, fit_status(weights, converged), diagnostics)
    return fail(result, ~identified, Status.NOT_IDENTIFIED)


def _climb(
    cells: Cells,
    m: Array,
    constant: Array,
    wanted: Array,
    init: Mixture | None,
    tolerance: Array,
    max_steps: Array,
    k: int,
    thorough: bool,
) -> tuple[Peak, Array]:
    if init is None:
        start = tiled(lambda x: moment_spikes(x, k)[0], cells, width=lanes_for(len(cells.shares)))
    else:  # from a bias of exactly 0 or 1, some cells may be out of reach
        start = jnp.concatenate([init.weights, init.biases.clip(1e-9, 1 - 1e-9)])
    problem = Problem(cells, m, attainable(cells, m) - constant, tolerance, max_steps)
    return maximize_likelihood(normalize(start), problem, wanted, thorough)
