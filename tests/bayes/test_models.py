import doctest
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB

from spamd.bayes import Bernoulli, Gaussian, Multinomial

REFERENCES = {Multinomial: MultinomialNB, Bernoulli: BernoulliNB, Gaussian: GaussianNB}
every_model = pytest.mark.parametrize("kind", REFERENCES)
counting_models = pytest.mark.parametrize("kind", [Multinomial, Bernoulli])
LAYOUTS = [np.asarray, np.ndarray.tolist, np.asfortranarray, sparse.csr_array, sparse.csc_matrix, sparse.coo_array]


def draw(kind, dice):
    """Return samples, labels, weights, samples to ask about, and the model's settings."""
    rows, classes = dice.integers(40, 80), dice.integers(2, 6)
    features = dice.choice([1, 3, 20, 600])
    y = dice.permutation(np.arange(rows) % classes)
    weights = dice.uniform(0.1, 3, rows) if dice.random() < 0.7 else np.ones(rows)
    if kind is Gaussian:
        X = (dice.normal(size=(rows + 6, features)) + dice.normal(size=features)) * dice.uniform(0.1, 30, features)
        return X[6:], y, weights, X[:6], {}
    X = dice.poisson(dice.uniform(0, 2, features), (rows + 6, features)) * dice.choice([1, 0.37])
    return X[6:], y, weights, X[:6], {"alpha": dice.choice([0.01, 0.95, 1, 4])}


def assert_same(model, reference, asked, layout=np.asarray):
    assert model.classes_.tolist() == reference.classes_.tolist()
    expected = reference.predict_log_proba(asked)
    assert_allclose(model.predict_log_proba(layout(asked)), expected, rtol=1e-9, atol=1e-9)
    assert_allclose(model.predict_proba(layout(asked)), np.exp(expected), rtol=0, atol=1e-9)
    assert_allclose(model.predict_proba(layout(asked[:1])), np.exp(expected[:1]), rtol=0, atol=1e-9)
    chosen = model.classes_.searchsorted(model.predict(layout(asked)))
    assert_allclose(expected[np.arange(len(asked)), chosen], expected.max(axis=1), atol=1e-9)


@every_model
@pytest.mark.parametrize("seed", range(30))
def test_any_split_into_batches_equals_scikit_learn(kind, seed):
    dice, layout = np.random.default_rng(seed), LAYOUTS[seed % len(LAYOUTS)]
    X, y, weights, asked, settings = draw(kind, dice)
    model = kind(**settings)
    order = np.argsort(-y) if seed % 4 == 0 else np.arange(len(y))  # Then each class is first seen in a later batch.
    for rows in np.split(order, np.unique([1, 2, len(y) - 1, *dice.integers(1, len(y), 4)])):
        assert model.partial_fit(layout(X[rows]), y[rows], sample_weight=weights[rows]) is model
        model.predict(X[:1]), model.predict(X[:2])  # Whatever these cache must not outlive the next batch.
    assert_same(model, REFERENCES[kind](**settings).fit(X, y, weights), asked, layout)


@every_model
@pytest.mark.parametrize("seed", range(30))
def test_unlearning_equals_never_having_learned(kind, seed):
    dice, layout = np.random.default_rng(seed), LAYOUTS[seed % len(LAYOUTS)]
    X, y, weights, asked, settings = draw(kind, dice)
    model = kind(**settings).fit(X, y, weights)
    gone = (dice.random(len(y)) < 0.2) | (y == seed % 8)
    gone[:2] = True
    for rows in np.split(gone.nonzero()[0], [1]):
        model.predict(X[:1]), model.predict(X[:2])
        model.unlearn(layout(X[rows]), y[rows], weights[rows])
    assert_same(model, REFERENCES[kind](**settings).fit(X[~gone], y[~gone], weights[~gone]), asked, layout)

    model.unlearn(X[~gone], y[~gone], weights[~gone])
    assert model.classes_.size == 0
    with pytest.raises(ValueError, match="learned nothing"):
        model.predict(asked)


