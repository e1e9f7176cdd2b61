"""Dice: error beside an oracle that knows the types, real text, peers, and growth."""

import itertools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import scipy.sparse
from scipy.stats import gmean

from bench.dice_inputs import GENERATORS, random_dice, roll
from bench.harness import (
    Row,
    UnavailableError,
    duration,
    peak_gigabytes,
    real_data,
    run_r,
    speedup,
    timed,
)
from jaxmix import coins, dice

SEED = 2008


def beside_oracle(name, estimator, k, sizes, at_most=None):
    """The estimator's error over the oracle's, on new dice for every design."""
    ratios = {3: [], 5: []}
    for (n, m), aperture, zipf, generator in itertools.product(sizes, ratios, (0, 1), GENERATORS):
        rng = np.random.default_rng([SEED, k, n, m, aperture, zipf, GENERATORS.index(generator)])
        truth = random_dice(rng, n, k, zipf=zipf, generator=generator)
        faces, oracle = roll(rng, truth, m, aperture)
        error = estimator(dice.rolls(faces, n), k).mixture.distance(truth)
        ratios[aperture].append(error / oracle.distance(truth))
    every = ratios[3] + ratios[5]
    detail = (
        f"geometric mean of {len(every)} designs; {gmean(ratios[3]):.2f} at K=3, "
        f"{gmean(ratios[5]):.2f} at K=5, worst {max(every):.2f}"
    )
    yield Row(name, gmean(every), "times the oracle's error", detail, at_most=at_most)


def continuum():
    positions = coins.Mixture(np.full(100, 0.01), (np.arange(100) + 0.5) / 100)
    for zipf, faces in enumerate(["uniform", "Zipf"]):
        errors = np.zeros((len(GENERATORS), 16, 2))
        for g, draw in np.ndindex(errors.shape[:2]):
            rng = np.random.default_rng([SEED, zipf, g, draw])
            ends = random_dice(rng, 1000, 2, zipf=zipf, generator=GENERATORS[g]).probabilities
            truth = dice.Segment(ends, positions)
            data = dice.rolls(roll(rng, truth, 100_000, 5)[0], 1000)
            fits = dice.fit_segment(data), dice.fit(data, 2)
            errors[g, draw] = [fit.mixture.distance(truth) for fit in fits]
        ours, two = errors.mean((0, 1))
        each = ", ".join(map("{} {:.3f}".format, GENERATORS, errors[..., 0].mean(1)))
        detail = f"mean of {errors[..., 0].size} ({each}); two dice give {two:.3f}"
        yield Row(f"Continuum, {faces} faces, `fit_segment`", ours, "error", detail, at_most=0.03)


def real():
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    for name, k, unit, score, least in [
        ("sms_spam", 2, "adjusted Rand index", adjusted_rand_score, 0.88),
        ("search_snippets", 8, "normalised mutual information", normalized_mutual_info_score, 0.62),
    ]:
        data = dice.from_pairs(*real_data(f"dice/{name}"))
        labels = real_data(f"dice/{name}_labels")["label"].to_numpy()[data.units]
        run = timed(partial(dice.fit, data, k), repeats=1)
        value = score(labels, run.result.mixture.posterior(data).argmax(1))
        yield Row(f"`{name}`, k={k}", value, unit, duration(run.cpu), least, compile=run.compile)
    data = dice.from_pairs(*real_data("dice/water_level_vignette"))
    found = float(dice.fit(data, 4, "mle").log_likelihood)
    yield Row(
        '`water_level_vignette`, k=4, `"mle"`',
        found + 3094.588,
        "nats above the published fit",
        f"{found:.4f}",
        at_least=0,
    )


def race(name, peer, at_least):
    """`peer(counts)` gives its CPU seconds and its mixture."""
    rng = np.random.default_rng(SEED)
    truth = random_dice(rng, 1000, 2)
    faces, _ = roll(rng, truth, 10_000, 3)
    ours = timed(lambda: dice.fit(dice.rolls(faces, 1000), 2), repeats=10)
    seconds, theirs = peer(faces)
    errors = ours.result.mixture.distance(truth), theirs.distance(truth)
    title = f"n=1,000, m=10^4, K=3, k=2 against {name}"
    yield speedup(title, ours.cpu, seconds, at_least=at_least, compile=ours.compile)
    detail = "{:.3f} against {:.3f}".format(*errors)
    yield Row(f"The same, error beside {name}", errors[0] / errors[1], "times", detail, at_most=1)


def count_matrix(faces, n):
    starts = np.arange(0, faces.size + 1, faces.shape[1], dtype=np.int32)
    return scipy.sparse.csr_matrix((np.ones(faces.size), faces.ravel(), starts), (len(faces), n))


