"""k-spike coin fits: CPU time per replicate beside compiled EM, flexmix and mixtools."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
from scipy import stats

import jaxmix as jm
from bench import coins_optimum
from bench.harness import Row, UnavailableError, peak_gigabytes, run_r, speedup, timed
from jaxmix import coins

M = 10_000
BATCH = 100_000
SEPARATED = [(2, 3), (3, 5), (3, 10), (4, 12)]
MIXED = dict.fromkeys(range(1, 51), 1)


def even(k):
    """The truths that the code was tuned on."""
    return coins.Mixture(np.full(k, 1 / k), (np.arange(k) + 0.5) / k)


def jittered(k):
    """Separated truths that it was not tuned on."""
    rng = np.random.default_rng(1000 + k)
    weights = rng.uniform(0.7, 1.3, k)
    return coins.Mixture(weights / weights.sum(), (np.arange(k) + rng.uniform(0.35, 0.65, k)) / k)


def random_truths(k, count):
    rng = np.random.default_rng(k)
    return coins.Mixture(rng.dirichlet(np.full(k, 2.0), count), rng.uniform(size=(count, k)))


def draw(truth, aperture, count):
    table = truth.expected(1, aperture)
    chances = table.counts / table.counts.sum(-1, keepdims=True)
    return table.replace(
        counts=np.random.default_rng(0).multinomial(M, chances, count).astype(float)
    )


def baseline(data, k, seconds=1.0):
    """The baseline's time per fit and its log-likelihoods, on as many fits as `seconds` allow."""
    from bench import baseline_em

    fit = partial(baseline_em.fit, data.heads.astype(int), data.tosses.astype(int))
    count = min(
        len(data.counts), int(seconds / timed(lambda: fit(data.counts[:100], k), 1).cpu * 100)
    )
    timing = timed(lambda: fit(data.counts[:count], k), 2, warm_up=False)
    return timing.cpu / count, log_likelihood(data[:count], *timing.result)


def log_likelihood(data, weights, biases):
    chances = stats.binom.pmf(
        data.heads[:, None], data.tosses[:, None], np.asarray(biases)[:, None]
    )
    return np.sum(data.counts * np.log(np.einsum("rck,rk->rc", chances, weights)), axis=1)


def compared(ours, theirs):
    gain = ours[: len(theirs)] - theirs
    return (
        f"over 0.01 nat worse in {np.mean(gain < -0.01):.2%}, better in {np.mean(gain > 0.01):.1%}"
    )


def race(name, truth, aperture, at_least, count=BATCH):
    data = draw(truth, aperture, count)
    ours = timed(lambda: coins.fit(data, truth.k), 2)
    peer, reached = baseline(data, truth.k)
    accuracy = compared(ours.result.log_likelihood, reached)
    return speedup(
        name, ours.cpu / count, peer, at_least=at_least, accuracy=accuracy, compile=ours.compile
    )


def separated(k, aperture):
    label = f"k={k}, K={aperture}"
    yield race(f"Fit, {label}, even", even(k), aperture, 6)
    truth, estimator = jittered(k), partial(coins.fit, k=k)
    yield race(f"Fit, {label}, untuned", truth, aperture, 6)

    data = draw(truth, aperture, BATCH)
    peer = baseline(data, k)[0]
    with_draws = peer + timed(lambda: draw(truth, aperture, BATCH)).cpu / BATCH
    typical = data[0].replace(counts=truth.expected(M, aperture).counts.round())
    for name, call, theirs, target in [
        ("Moments", lambda: estimator(data, method="moments"), peer, 30),
        (
            "Bootstrap",
            lambda: jm.bootstrap(0, typical, estimator, n_resamples=BATCH, method="percentile"),
            with_draws,
            4,
        ),
        (
            "Simulation",
            lambda: jm.simulate(0, truth, estimator, m=M, aperture=aperture, n_replicates=BATCH),
            with_draws,
            4,
        ),
    ]:
        ours = timed(call, 4)
        yield speedup(
            f"{name}, {label}, untuned",
            ours.cpu / BATCH,
            theirs,
            at_least=target,
            compile=ours.compile,
        )


