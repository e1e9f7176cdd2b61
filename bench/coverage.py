"""Coverage and width of the default 95% interval, and the level and power of `select_k`."""

from functools import partial

import jax
import numpy as np
from scipy import optimize, special, stats

import jaxmix as jm
from bench.coverage_cells import APART, CELLS, two_dice
from bench.harness import Row, duration, timed
from jaxmix import coins, dice, gaussians

RESAMPLES = 199
_PROFILED = 200  # data sets with a profile-likelihood interval; its widths vary a hundredfold


def copies(truth, count):
    return jax.tree.map(lambda x: np.broadcast_to(x, (count, *x.shape)), truth)


def columns(mixture):
    """Data sets by parameters, weights first."""
    return np.hstack([x.reshape(len(x), -1) for x in jax.tree.leaves(mixture)])


def profile_widths(data, fit):
    """Widths of the profile-likelihood intervals of coins in ascending order, by SciPy."""
    k, rng = fit.mixture.k, np.random.default_rng(0)
    heads, tosses = data.heads[:, None], data.tosses[:, None]
    choose = special.comb(tosses, heads)

    def room(x):
        chances = (choose * x[k:] ** heads * (1 - x[k:]) ** (tosses - heads)) @ x[:k]
        value = data.counts @ np.log(np.maximum(chances, 1e-300) / x[:k].sum())
        return np.append(
            np.diff(x[k:]), (value - fit.log_likelihood + stats.chi2.ppf(0.95, 1) / 2) / 10
        )

    rules = [{"type": "ineq", "fun": room}, {"type": "eq", "fun": lambda x: x[:k].sum() - 1}]
    order = np.argsort(fit.mixture.biases)
    found = [np.concatenate([fit.mixture.weights[order], fit.mixture.biases[order]])]
    for aim in np.vstack([np.eye(2 * k), -np.eye(2 * k)]):
        for start in (
            found[0],
            np.concatenate([rng.dirichlet(np.ones(k)), np.sort(rng.uniform(size=k))]),
        ):
            end = optimize.minimize(
                aim.dot,
                start,
                jac=lambda _, aim=aim: aim,
                bounds=[(0, 1)] * 2 * k,
                constraints=rules,
            )
            if room(end.x).min() > -1e-4 and abs(end.x[:k].sum() - 1) < 1e-6:
                found.append(end.x)
    return np.ptp(found, axis=0)


def cell_rows(name):
    cell = CELLS[name]
    k, is_coins = cell.truth.k, isinstance(cell.truth, coins.Mixture)
    count = 2000 if is_coins else 500
    data = copies(cell.truth, count).sample(6, cell.m, cell.aperture)
    result = jm.bootstrap(6, data, cell.estimator, n_resamples=RESAMPLES)
    # Each data set's components are put in the truth's order.
    tagged = cell.truth.replace(weights=np.arange(1.0, k + 1))
    order = np.argsort(tagged.align(result.estimate).weights, axis=1)

    def in_order(mixture):
        return columns(jax.tree.map(lambda x: x[np.arange(count)[:, None], order], mixture))

    low, high = map(in_order, result.confidence_interval)
    truth = columns(copies(cell.truth, 1))
    covered = 100 * np.mean((low <= truth + 1e-12) & (truth - 1e-12 <= high), axis=0)
    if isinstance(cell.truth, dice.Mixture):
        covered = np.append(covered[:k], covered[k:].mean())
    error = 100 * np.sqrt(0.93 * 0.07 / count)
    each = " ".join(f"{x:.1f}" for x in covered)
    detail = f"{each} (±{error:.1f}); NaN: {np.isnan(low + high).sum()}"
    yield Row(
        f"Least coverage: {name}", covered.min(), "%", detail, at_least=round(93 - 2 * error, 1)
    )

    if cell.regular or not is_coins:
        ends = jax.tree.map(
            lambda x: np.ptp(np.quantile(x, [0.025, 0.975], axis=0), axis=0),
            result.bootstrap_distribution,
        )
        ratios, unit, limit = (
            (high - low).mean(0) / in_order(ends).mean(0),
            "of percentile",
            1.2 if cell.regular else None,
        )
    else:
        some = range(_PROFILED)
        widths = [profile_widths(data[i], cell.estimator(data[i])) for i in some]
        own = columns(result.confidence_interval.high) - columns(result.confidence_interval.low)
        ratios, unit, limit = own[some].mean(0) / np.mean(widths, axis=0), "of profile", 1.5
    ratios = ratios if limit else ratios[:k]  # a spare die can have any faces at all
    shown = " ".join(f"{x:.2g}" for x in (high - low).mean(0)[: len(covered)])
    yield Row(f"Most width: {name}", ratios.max(), unit, f"mean widths: {shown}", at_most=limit)


def family_rows(prefix):
    for name in CELLS:
        if name.startswith(prefix):
            yield from cell_rows(name)


def cost():
    run = partial(jm.bootstrap, 0, APART.sample(0, 10**4, 6), partial(coins.fit, k=2))
    default, plain = timed(run, 5), timed(partial(run, method="percentile"), 5)
    detail = f"{duration(default.cpu)} against {duration(plain.cpu)}"
    yield Row(
        "Cost of the default interval, coins",
        default.cpu / plain.cpu,
        "of percentile",
        detail,
        at_most=20,
    )


def selection():
    def two_coins(gap):
        return coins.Mixture([0.4, 0.6], [0.45 - gap, 0.45 + gap])

    def ratio(gap):
        exact = two_coins(gap).expected(1000, 6)
        return 2 * (two_coins(gap).log_likelihood(exact) - coins.fit(exact, 1).log_likelihood)

    faint = two_coins(optimize.brentq(lambda gap: ratio(gap) - 20, 0.01, 0.3))
    one_die = dice.Mixture([1], two_dice(10).probabilities[:1])
    one_gaussian = gaussians.Mixture([1], [[0.0]], [[[1.0]]])
    level, power, count = {"at_most": 6.5}, {"at_least": 90}, 2000
    for name, family, truth, aperture, max_k, target in [
        ("One coin is rejected", coins, coins.Mixture([1], [0.3]), 6, 2, level),
        ("Two coins are rejected", coins, APART, 6, 3, level),
        ("Power at a likelihood ratio of 20", coins, faint, 6, 2, power),
        ("One Gaussian is rejected", gaussians, one_gaussian, None, 2, level),
        ("One die of ten faces is rejected", dice, one_die, 5, 2, level),
    ]:
        data = copies(truth, count).sample(7, 1000, aperture)
        found = jm.select_k(6, data, family.fit, max_k=max_k, n_resamples=99)
        detail = f"{count:,} data sets; m=1,000" + (f", K={aperture}" if aperture else "")
        yield Row(name, 100 * np.mean(found.k == max_k), "%", detail, **target)


CASES = {name: partial(family_rows, name) for name in ("coins", "gaussians", "dice")} | {
    "cost": cost,
    "selection": selection,
}