def biterm_model(faces):
    try:
        import bitermplus
    except ImportError:
        raise UnavailableError("bitermplus is not installed") from None

    counts, biterms = (
        count_matrix(faces.copy(), 1000).astype(int),
        bitermplus.get_biterms(list(faces)),
    )

    def train():
        # Its default beta, 0.01, takes as long and has twice the error here.
        model = bitermplus.BTM(counts, np.arange(1000).astype(str), T=2, beta=1.0, seed=1)
        model.fit(biterms, verbose=False)
        return model

    run = timed(train, repeats=2, warm_up=False)
    return run.cpu, dice.Mixture(run.result.theta_, run.result.matrix_topics_words_)


def mixtools(faces):
    """Stopped at 200 steps. With its default of 10,000 it runs for minutes."""
    result = run_r(
        ["mixtools"],
        """
        y <- t(apply(faces + 1, 1, tabulate, nbins = 1000))
        set.seed(1)
        seconds <- cpu(fit <- multmixEM(y, k = 2, maxit = 200))
        result <- list(seconds = seconds, weights = fit$lambda, dice = fit$theta)
        """,
        faces=faces,
    )
    return result["seconds"], dice.Mixture(result["weights"], result["dice"])


def large_fit(n, m):
    """CPU seconds for a fit and for a SciPy product, gigabytes, and error over the oracle's."""
    rng = np.random.default_rng([SEED, n, m])
    truth = random_dice(rng, n, 2)
    faces, oracle = roll(rng, truth, m, 3)
    run = timed(lambda: dice.fit(dice.rolls(faces, n), 2), repeats=1)
    peak = peak_gigabytes()
    counts, x = count_matrix(faces, n), rng.normal(size=n)
    product = timed(lambda: counts.T @ (counts @ x)).cpu
    return run, product, peak, run.result.mixture.distance(truth) / oracle.distance(truth)


def in_own_process(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(large_fit, *arguments).result()


def scale():
    small, _, small_peak, _ = in_own_process(10**5, 10**6)
    run, product, peak, ratio = in_own_process(10**5, 10**7)
    detail = (
        f"{duration(run.cpu)} against {duration(product)}; {ratio:.2f} times the oracle's error"
    )
    name = "n=10^5, m=10^7, K=3, k=2"
    yield Row(name, run.cpu / product, "SciPy products", detail, None, 120, run.compile)
    yield Row("The same, memory", peak, "GB", "the whole process", at_most=3)
    name = "From m=10^6 to 10^7"
    yield Row(
        f"{name}, time", run.cpu / small.cpu, "times", f"from {duration(small.cpu)}", None, 12
    )
    yield Row(f"{name}, memory", peak / small_peak, "times", f"from {small_peak:.2f} GB", None, 12)


def million_faces():
    run, _, _, ratio = large_fit(10**6, 10**7)
    detail = f"{ratio:.2f} times the oracle's error"
    yield Row("n=10^6, m=10^7, K=3, k=2", run.cpu, "s", detail, compile=run.compile)


*GRID, LARGEST = [(n, n * ratio) for n in (100, 1000, 10_000) for ratio in (10, 100, 1000)]
*TEN, TEN_LARGEST = [(n, n * 100) for n in (100, 1000, 10_000)]
SMALL = [(n, m) for n, m in GRID if m <= 10**5]
BUCKETS = partial(dice.fit_segment, method="buckets")

CASES = {
    "two_dice": partial(beside_oracle, "Two dice, m ≤ 10^6, `fit`", dice.fit, 2, GRID, 1.25),
    "segment": partial(
        beside_oracle, "Two dice, m ≤ 10^5, `fit_segment`", dice.fit_segment, 2, SMALL
    ),
    "buckets": partial(beside_oracle, "The same, the paper's buckets", BUCKETS, 2, SMALL),
    "two_large": partial(beside_oracle, "Two dice, m=10^7, `fit`", dice.fit, 2, [LARGEST], 1.25),
    "ten_dice": partial(beside_oracle, "Ten dice, m/n=100, n ≤ 1,000", dice.fit, 10, TEN, 2),
    "ten_large": partial(
        beside_oracle, "Ten dice, m/n=100, n=10^4", dice.fit, 10, [TEN_LARGEST], 2
    ),
    "continuum": continuum,
    "real": real,
    "bitermplus": partial(race, "bitermplus", biterm_model, 20),
    "mixtools": partial(race, "mixtools", mixtools, 500),
    "scale": scale,
    "million_faces": million_faces,
}
