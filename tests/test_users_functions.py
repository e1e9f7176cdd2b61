"""A function that is passed twice gives the answer for what it reads now."""

import argparse
import dataclasses
import functools
import os
import types
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxmix as jm
from jaxmix import coins
from jaxmix._core import staging, tracing

TRUTH = coins.Mixture([1], [0.3])
DATA = coins.from_counts([30, 25, 20, 25])


@dataclasses.dataclass(slots=True)
class Slotted:
    level: float

    def __call__(self, data):
        return coin(self.level)


slotted, options, array = Slotted(0.0), argparse.Namespace(), np.zeros(1)
package, table = types.ModuleType("numpy.package"), pd.DataFrame({"level": [0.0]})
package.module = types.ModuleType("numpy.package.module")


@pytest.fixture
def change(monkeypatch):
    def everywhere(level):
        slotted.level = options.level = package.module.level = array[0] = level
        table.loc[0, "level"] = level
        monkeypatch.setenv("LEVEL", str(level))

    return everywhere


def coin(bias):
    return coins.Mixture([1], [bias])


def guessed(estimator):
    run = jm.simulate(0, TRUTH, estimator, m=10, aperture=2, n_replicates=3, batch=4)
    return run.values.biases[0, 0]


def step(*_):
    return jnp.asarray(options.level)


def scanned(_, x):
    return None, x + options.level


jitted, jitted_array = jax.jit(step), jax.jit(lambda x: (x + array).sum())


@functools.wraps(coins.fit)
def disguised(data):
    return coin(options.level)


class Tuple(NamedTuple):
    offset: float

    def __call__(self, data):
        return coin(options.level + self.offset)


READERS = {
    "slots": slotted,
    "method": slotted.__call__,
    "namespace": lambda data: coin(options.level),
    "module": lambda data: coin(package.module.level),
    "pandas": lambda data: coin(table["level"].iloc[0]),
    "environment": lambda data: coin(float(os.environ["LEVEL"])),
    "array": lambda data: coins.Mixture([1], array + 0 * data.m),
    "partial": functools.partial(lambda data, given: coin(given.level), given=options),
    "nested": functools.partial(lambda f, data: f(data), functools.partial(slotted)),
    "jax partial": jax.tree_util.Partial(lambda data: coin(options.level)),
    "pytree": Tuple(0.0),
    "wraps": disguised,
    "jit": jax.jit(lambda data: coin(options.level)),
    "inner jit": lambda data: coin(jitted()),
    "array in jit": lambda data: coin(jitted_array(0 * data.m)),
    "cond": lambda data: coin(jax.lax.cond(data.m > 0, step, step)),
    "loop": lambda data: coin(jax.lax.fori_loop(0, data.m.astype(int), step, 0.0)),
    "scan": lambda data: coin(jax.lax.scan(scanned, None, jnp.zeros(1))[1][0]),
}


@pytest.mark.parametrize("name", READERS)
def test_every_change_is_seen(name, change):
    for level in (0.25, 0.75):
        change(level)
        assert guessed(READERS[name]) == level


def test_every_call_that_takes_a_function_sees_a_change(change):
    def scaled(x):
        return x * jitted()

    def run(key):
        inner = jm.simulate(key, TRUTH, slotted, m=10, aperture=2, n_replicates=2)
        return {"inner": inner.values.biases[0, 0], "own": jitted()}

    for level in (0.25, 0.75):
        change(level)
        found = jm.bootstrap(0, DATA, slotted, lambda x: scaled(x.biases[0]), n_resamples=99)
        assert found.estimate == level**2 == found.bootstrap_distribution[0]
        drawn = jm.simulate(0, lambda _: coin(jitted()), slotted, m=9, aperture=2, n_replicates=2)
        assert drawn.truths.biases[0, 0] == level
        study = jm.study(0, {}, run, n_replicates=2, batch=2)
        assert study.select("inner_mean", "own_mean").row(0) == (level, level)


def test_inline_functions_and_new_arrays_compile_nothing(compilations):
    def work(seed):
        weights, key = np.random.default_rng(seed).random(10**5), jax.random.key(seed)

        def estimator(data):
            noise = jax.random.uniform(key, dtype=np.float32)
            return coin(jax.nn.relu(jnp.mean(weights) * noise + 0 * data.m))

        wanted = weights.mean() * jax.random.uniform(key).item()
        assert guessed(estimator) == pytest.approx(wanted)
        assert guessed(functools.partial(lambda x, data: coin(x), np.array(seed / 4))) == seed / 4
        guessed(lambda data: coins.fit(data, 1))

    work(1)
    compilations.clear()
    work(2)
    assert compilations == []


def test_our_own_functions_are_not_traced_again(monkeypatch):
    monkeypatch.setattr(staging, "trace", None)
    assert 0 <= guessed(functools.partial(coins.fit, k=1)) <= 1


def test_jax_keeps_its_memory_unless_it_holds_a_function_of_the_users(monkeypatch):
    def estimator(data):
        biases = jax.vmap(lambda _: coins.fit(data, 1).mixture.biases[0])(jnp.zeros(2))
        return coin(jax.lax.fori_loop(0, 3, lambda _, x: jnp.sqrt(x), jnp.median(biases)))

    monkeypatch.setattr(tracing, "afresh", None)
    assert 0 <= guessed(estimator) <= 1


def test_callbacks_are_told_apart():
    for level in np.float32([0.25, 0.75]):
        read = functools.partial(jax.pure_callback, lambda level=level: level, level)
        assert guessed(lambda data, read=read: coin(read())) == level


def test_traced_values_and_derivative_rules_are_followed(x64):
    def slope(rule):
        @jax.custom_jvp
        def same(x):
            return x

        same.defjvps(lambda tangent, *_: rule * tangent)
        return jax.grad(lambda x: guessed(lambda data: coin(same(x))))(0.5)

    assert (slope(2.0), slope(3.0)) == (2, 3)
