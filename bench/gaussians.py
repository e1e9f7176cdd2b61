"""Two Gaussians: accuracy beside scikit-learn and EM, speed beside three peers, and memory."""

import functools

import jax
import numpy as np

import jaxmix as jm
from bench.gaussians_truths import KINDS, as_mixture, em_from_truth, random_problem, scikit_learn
from bench.harness import Row, UnavailableError, duration, peak_gigabytes, run_r, speedup, timed
from jaxmix import gaussians

SEED = 2027  # constants were tuned on other seeds


def _one_thread():
    """Idle BLAS threads spin, which would count against a peer's CPU time."""
    try:
        import sklearn.mixture  # noqa: F401  (only libraries that are loaded get the limit)
        from threadpoolctl import threadpool_limits
    except ImportError:
        raise UnavailableError("scikit-learn is not installed") from None
    return threadpool_limits(1)


def accuracy(*cells):
    """Each cell is d, m and the number of random truths of each kind."""
    ratios, gaps = {}, []
    with _one_thread():
        for d, m, n in cells:
            for kind in KINDS:
                errors = []
                for i in range(n):
                    truth, x = random_problem(SEED, kind, d, m, i)
                    data = gaussians.points(x)
                    fits = gaussians.fit(data).mixture, as_mixture(scikit_learn(x))
                    errors.append([mixture.distance(truth) for mixture in fits])
                    if m >= 1000 * d:
                        mle = gaussians.fit(data, method="mle")
                        gaps.append(em_from_truth(truth, x)[1] - mle.log_likelihood)
                ratios[kind, d, m] = np.divide(*np.median(errors, axis=0))

    name = "; ".join(f"d={d}, m={m:,}" for d, m, _ in cells)
    if gaps:
        near = 100 * np.mean(np.array(gaps) <= 0.5)
        detail = f"{len(gaps):,} fits; the worst is {max(0, *gaps):.2f} nats short"
        yield Row(
            f"{name}: mle within 0.5 nat of EM from the truth", near, "%", detail, at_least=99
        )
        hard = [r for (kind, d, m), r in ratios.items() if kind != "separated" and m >= 1000 * d]
        mean = np.exp(np.mean(np.log(hard)))
        detail = "geometric mean of median errors, kinds that are not separated"
        yield Row("The default's error", mean, "of scikit-learn's", detail, at_most=0.5)
    worst = max(ratios, key=ratios.get)
    label = "Its worst median error" if gaps else f"{name}: the default's worst median error"
    yield Row(
        label, ratios[worst], "of scikit-learn's", "{}, d={}, m={:,}".format(*worst), at_most=1.25
    )


def bootstrap():
    n = 1000
    for kind in ("separated", "overlapping", "equal-mean", "10/90"):
        x = random_problem(SEED, kind, 1, 1000)[1]
        data = gaussians.points(x)
        ours = timed(
            lambda data=data: jm.bootstrap(
                0, data, gaussians.fit, n_resamples=n, method="percentile"
            ),
            5,
        )
        converged = f"{np.sum(ours.result.status == jm.Status.OK):,} converged"
        samples = x[np.random.default_rng(0).integers(len(x), size=(n, len(x)))]
        with _one_thread():
            scikit_learn(x)
            loop = timed(lambda xs=samples: list(map(scikit_learn, xs)), 1, warm_up=False)
        mclust = run_r(
            ["mclust"],
            'fit <- Mclust(x, G = 2, modelNames = "V", verbose = FALSE)\n'
            "result <- list(cpu = cpu(MclustBootstrap(fit, nboot = n, verbose = FALSE)))",
            x=x[:, 0],
            n=n,
        )
        name = f"1,000 refits, d=1, m=1,000, {kind}"
        yield speedup(
            f"{name}: scikit-learn",
            ours.cpu,
            loop.cpu,
            at_least=20,
            accuracy=converged,
            compile=ours.compile,
        )
        yield speedup(f"{name}: MclustBootstrap", ours.cpu, mclust["cpu"], at_least=2)


