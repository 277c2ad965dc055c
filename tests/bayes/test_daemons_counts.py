"""The daemon's classifier, with weights of 1, add-one smoothing and no scaling, is the textbook one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.naive_bayes import MultinomialNB

from spamd.bayes import Multinomial
from spamd.bayes.classifier import HAM, SPAM, log_ratios
from spamd.bayes.table import CountTable
from spamd.learning.shared_memory import Memory
from spamd.mail.reading import read
from spamd.tokens.tokenizer import Tokenizer
from tests.sample_mail import ham, spam

SLOT_BITS = 12  # So few that tokens of one message collide.
SLOTS = 1 << SLOT_BITS


def hashes_of(messages):
    tokenizer = Tokenizer(b"a fixed test key")
    return [tokenizer.tokenize(read(raw)).values for raw in messages]


def as_rows(messages):
    return sparse.csr_array([np.bincount(hashes % SLOTS, minlength=SLOTS) for hashes in messages])


def test_the_daemons_tokens_and_counts_give_scikit_learns_log_odds():
    taught, labels = hashes_of([*map(ham, range(30)), *map(spam, range(20))]), [HAM] * 30 + [SPAM] * 20
    asked = hashes_of([*map(ham, range(50, 60)), *map(spam, range(50, 60))])
    classifier = Memory(SLOT_BITS).classifier
    for hashes, label in zip(taught, labels, strict=True):
        classifier.add(hashes, label, 1)

    table, log_odds = classifier.table, []
    log_totals = np.log(table.counts.sum(axis=0) + SLOTS)
    for hashes in asked:
        ratios = log_ratios(table.rows(hashes % SLOTS), np.ones(2))
        log_odds.append(ratios.sum() - len(hashes) * (log_totals[SPAM] - log_totals[HAM]))

    for model in MultinomialNB(alpha=1), Multinomial(alpha=1):
        logs = model.fit(as_rows(taught), labels).predict_log_proba(as_rows(asked))
        assert_array_equal(model.feature_count_, table.counts.T)
        # The daemon has no class prior.
        assert_allclose(log_odds, logs[:, SPAM] - logs[:, HAM] - np.log(20 / 30), rtol=0, atol=1e-9)


@pytest.mark.parametrize("amount", [1, 1024, 2**31 - 1])
def test_unsigned_counts_go_up_and_down_exactly(amount):
    table, tokens = CountTable(np.ones((3, 2), np.uint32)), np.array([0, 2, 2])
    table.add(tokens, 1, amount)
    assert table.counts.tolist() == [[1, 1 + amount], [1, 1], [1, 1 + 2 * amount]]
    table.add(tokens, 1, -amount)
    assert (table.counts == 1).all()
