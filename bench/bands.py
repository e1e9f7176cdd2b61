"""Bounds on a distribution of biases, and each coin's estimate: coverage, width and prediction."""

from functools import partial

import numpy as np
import polars as pl
from scipy import optimize, stats

from bench.distributions import DESIGNS, KINDS, LEVELS, draw, random_truth
from bench.harness import Row, duration, peak_gigabytes, real_data, timed
from jaxmix import coins


def cutting_planes(counts, grid, cost):
    """The least cost @ w under Pearson's test, by linear programs on tangents to each O²/E."""
    n = len(counts)
    expected = counts.sum() * stats.binom.pmf(np.arange(n)[:, None], n - 1, grid)
    rows, limits = [np.r_[0 * grid, np.ones(n)]], [counts.sum() + stats.chi2.ppf(0.95, n - 1)]
    at = counts
    for _ in range(25):
        rows += [*np.hstack([-((counts / at) ** 2)[:, None] * expected, -np.eye(n)])]
        limits += [*-2 * counts**2 / at]
        best = optimize.linprog(
            np.r_[cost, np.zeros(n)], rows, limits, [np.r_[1 + 0 * grid, np.zeros(n)]], [1]
        )
        at = np.maximum(expected @ best.x[:-n], counts / 2)
    return best.fun


def independent_band(data, x):
    grid = np.concatenate([np.linspace(0, 1, 301), x, x + 1e-12])
    return [
        [sign * cutting_planes(data.counts, grid, sign * (grid <= point)) for point in x]
        for sign in (1, -1)
    ]


def band_width():
    """On tables that have five coins in every cell, so that both solve the same region."""
    rng, x, ratios = np.random.default_rng(5), np.array([0.25, 0.5, 0.75]), []
    for kind in KINDS:
        for m, aperture in [(1000, 4), (10**4, 6), (10**5, 10)]:
            data = draw(rng, [random_truth(rng, kind)], [m], aperture)[0]
            band = coins.cdf_band(data, x)
            if data.counts.min() >= 5 and band.status == 0:
                low, high = np.array(independent_band(data, x))
                ratios.append(np.sum(band.high - band.low) / np.sum(high - low))
    detail = f"the largest ratio in {len(ratios)} data sets; the least is {min(ratios):.3f}"
    yield Row(
        "Band's width, beside SciPy's cutting planes", max(ratios), "times", detail, at_most=1.1
    )


def band_coverage(m, count=100):
    """The band must hold the whole CDF, so some of the points lie on and beside each spike."""
    smooth = coins.Mixture(np.full(len(LEVELS), 1 / len(LEVELS)), stats.beta.ppf(LEVELS, 2, 5))
    spiky = coins.Mixture([0.3, 0.7], [0.2137, 0.6421])
    x = np.array([0.1, 0.2136, 0.2137, 0.4, 0.642, 0.6421, 0.8])
    for name, truth, aperture in [
        ("smooth", smooth, 10),
        ("spiky", spiky, 10),
        ("spiky, K=1 to 50", spiky, DESIGNS["K=1 to 50"]),
    ]:
        band = coins.cdf_band(draw(np.random.default_rng(m), [truth], [m] * count, aperture), x)
        covered = np.mean(
            np.all((band.low <= truth.cdf(x) + 1e-9) & (truth.cdf(x) - 1e-9 <= band.high), axis=1)
        )
        error = 2 * np.sqrt(0.95 * 0.05 / count)
        detail = f"{count} data sets; 95% less two standard errors is the target"
        yield Row(
            f"Band covers, {name}, m={m:,}",
            100 * covered,
            "%",
            detail,
            at_least=round(100 * (0.95 - error), 1),
        )


def interval_coverage(count=4):
    rng = np.random.default_rng(11)
    for kind in ("narrow", *KINDS):
        covered = []
        for m, most in [(300, 10), (3000, 10), (300, 30), (20_000, 30)] * count:
            truth = random_truth(rng, kind)
            biases = (
                rng.beta(20, 60, m)
                if kind == "narrow"
                else rng.choice(truth.biases, m, p=truth.weights)
            )
            tosses = rng.integers(1, 11, m) if most == 10 else most
            found = coins.empirical_bayes(0, rng.binomial(tosses, biases), tosses)
            covered.append(np.mean((found.low <= biases) & (biases <= found.high)))
        detail = f"{len(covered)} populations; the worst had {min(covered):.0%}"
        yield Row(
            f"Coins' intervals cover, {kind}", 100 * np.mean(covered), "%", detail, at_least=93
        )