def one_fit():
    try:
        from gmmx import GaussianMixtureSKLearn
    except ImportError:
        raise UnavailableError("gmmx is not installed") from None
    for kind in KINDS:
        truth, x = random_problem(SEED, kind, 10, 100_000)
        ours = timed(lambda x=x: gaussians.fit(gaussians.points(x)), 5)
        with _one_thread():
            scikit = timed(lambda x=x: scikit_learn(x), 2)
            gmmx = timed(
                lambda x=x: jax.block_until_ready(GaussianMixtureSKLearn(2).fit(x).means_), 2
            )
        mclust = run_r(
            ["mclust"],
            'result <- list(cpu = cpu(Mclust(x, G = 2, modelNames = "VVV", verbose = FALSE)))',
            x=x,
        )
        peers = {"scikit-learn": scikit.cpu, "gmmx": gmmx.cpu, "mclust": mclust["cpu"]}
        fastest = min(peers, key=peers.get)
        errors = [fit.distance(truth) for fit in (ours.result.mixture, as_mixture(scikit.result))]
        others = ", ".join(f"{peer} {duration(s)}" for peer, s in peers.items() if peer != fastest)
        yield speedup(
            f"One fit, d=10, m=100,000, {kind}: {fastest}",
            ours.cpu,
            peers[fastest],
            at_least=2,
            accuracy="{}; error {:.3f}, scikit-learn's {:.3f}".format(others, *errors),
            compile=ours.compile,
        )


def memory():
    x = np.random.default_rng(SEED).normal(size=(10**7, 10))
    x[: 4 * 10**6, 0] += 3
    before = peak_gigabytes()
    run = timed(lambda: gaussians.fit(gaussians.points(x)), 1, warm_up=False)
    size, weight = x.nbytes / 1e9, run.result.mixture.weights[1]
    detail = f"compiling included; {duration(run.wall)}; weight {weight:.4f} for 0.4"
    added = (peak_gigabytes() - before) / size
    yield Row(
        "Memory that a fit adds, d=10, m=10,000,000", added, "times the data", detail, at_most=3
    )
    whole, detail = peak_gigabytes() / size, "with the caller's array, Python and JAX"
    yield Row("Memory of that whole process", whole, "times the data", detail, at_most=3)


def moment_methods():
    """How much data the two moment methods need."""
    for d, m in [(2, 10**4), (2, 10**6), (5, 10**6)]:
        problems = (random_problem(SEED, "random-covariance", d, m, i) for i in range(40))
        methods = "projections", "moments"
        errors = np.array(
            [
                [
                    gaussians.fit(gaussians.points(x), method=method).mixture.distance(truth)
                    for method in methods
                ]
                for truth, x in problems
            ]
        )
        for method, error in zip(methods, errors.T, strict=True):
            detail = (
                f"random-covariance; above 0.1 in {np.mean(error > 0.1):.0%} of {len(error)} fits"
            )
            yield Row(f'"{method}", d={d}, m={m:,}', np.median(error), "median error", detail)


CASES = {
    "accuracy-low": functools.partial(accuracy, (1, 1000, 100), (2, 2000, 50), (2, 10**5, 5)),
    "accuracy-mid": functools.partial(accuracy, (5, 5000, 30), (10, 10**4, 20), (10, 10**5, 3)),
    "accuracy-high": functools.partial(accuracy, (20, 20_000, 10)),
    "accuracy-million-1": functools.partial(accuracy, (1, 10**6, 3)),
    "accuracy-million-20": functools.partial(accuracy, (20, 10**6, 1)),
    "accuracy-few-points": functools.partial(
        accuracy, (5, 1000, 40), (10, 1000, 40), (20, 1000, 40)
    ),
    "bootstrap": bootstrap,
    "one-fit": one_fit,
    "memory": memory,
    "moment-methods": moment_methods,
}
