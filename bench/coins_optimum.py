"""Is the default coin fit the global maximum? An independent optimiser tries to beat it."""

import numpy as np
from scipy import optimize, special, stats

from bench.harness import Row
from jaxmix import coins


def random_problem(rng, largest_k=4, largest_aperture=50):
    """Data from a random truth, and a k that is right or too large."""
    k = rng.integers(2, largest_k + 1)
    true_k = k if rng.random() < 0.6 else rng.integers(1, k)
    aperture = int(np.exp(rng.uniform(np.log(2 * k - 1), np.log(largest_aperture + 1))) + 1e-9)
    apertures = (
        [aperture] if rng.random() < 0.6 else np.unique([aperture, *rng.integers(1, aperture, 3)])
    )
    heads, tosses = np.array([(h, n) for n in apertures for h in range(n + 1)]).T
    chances = stats.binom.pmf(heads[:, None], tosses[:, None], rng.uniform(size=(1, true_k)))
    chances = chances @ rng.dirichlet(np.ones(true_k))
    counts = rng.multinomial(int(10 ** rng.uniform(2, 9)), chances / chances.sum())
    return heads, tosses, counts, k


def best_of_starts(rng, heads, tosses, counts, k, n_starts=50):
    """The highest log-likelihood that SciPy's Levenberg-Marquardt reaches from random starts.

    The residuals are Poisson deviances, whose least squares is the maximum likelihood. Unlike a
    quasi-Newton method on the likelihood itself, this follows the narrow ridges of m = 10^9.
    """
    h, t = heads[:, None], (tosses - heads)[:, None]
    units = np.array([counts[tosses == n].sum() for n in tosses])
    log_choose = np.log(special.comb(tosses, heads))[:, None]

    def terms(x):
        log_bias, log_rest = special.log_expit(x[k:]), special.log_expit(-x[k:])
        return (
            np.exp(log_choose + special.log_softmax(x[:k]) + h * log_bias + t * log_rest) + 1e-300
        )

    def residuals(x):
        means = units * terms(x).sum(1)
        gap = counts - means
        return np.sign(gap) * np.sqrt(
            np.maximum(2 * (special.xlog1py(counts, np.maximum(gap / means, -1 + 1e-16)) - gap), 0)
        )

    def jacobian(x):
        parts, r = units[:, None] * terms(x), residuals(x)
        means = parts.sum(1)
        slope = np.where(abs(r) > 1e-4, (1 - counts / means) / r, -1 / np.sqrt(means))
        by_weight = parts - means[:, None] * special.softmax(x[:k])
        by_bias = parts * (h - (h + t) * special.expit(x[k:]))
        return np.vstack(
            [
                np.nan_to_num(slope[:, None] * np.hstack([by_weight, by_bias])),
                np.zeros((2 * k, 2 * k)),
            ]
        )

    def climb():
        start = np.concatenate(
            [np.log(rng.dirichlet(np.ones(k))), special.logit(rng.uniform(size=k))]
        )
        padded = lambda x: np.append(np.nan_to_num(residuals(x)), np.zeros(2 * k))  # noqa: E731
        end = optimize.leastsq(
            padded, start, Dfun=jacobian, ftol=1e-9, maxfev=150, full_output=True
        )[0]
        return counts @ np.log(terms(end).sum(1))

    with np.errstate(all="ignore"):
        return np.nanmax([climb() for _ in range(n_starts)])


def shortfall(rng, n_starts=50, **limits):
    """Nats by which the independent optimiser beats the default on one random problem."""
    heads, tosses, counts, k = random_problem(rng, **limits)
    ours = coins.fit(coins.histogram(heads, tosses, counts), k).mixture
    chances = stats.binom.pmf(heads[:, None], tosses[:, None], ours.biases[None]) @ ours.weights
    return (
        best_of_starts(rng, heads, tosses, counts, k, n_starts)
        - special.xlogy(counts, chances).sum()
    )


def rows(count=400):
    gaps = np.array([shortfall(np.random.default_rng([2, i])) for i in range(count)])
    detail = f"{count} random truths; worst {gaps.max():.2g} nat; "
    detail += f"ours is better by 0.01 in {np.mean(gaps < -0.01):.1%}"
    yield Row(
        "Within 0.01 nat of the best of 50 starts",
        100 * np.mean(gaps <= 0.01),
        "%",
        detail,
        at_least=99,
    )
