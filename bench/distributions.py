"""Any distribution of coin biases: error and CPU time beside R's mixsqp and deconvolveR."""

from functools import partial

import numpy as np
from scipy import stats

from bench.harness import Row, peak_gigabytes, real_data, run_r, speedup, timed
from jaxmix import coins

KINDS = ("smooth", "multimodal", "U-shaped", "spiky", "mixed")
DESIGNS = {"K=5": 5, "K=10": 10, "K=50": 50, "K=1 to 50": dict.fromkeys(range(1, 51), 1)}
LEVELS = (np.arange(400) + 0.5) / 400

PEERS = """
kernel <- function(grid) outer(seq_along(heads), grid,
                               function(i, p) dbinom(heads[i], tosses[i], p))
each <- function(grid, fit) {
  P <- kernel(grid)
  seconds <- cpu(weights <- apply(counts, 1, function(n) fit(P[n > 0, , drop = FALSE], n[n > 0])))
  list(seconds = seconds / nrow(counts), weights = t(weights), biases = grid)
}
# A sparse start and no SVD are the fastest settings that we found: 100 times its defaults.
npmle <- function(P, n) suppressWarnings(mixsqp(
  P, n, x0 = as.numeric(1:300 %% 30 == 15), control = list(tol.svd = 0, verbose = FALSE)))$x
# The package's binomial model and defaults, on the histogram, which is far faster than raw rows.
tau <- seq(0.005, 0.995, by = 0.01)
Q <- apply(scale(splines::ns(tau, 5), scale = FALSE), 2, function(w) w / sqrt(sum(w * w)))
smooth <- function(P, n) deconv(tau, y = n, P = P, Q = Q, ignoreZero = FALSE)$stats[, "g"]
result <- list(mixsqp = each(seq(0, 1, length = 300), npmle), deconvolveR = each(tau, smooth))
"""


def _bump(rng, mean, sizes):
    """Quantiles of a hill: beta, logit-normal or triangular, so that not all are our own shapes."""
    size = np.exp(rng.uniform(*np.log(sizes)))
    sd = np.sqrt(mean * (1 - mean) / (size + 1))
    form = rng.choice(["beta", "beta", "logit-normal", "triangular"])
    if form == "beta":
        return stats.beta.ppf(LEVELS, mean * size, (1 - mean) * size)
    if form == "logit-normal":
        return stats.logistic.cdf(
            stats.norm.ppf(LEVELS, np.log(mean / (1 - mean)), sd / mean / (1 - mean))
        )
    low, high = max(mean - 2.45 * sd, 0), min(mean + 2.45 * sd, 1)
    return stats.triang.ppf(LEVELS, (mean - low) / (high - low), low, high - low)


def random_truth(rng, kind):
    count = rng.integers(2, 5 if kind == "spiky" else 4)
    centres = (np.arange(count) + rng.uniform(0.2, 0.8, count)) / count
    if kind == "smooth":
        parts = [_bump(rng, rng.uniform(0.15, 0.85), (4, 40))]
    elif kind == "multimodal":
        parts = [_bump(rng, centre, (20, 80)) for centre in centres]
    elif kind == "U-shaped":
        parts = [stats.beta.ppf(LEVELS, *rng.uniform(0.3, 0.9, 2))]
    elif kind == "spiky":
        parts = [np.full(len(LEVELS), centre) for centre in centres]
    else:
        spike = 0.0 if rng.random() < 0.5 else rng.uniform(0.05, 0.95)
        parts = [np.full(len(LEVELS), spike), _bump(rng, rng.uniform(0.25, 0.75), (4, 30))]
    weights = np.repeat(rng.dirichlet(np.full(len(parts), 4.0)), len(LEVELS)) / len(LEVELS)
    return coins.Mixture(weights, np.concatenate(parts))


def draw(rng, truths, sizes, aperture):
    tables = [truth.expected(1, aperture) for truth in truths]
    counts = [
        rng.multinomial(m, table.counts / table.counts.sum()) for table in tables for m in sizes
    ]
    return tables[0].replace(counts=np.array(counts, float))


def peers(data):
    return run_r(
        ["mixsqp", "deconvolveR"], PEERS, heads=data.heads, tosses=data.tosses, counts=data.counts
    )


def errors(weights, biases, truths):
    biases = np.broadcast_to(biases, np.shape(weights))
    fits = zip(weights, biases, truths, strict=True)
    return np.array(
        [stats.wasserstein_distance(b, t.biases, np.maximum(w, 0), t.weights) for w, b, t in fits]
    )


