"""A function that is passed twice gives the answer for what it reads now."""

import dataclasses
import functools
import types

import jax
import numpy as np
import pytest

import jaxmix as jm
from jaxmix import coins
from jaxmix._core.snapshot import snapshot

TRUTH = coins.Mixture([1], [0.3])
settings = types.ModuleType("settings")
guess = biases = settings.guess = 0.5


def guessing(data):
    return coins.Mixture([1], [guess + 0 * data.m])


def test_a_changed_global_changes_the_answer(monkeypatch, compilations):
    def error():
        return jm.simulate(0, TRUTH, guessing, m=10, aperture=2, n_replicates=3).errors.mean()

    assert error() == pytest.approx(0.2)
    compilations.clear()
    assert error() == pytest.approx(0.2)
    assert not compilations
    monkeypatch.setitem(globals(), "guess", 0.9)
    assert error() == pytest.approx(0.6)


@dataclasses.dataclass
class Model:
    level: float

    def __call__(self):
        return self.level


def test_every_way_of_reading_a_value_is_seen(monkeypatch):
    level, levels, array, model = 1, {"a": [1]}, np.zeros(3), Model(1)
    readers = [
        lambda: level,
        lambda: levels["a"][0],
        lambda: array.sum(),
        model,
        model.__call__,
        functools.partial(lambda x: x(), model),
        lambda: guessing(None),
        lambda: [guess for _ in "ab"],
        lambda: settings.guess,
        jax.vmap(guessing),
    ]
    before = list(map(snapshot, readers))
    assert before == list(map(snapshot, readers))
    level = levels["a"][0] = array[1] = model.level = 2
    monkeypatch.setitem(globals(), "guess", 2)
    monkeypatch.setattr(settings, "guess", 2)
    assert all(snapshot(reader) != old for reader, old in zip(readers, before, strict=True))


def test_what_is_not_read_is_ignored(monkeypatch):
    def recursive(mixture):
        return recursive(mixture.biases) + np.nan + unassigned

    before = snapshot(recursive)
    monkeypatch.setitem(globals(), "biases", 2)
    assert snapshot(recursive) == before
    unassigned = 1
    assert snapshot(recursive) != before