def long_records(count=8):
    """Few coins that are each known well, and many whose differences barely show."""
    rng = np.random.default_rng(12)
    for name, m, tosses, population in [
        ("15 coins of 10^5 tosses", 15, 10**5, partial(rng.beta, 3, 4)),
        ("60 coins of 5,000 tosses", 60, 5000, partial(rng.beta, 1, 20)),
        ("2,000 nearly equal coins of 10^4 tosses", 2000, 10**4, partial(rng.normal, 0.4, 0.0015)),
    ]:
        covered = []
        for biases in population(size=(count, m)):
            found = coins.empirical_bayes(0, rng.binomial(tosses, biases), tosses)
            covered.append(np.mean((found.low <= biases) & (biases <= found.high)))
        detail = f"{count} populations; the worst had {min(covered):.0%}"
        yield Row(
            f"Coins' intervals cover, {name}", 100 * np.mean(covered), "%", detail, at_least=93
        )


def prediction():
    """Split each batter's record at random, and predict one half from the other."""
    table = real_data("coins/lahman_career").filter(pl.col("trials") > 1)
    hits, trials = table["successes"].to_numpy(), table["trials"].to_numpy()
    first = trials // 2
    seen = np.random.default_rng(0).hypergeometric(hits, trials - hits, first)
    shape = np.exp(
        optimize.minimize(
            lambda x: -stats.betabinom.logpmf(seen, first, *np.exp(x)).sum(),
            [3, 4],
            method="Nelder-Mead",
        ).x
    )

    def error(rates):
        return np.average((rates - (hits - seen) / (trials - first)) ** 2, weights=trials - first)

    ours = error(coins.empirical_bayes(0, seen, first, n_resamples=1).mean)
    for name, rates in [
        ("raw rates", seen / first),
        ("the grand mean", seen.sum() / first.sum()),
        ("one beta prior", (seen + shape[0]) / (first + shape.sum())),
    ]:
        yield Row(
            f"Squared error on lahman_career, beside {name}",
            ours / error(rates),
            "of theirs",
            at_most=1,
        )


def click_rates(m):
    """Beside SciPy's fit of one beta to the distinct rows, which gives no estimates."""
    rng = np.random.default_rng(m)
    tosses = np.ceil(rng.lognormal(6, 2, m)).astype(int)
    heads = rng.binomial(tosses, rng.beta(2, 30, m))

    def one_beta():
        data = coins.histogram(heads, tosses)
        return optimize.minimize(
            lambda x: (
                -data.counts @ stats.betabinom.logpmf(data.heads, data.tosses, *np.exp(x)) / m
            ),
            [0, 0],
            method="L-BFGS-B",
        )

    ours = timed(lambda: coins.empirical_bayes(0, heads, tosses).p_value, 2)
    memory, peer = peak_gigabytes(), timed(one_beta, 1)
    name = f"`empirical_bayes` on {m:,} click rates"
    detail = f"CPU time, {duration(ours.cpu)} against {duration(peer.cpu)}"
    yield Row(
        name,
        ours.cpu / peer.cpu,
        "times SciPy's beta fit",
        detail,
        at_most=10,
        compile=ours.compile,
    )
    yield Row("The same, memory", memory, "GB", at_most=2)


def likes():
    _, heads, tosses, later, tries = real_data("coins/movielens_likes").to_numpy().T
    rates = coins.empirical_bayes(0, heads, tosses).mean
    loss = -(later @ np.log(rates) + (tries - later) @ np.log1p(-rates)) / tries.sum()
    yield Row(
        "Log loss on movielens_likes",
        loss,
        "",
        f"{loss:.5f}; one beta prior has 0.63998",
        at_most=0.64,
    )


CASES = {
    **{f"clicks-{m}": partial(click_rates, m) for m in (200_000, 2_000_000)},
    "likes": likes,
    "width": band_width,
    **{f"cover-{m}": partial(band_coverage, m) for m in (100, 10**4, 10**6)},
    "intervals": interval_coverage,
    "long-records": long_records,
    "prediction": prediction,
}