def accuracy(seed=2027, per_kind=6, repeats=3):
    """Seeds below 100 were used in designing the default; this one was not."""
    rng = np.random.default_rng(seed)
    truths = [random_truth(rng, kind) for kind in KINDS for _ in range(per_kind)]
    sizes = np.repeat([10**3, 10**4, 10**5], repeats)
    each = [truth for truth in truths for _ in sizes]
    table = {"default": [], "mixsqp": [], "deconvolveR": []}
    for aperture in DESIGNS.values():
        data = draw(rng, truths, sizes, aperture)
        ours = coins.fit_distribution(data).mixture
        for name, fit in ({"default": vars(ours)} | peers(data)).items():
            found = errors(fit["weights"], fit["biases"], each)
            table[name].append(found.reshape(len(KINDS), -1, repeats).mean(-1))
    by_kind = {name: np.exp(np.log(found).mean((0, 2))) for name, found in table.items()}
    ours = by_kind.pop("default")
    for name, theirs in by_kind.items():
        detail = f"{stats.gmean(ours):.4f} against {stats.gmean(theirs):.4f}"
        yield Row(
            f"Error of the default, beside {name}",
            stats.gmean(ours / theirs),
            "of theirs",
            detail,
            at_most=0.5,
        )
    for kind, own, *theirs in zip(KINDS, ours, *by_kind.values(), strict=True):
        detail = "{:.4f} against {:.4f} and {:.4f}".format(own, *theirs)
        yield Row(
            f"Error on {kind} truths",
            own / min(theirs),
            "of the better peer's",
            detail,
            at_most=1.25,
        )


def many_coins(seed=2027, per_kind=6):
    """With more coins the default's shapes are rejected, which must not make its error grow."""
    rng = np.random.default_rng(seed)
    truths = [random_truth(rng, kind) for kind in KINDS for _ in range(per_kind)]
    truths = [truth for i, truth in enumerate(truths) if KINDS[i // per_kind] != "spiky"]

    def error(m, method):
        mixture = coins.fit_distribution(draw(rng, truths, [m], 50), method=method).mixture
        return stats.gmean(errors(mixture.weights, mixture.biases, truths))

    for power in (5, 7, 9):
        detail = f"truths that are not spiky; the NPMLE has {error(10**power, 'npmle'):.4f}"
        name = f"Error of the default, K=50, m=10^{power}"
        yield Row(name, error(10**power, "adaptive"), "", detail)


def speed(design, at_least, count):
    rng = np.random.default_rng(7)
    truths = [random_truth(rng, kind) for kind in KINDS * 4]
    data = draw(rng, truths, [10**4] * (count // len(truths)), DESIGNS[design])
    some = slice(None, None, count // 40)
    theirs = peers(data[some])
    ours = timed(lambda: coins.fit_distribution(data, method="npmle"), 2)
    peer = theirs["mixsqp"]
    reached = coins.Mixture(np.maximum(peer["weights"], 0), peer["biases"]).log_likelihood(
        data[some]
    )
    gain = ours.result.log_likelihood[some] - reached
    note = f"likelier by {gain.mean():.3f} nat on average, {gain.min():.4f} at least"
    yield speedup(
        f"NPMLE, {design}, beside mixsqp",
        ours.cpu / count,
        peer["seconds"],
        at_least=at_least,
        accuracy=note,
        compile=ours.compile,
    )
    ours = timed(lambda: coins.fit_distribution(data), 2)
    name = f"Default, {design}, beside deconvolveR"
    yield speedup(
        name, ours.cpu / count, theirs["deconvolveR"]["seconds"], at_least=4, compile=ours.compile
    )


def lahman():
    table = real_data("coins/lahman_career")
    data = coins.histogram(table["successes"], table["trials"])
    timing = timed(lambda: coins.fit_distribution(data), 1)
    yield Row(
        "Default on lahman_career",
        peak_gigabytes(),
        "GB",
        f"{timing.wall:.1f} s",
        at_most=2,
        compile=timing.compile,
    )


CASES = {
    "accuracy": accuracy,
    "many-coins": many_coins,
    "speed-10": partial(speed, "K=10", 40, 2000),
    "speed-50": partial(speed, "K=50", 20, 400),
    "speed-mixed": partial(speed, "K=1 to 50", 10, 80),
    "lahman": lahman,
}