@every_model
@pytest.mark.parametrize(
    "labels",
    [["b", "a"], [1, "1"], [None, 0], [(2, 1), (1, 2)], [frozenset("a"), frozenset("b")], [2**70, -1], ["a\0", "a"]],
)
def test_any_hashable_label_comes_back_unchanged(kind, labels):
    X = [[5, 0], [0, 5]]
    assert kind().partial_fit(X[:1], labels[:1]).partial_fit(X[1:], labels[1:]).predict(X).tolist() == labels


@every_model
def test_a_class_with_no_weight_has_a_column_and_no_chance(kind):
    model = kind().partial_fit([[1, 0], [0, 1]], ["b", "c"], classes=["a", "b"], sample_weight=[1, 0])
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.predict_proba([[0, 1]]).tolist() == [[0, 1, 0]]


@every_model
def test_fit_starts_afresh_and_an_empty_batch_changes_nothing(kind):
    model = kind().fit([[1, 2, 3]], ["old"]).fit([[1, 0], [0, 1]], ["a", "b"])
    model.partial_fit(np.empty((0, 2)), []).unlearn(np.empty((0, 2)), [])
    assert model.class_count_.tolist() == [1, 1]
    assert model.predict_proba(np.empty((0, 2))).shape == (0, 2)


@every_model
@pytest.mark.parametrize("method", ["partial_fit", "unlearn", "fit"])
@pytest.mark.parametrize(
    ("X", "y", "weights", "complaint"),
    [
        ([1, 2], ["a"], None, "single sample"),
        ([[[1, 2]]], ["a"], None, "a row for each sample"),
        ([[1, 2], [3]], ["a", "new"], None, "equal length"),
        ([["1", "2"]], ["a"], None, "real numbers"),
        ([[1j, 2]], ["a"], None, "real numbers"),
        ([[1, 0], [1, np.nan]], ["a", "new"], None, "X contains NaN"),
        ([[1, None]], ["a"], None, "X contains NaN"),
        (sparse.csr_array([[1, np.nan]]), ["a"], None, "X contains NaN"),
        (np.array([[1, np.inf]], np.float32), ["new"], None, "infinity"),
        ([[1, 1e300]], ["new"], None, "beyond"),
        ([[1, 0]], ["a", "new"], None, "1 samples but y has 2"),
        ([[1, 0]], "a", None, "single label"),
        ([[1, 0]], [["a"]], None, "hashable"),
        ([[1, 0]], np.array([["a"]]), None, "flat"),
        ([[1, 0]], [np.nan], None, "y contains NaN"),
        ([[1, 0]], ["new"], [1, 1], "one weight for each"),
        ([[1, 0]], ["new"], [-1], "sample_weight contains a negative"),
        ([[1, 0]], ["new"], [np.nan], "sample_weight contains NaN"),
    ],
)
def test_a_refused_batch_names_its_fault_and_changes_nothing(kind, method, X, y, weights, complaint):
    model = kind().fit([[1, 0], [0, 1]], ["a", "b"])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=complaint):
        getattr(model, method)(X, y, sample_weight=weights)
    assert pickle.dumps(model) == before


@every_model
@pytest.mark.parametrize(
    ("X", "y", "weights", "complaint"),
    [
        ([[1, 0, 0]], ["a"], None, "3 features, but the model has learned 2"),
        ([[1, 0], [1, 0]], ["a", "new"], None, "class 'new'"),
        ([[1, 0], [0, 1]], ["a", "b"], [1, 3], "has not learned them"),
        ([[1, 0], [9, 9]], ["a", "b"], None, "has not learned them"),
    ],
)
def test_what_was_not_learned_cannot_be_unlearned(kind, X, y, weights, complaint):
    model = kind().fit([[1, 0], [1, 0], [0, 1], [0, 1]], ["a", "a", "b", "b"])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=complaint):
        model.unlearn(X, y, weights)
    assert pickle.dumps(model) == before


