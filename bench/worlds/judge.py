"""Verdicts on single worlds, and the report on a stratum."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Verdict(NamedTuple):
    design: str
    figures: dict[str, float]
    """Lower is better, and NaN fails. A target whose figure is absent does not apply."""


class Target(NamedTuple):
    """`figure` is at most `limit` in this `share` of the worlds; with no share, on average."""

    figure: str
    limit: float
    share: float | None = None
    average: Callable = np.mean


def generator(stratum, seed):
    """Each stratum has worlds of its own, so that adding one changes no other."""
    return np.random.default_rng([zlib.crc32(stratum.encode()), seed])


def _summary(target, values):
    if target.share is None:
        mean = target.average(values)
        return (
            f"{target.average.__name__} {mean:.4g}, target {target.limit:g}",
            mean <= target.limit,
        )
    passed = values <= target.limit
    text = f"at most {target.limit:g} in {passed.sum()} of {len(values)}, target {target.share:.1%}"
    return text, passed.mean() >= target.share


def report(stratum, verdicts, targets, n_worst):
    """Print each target with its worst worlds, given `{seed: verdict}`. Returns if all were met."""
    print(stratum)
    all_met = True
    for target in targets:
        seeds = [seed for seed, verdict in verdicts.items() if target.figure in verdict.figures]
        if not seeds:
            continue
        values = np.array([verdicts[seed].figures[target.figure] for seed in seeds], float)
        text, met = _summary(target, values)
        all_met &= bool(met)
        print(f"  {target.figure}: {text}{'' if met else '  MISSED'}")
        for i in np.argsort(values)[::-1][:n_worst]:
            print(f"    {values[i]:10.4g}  seed {seeds[i]}: {verdicts[seeds[i]].design}")
    return all_met