def hard():
    yield race(
        "Fit, spikes .3/.5/.7, K=5", coins.Mixture(np.full(3, 1 / 3), [0.3, 0.5, 0.7]), 5, 20
    )
    for k, aperture in [(2, 3), (3, 10)]:
        yield race(
            f"Fit, a random truth each, k={k}, K={aperture}", random_truths(k, BATCH), aperture, 2
        )


def mixed():
    yield race(
        "Fit, k=3, K=1 to 50, untuned (batch of 20,000)", jittered(3), MIXED, 2, count=20_000
    )


def r_packages():
    data = draw(jittered(3), 10, BATCH)
    ours = timed(lambda: coins.fit(data, 3))
    single = timed(lambda: coins.fit(data[0], 3), 50)
    peers = run_r(
        ["flexmix", "mixtools"],
        """
        set.seed(1)
        each <- function(fit) {
          seconds <- cpu(fits <- lapply(seq_len(nrow(counts)), function(i) fit(counts[i, ])))
          list(seconds = seconds / nrow(counts), weights = t(sapply(fits, `[[`, 1)),
               biases = t(sapply(fits, `[[`, 2)))
        }
        result <- list(
          flexmix = each(function(n) {
            fit <- flexmix(cbind(h, 10 - h) ~ 1, data.frame(h = 0:10), k = 3,
                           weights = as.integer(n),
                           model = FLXMRglm(family = "binomial"), control = list(minprior = 0))
            list(unname(prior(fit)), unname(plogis(parameters(fit))))
          }),
          mixtools = each(function(n) {
            h <- rep(0:10, n)
            capture.output(fit <- multmixEM(cbind(h, 10 - h), k = 3))
            list(fit$lambda, fit$theta[, 1])
          }))
        """,
        counts=data.counts[:5],
    )
    for name, peer in peers.items():
        reached = log_likelihood(data[:5], peer["weights"], peer["biases"])
        accuracy = compared(ours.result.log_likelihood, reached)
        yield speedup(
            f"Fit, k=3, K=10, beside {name}", ours.cpu / BATCH, peer["seconds"], accuracy=accuracy
        )
    yield speedup(
        "One fit alone, beside flexmix", single.cpu, peers["flexmix"]["seconds"], at_least=50
    )


def simulation_seconds():
    run = partial(jm.simulate, 0, jittered(3), partial(coins.fit, k=3), m=M, aperture=10)
    return timed(lambda: run(n_replicates=BATCH), 5).wall


def cores():
    if (
        not hasattr(os, "sched_getaffinity")
        or len(available := sorted(os.sched_getaffinity(0))) < 2
    ):
        raise UnavailableError("needs Linux and two cores")
    script = "import os; os.sched_setaffinity(0, {})\n"
    script += "from bench import coins; print(coins.simulation_seconds())"
    one, two = (
        float(subprocess.check_output([sys.executable, "-c", script.format(available[:n])]))
        for n in (1, 2)
    )
    yield Row(
        "Wall time on two cores",
        two / one,
        "of one core's",
        f"{two:.3f} s against {one:.3f} s",
        at_most=0.6,
    )


def memory():
    estimator = partial(coins.fit, k=2)
    jm.simulate(0, even(2), estimator, lambda x: x.biases[0], m=M, aperture=3, n_replicates=10**7)
    data = even(2).sample(0, M, 3)
    jm.bootstrap(0, data, estimator, lambda x: x.biases[0], n_resamples=10**7, method="percentile")
    yield Row("10^7 simulations, then 10^7 resamples", peak_gigabytes(), "GB", at_most=1.5)


CASES = {f"separated-{k}-{n}": partial(separated, k, n) for k, n in SEPARATED} | {
    "hard": hard,
    "mixed": mixed,
    "r": r_packages,
    "cores": cores,
    "memory": memory,
    "optimum": coins_optimum.rows,
}