@counting_models
@pytest.mark.parametrize("copies", [1, 2])
def test_an_empty_sample_cannot_stand_in_for_one_that_was_learned(kind, copies):
    with pytest.raises(ValueError, match="has not learned them"):
        kind().fit([[1]] * copies, ["a"] * copies).unlearn([[0]], ["a"], copies if kind is Multinomial else 1)


@counting_models
@pytest.mark.parametrize("X", [[[1, -1]], [[1, -0.5]], sparse.csr_array([[1, -1]])])
def test_negative_counts_and_smoothing_are_refused(kind, X):
    with pytest.raises(ValueError, match="negative"):
        kind().partial_fit(X, ["a"])
    with pytest.raises(ValueError, match="negative"):
        kind().fit([[1, -0.0]], ["a"]).predict(X)
    with pytest.raises(ValueError, match="alpha"):
        kind(alpha=-1)


@counting_models
def test_without_smoothing_an_unseen_feature_rules_a_class_out(kind):
    model = kind(alpha=0).fit([[1, 0, 0], [1, 1, 0], [0, 1, 0]], ["a", "b", "b"])
    model.partial_fit([[1, 1, 1]] * 2, ["a"] * 2, sample_weight=[0.1, 0.2]).unlearn([[1, 1, 1]], ["a"], 0.3)
    assert model.predict_proba([[0, 1, 0], [1, 1, 0]]).tolist() == [[0, 1], [0, 1]]
    with pytest.raises(ValueError, match="Sample 1 is impossible"):
        model.predict([[1, 0, 0], [0, 0, 1]])


@counting_models
def test_an_entry_stored_twice_counts_as_its_sum_and_the_callers_matrix_is_left_alone(kind):
    X = sparse.csr_array(([2, 3, 0], [0, 0, 1], [0, 3]), shape=(1, 2))
    assert kind().fit(X, ["a"]).feature_count_.tolist() == kind().fit([[5, 0]], ["a"]).feature_count_.tolist()
    assert X.data.tolist() == [2, 3, 0]


def test_a_very_long_text_does_not_underflow():
    logs = Multinomial().fit([[2, 0], [0, 2]], ["a", "b"]).predict_log_proba([[10**6, 0]])
    assert_allclose(logs, [[0, -(10**6) * np.log(3)]])


def test_a_large_offset_costs_the_variance_no_digits():
    X, y = np.random.default_rng(0).integers(0, 1000, (200, 2)) / 8, np.arange(200) % 2
    model = Gaussian()
    for sample, label in zip(X + 1e12, y, strict=True):
        model.partial_fit([sample], [label])
    model.unlearn(X[:50] + 1e12, y[:50])
    assert_allclose(model.var_, GaussianNB().fit(X[50:], y[50:]).var_, rtol=1e-12)


def test_a_constant_feature_says_nothing_even_when_it_changes():
    X, y = np.array([[1.0], [3.0], [4.0], [7.0], [9.0]]), [0, 0, 0, 1, 1]
    padded = Gaussian().fit(np.c_[X, np.full(5, 0.1)], y)
    assert_allclose(padded.predict_proba([[5, 0.1], [5, 1e6]]), Gaussian().fit(X, y).predict_proba([[5], [5]]))
    assert_allclose(Gaussian().fit([[2]] * 5, y).predict_proba([[2], [8]]), [[0.6, 0.4]] * 2)


@every_model
def test_the_docstrings_arithmetic_is_right(kind):
    failed, attempted = doctest.testmod(sys.modules[kind.__module__])
    assert attempted and not failed


def test_importing_loads_numpy_and_nothing_of_the_daemon():
    script = "import sys; before = set(sys.modules); import spamd.bayes; print(*set(sys.modules) - before)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    others = {name.split(".")[0] for name in loaded if name != "spamd" and not name.startswith("spamd.bayes")}
    assert others - sys.stdlib_module_names == {"numpy"}
