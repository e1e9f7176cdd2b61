"""Studies: their cost beside `simulate`, memory, a cluster, and sample complexity beside theory."""

import os
import tempfile
from functools import partial

import numpy as np
from scipy import stats

import jaxmix as jm
from bench.harness import Row, UnavailableError, duration, peak_gigabytes, timed
from jaxmix import coins

TRUTH = coins.Mixture([0.4, 0.6], [0.3, 0.7])
TWO_COINS = partial(coins.fit, k=2)
M, APERTURE = 10_000, 10


def run(key, m, aperture):
    fit = TWO_COINS(TRUTH.sample(key, m, aperture))
    return {"error": fit.mixture.distance(TRUTH), "log_likelihood": fit.log_likelihood}


def study(n_replicates, aperture=APERTURE, **options):
    return jm.study(
        0, {"m": [M], "aperture": [aperture]}, run, n_replicates=n_replicates, **options
    )


def saved_study(n_replicates, **options):
    with tempfile.TemporaryDirectory() as folder:
        return study(n_replicates, out=folder, **options)


def overhead(count=2**21):
    calls = {
        "simulate": partial(
            jm.simulate, 0, TRUTH, TWO_COINS, m=M, aperture=APERTURE, n_replicates=count
        ),
        "`study`": partial(study, count),
        "`study` with `out=`": partial(saved_study, count),
    }
    timings = {name: timed(call, repeats=2) for name, call in calls.items()}
    base = timings.pop("simulate")
    for name, ours in timings.items():
        np.testing.assert_allclose(ours.result["error_mean"][0], base.result.errors.mean())
        detail = f"{duration(ours.wall)} against {duration(base.wall)} for {count:,} replicates"
        yield Row(f"{name} over `simulate`", ours.wall / base.wall, "times", detail, at_most=1.1)


def memory(count=10**8):
    saved_study(10**6, aperture=3)
    before = peak_gigabytes()
    table = saved_study(count, aperture=3)
    detail = f"K = 3; {before:.2f} GB after 10^6; {table['error_failures'][0]} failures"
    yield Row("Peak memory, 10^8 coin replicates", peak_gigabytes(), "GB", detail, at_most=1.5)


def _pin(core):
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {core})


def cluster(count=2**22):
    from distributed import Client, LocalCluster

    if not hasattr(os, "sched_getaffinity") or len(cores := sorted(os.sched_getaffinity(0))) < 2:
        raise UnavailableError("needs two cores to pin workers to")
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", scheduler_kwargs=loopback
        ) as workers,
        Client(workers) as client,
    ):
        addresses = list(client.nthreads())
        for address, core in zip(addresses, cores, strict=False):
            client.run(_pin, core, workers=[address])

        def on(chosen, count):
            return study(count, executor=client.get_executor(pure=False, workers=chosen))

        on(addresses, count // 4)  # both compile
        one, two = (
            timed(partial(on, chosen, count), repeats=1, warm_up=False)
            for chosen in (addresses[:1], addresses)
        )
    assert one.result.equals(two.result)
    detail = f"{duration(two.wall)} against {duration(one.wall)} for {count:,} replicates"
    yield Row("Two one-core Dask workers over one", one.wall / two.wall, "times", detail, 1.7)


def one_coin(n_seeds=100):
    formula = (stats.norm.ppf(0.95) * 0.5 / 0.01) ** 2
    fair, estimator = coins.Mixture([1.0], [0.5]), partial(coins.fit, k=1, method="moments")
    results = [
        jm.sample_complexity(seed, fair, estimator, accuracy=0.01, aperture=1)
        for seed in range(n_seeds)
    ]
    m = np.array([result.m for result in results])
    low, high = np.transpose([result.confidence_interval for result in results])
    covered = 100 * np.mean((low <= formula) & (formula <= high))
    detail = f"{n_seeds} seeds; mean m {m.mean():,.0f} against {formula:,.0f}"
    yield Row("One coin: intervals that hold the normal formula", covered, "%", detail, at_least=90)
    fits = np.median([result.curve.n_replicates.sum() for result in results])
    widest = 100 * np.max([high / m - 1, 1 - low / m])
    yield Row("The widest of them", widest, "% of m", f"median of {fits:,.0f} fits", at_most=10)


def halving():
    m = [
        jm.sample_complexity(seed, TRUTH, TWO_COINS, accuracy=accuracy, aperture=3).m
        for seed, accuracy in enumerate([0.01, 0.005, 0.0025])
    ]
    for accuracy, before, after in zip([0.01, 0.005], m, m[1:], strict=False):
        name = f"Two spikes: m on halving the accuracy from {accuracy}"
        yield Row(name, after / before, "times", f"{before:,} to {after:,}; 4 in theory")


CASES = {
    "overhead": overhead,
    "memory": memory,
    "cluster": cluster,
    "one_coin": one_coin,
    "halving": halving,
}
