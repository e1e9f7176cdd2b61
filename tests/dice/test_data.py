import jax
import numpy as np
import pytest
import scipy.sparse

from jaxmix import dice


def counted(faces, n):
    return np.stack([np.bincount(row[row >= 0], minlength=n) for row in faces])


@pytest.mark.parametrize(("aperture", "present"), [(3, 1), (5, 0.8), (9, 0.2), (40, 0.9)])
def test_every_constructor_holds_the_same_counts(aperture, present):
    rng = np.random.default_rng(aperture)
    faces = np.where(
        rng.random((50, aperture)) < present, rng.integers(30, size=(50, aperture)), -1
    )
    table = counted(faces, 30)
    unit, face = np.indices(table.shape).reshape(2, -1)
    for data in [
        dice.rolls(faces, 30),
        dice.rolls(faces.tolist(), 30),
        dice.from_counts(table),
        dice.from_counts(scipy.sparse.csc_matrix(table)),
        dice.from_pairs(unit, face, table.ravel()),
        dice.rolls(np.stack([faces[::-1], faces]), 30)[1],
        dice.from_counts(np.stack([table[::-1], table]))[1],
    ]:
        np.testing.assert_array_equal(data.to_sparse().toarray(), table)
        np.testing.assert_array_equal(data.apertures, table.sum(1))
        assert np.count_nonzero(data.repeats) == np.count_nonzero(table)
        assert data.m == 50


@pytest.mark.parametrize("aperture", [4, 20])
def test_constructors_work_under_a_trace_and_spoil_only_a_bad_member(x64, aperture):
    faces = np.random.default_rng(0).integers(-1, 25, size=(3, 10, aperture))
    table = np.stack([counted(member, 25) for member in faces])
    faces[1, 2, 0], table[1, 2, 0] = 25, -1
    for build, given in [(lambda x: dice.rolls(x, 25), faces), (dice.from_counts, table)]:
        data = jax.device_get(jax.jit(jax.vmap(build))(given))
        np.testing.assert_array_equal(data[2].to_sparse().toarray(), table[2])
        np.testing.assert_array_equal(data.m, [10, np.nan, 10])


def test_one_long_unit_does_not_pad_the_rest():
    units = np.concatenate([np.repeat(np.arange(5000), 3), np.full(10_000, 5000)])
    data = dice.from_pairs(units, np.arange(len(units)))
    assert data.faces.size < 1.5 * len(units)
    assert data.aperture == 10_000


def test_labels_are_sorted_and_repeated_lines_add_up():
    data = dice.from_pairs(["b", "a", "b", "b"], ["007", "7", "7", "007"], [1, 2, 3, 400])
    assert (data.units.tolist(), data.items.tolist()) == (["a", "b"], ["007", "7"])
    np.testing.assert_array_equal(data.to_sparse().toarray(), [[0, 2], [401, 3]])


def test_a_later_log_keeps_the_faces_and_counts_unknown_items():
    first = dice.from_pairs([1, 1, 2], ["jam", "tea", "ham"])
    later = dice.from_pairs([9, 8, 8, 7], ["tea", "egg", "ham", "egg"], [1, 2, 3, 4], like=first)
    assert later.items.tolist() == ["ham", "jam", "tea"]
    assert later.n_unknown == 6
    np.testing.assert_array_equal(later.to_sparse().toarray(), [[0, 0, 0], [3, 0, 0], [0, 0, 1]])
    assert dice.from_pairs([1], ["egg"], like=first).to_sparse().shape == (1, 3)
    with pytest.raises(ValueError, match="labels such as 3"):
        dice.from_pairs([1], [3], like=first)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: dice.rolls([[0, 1], [5, 0]], 5), "faces must be .* 0 to 4.* row 1 has 5"),
        (lambda: dice.rolls([[0, 1], [-2, 0]]), "row 1 has -2"),
        (lambda: dice.rolls([[0.5, 1]]), "row 0 has 0.5"),
        (lambda: dice.rolls([[np.nan, 1]]), "row 0 has nan"),
        (lambda: dice.rolls([[10**12]]), "from 0 to 49,999,999"),
        (lambda: dice.rolls([0, 1]), "units by rolls"),
        (lambda: dice.rolls([[0]], counts=[-1]), "counts must be finite"),
        (lambda: dice.rolls([[0]], counts=[1, 1]), "one entry for each"),
        (lambda: dice.from_counts([[1, 0], [0, 1.5]]), "whole numbers, but row 1"),
        (lambda: dice.from_counts([[2**31, 0]]), "at most 2,147,483,647 rolls"),
        (lambda: dice.from_counts(scipy.sparse.coo_array([[1, 1], [0, -3]])), "row 1 has -3"),
        (lambda: dice.from_pairs([1, 2], [1]), "one length"),
        (lambda: dice.from_pairs([], []), "empty"),
        (lambda: dice.from_pairs([1, 2], ["a", None]), "items must not be missing"),
        (lambda: dice.from_pairs([1, 2], [1, 2], [1, -1]), "repeats .* row 1"),
        (lambda: dice.from_pairs([1], [1], like=dice.rolls([[0]])), "like must be"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    ("aperture", "n", "expected"),
    [(1, 9, 1), (2, 9, 1), (3, 9, 9), (7, 2, 4), (5, 3, 6), (3, 500, 100)],
)
def test_max_k(aperture, n, expected):
    assert dice.rolls(np.zeros((2, aperture), int), n).max_k == expected


def test_a_resample_keeps_rows_and_labels_and_knows_its_copies(x64):
    data = dice.from_pairs(np.repeat(np.arange(21), np.arange(21) ** 2 + 1), np.arange(2891) % 97)
    drawn = data.resample(0)
    assert drawn.m == 21
    assert drawn.counts.max() > 1
    assert (drawn.to_sparse() != data.to_sparse()).nnz == 0
    np.testing.assert_array_equal(drawn.items, data.items)
    np.testing.assert_array_equal(drawn.copies, drawn.counts)
    np.testing.assert_array_equal(data.replace(counts=drawn.counts).copies, drawn.counts > 0)
