import numpy as np
import pytest
from sklearn import metrics

from spamd.bayes.measures import Confusion, Roc


@pytest.mark.parametrize("seed", range(10))
def test_measures_equal_scikit_learns_even_with_tied_scores(seed):
    dice = np.random.default_rng(seed)
    truth = dice.random(200) < 0.3
    scores = (truth + dice.normal(size=200)).round(seed % 3)
    called = scores > 0.5
    confusion = Confusion.of(truth, called)
    assert list(confusion) == metrics.confusion_matrix(truth, called).ravel().tolist()
    assert confusion.accuracy == pytest.approx(metrics.accuracy_score(truth, called))
    expected = metrics.precision_recall_fscore_support(truth, called, average="binary")[:3]
    assert (confusion.precision, confusion.recall, confusion.f_measure) == pytest.approx(expected)
    assert Roc.of(truth, scores).error == pytest.approx(1 - metrics.roc_auc_score(truth, scores))


def test_precision_is_undefined_when_nothing_was_called_positive():
    confusion = Confusion.of([0, 1], [0, 0])
    assert (confusion.precision, confusion.recall, confusion.f_measure) == (None, 0, 0)
    assert "Precision      none" in confusion.describe("ham", "spam")


@pytest.mark.parametrize(
    ("measure", "truth", "other", "complaint"),
    [
        (Confusion, [0, 1], [0], "one length"),
        (Confusion, ["ham", "spam"], [0, 1], "booleans"),
        (Roc, [1, 1], [0.2, 0.3], "both classes"),
        (Roc, [0, 1], [0.2, np.nan], "NaN"),
    ],
)
def test_bad_input_is_refused(measure, truth, other, complaint):
    with pytest.raises(ValueError, match=complaint):
        measure.of(truth, other)
