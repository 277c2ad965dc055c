"""Time spamd.bayes beside scikit-learn, in CPU time on one thread.

    python benchmarks/library.py

Exits 1 unless every model is at least five times as fast one sample at a time, and no slower in batch.
"""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from threadpoolctl import threadpool_limits

from spamd.bayes import Bernoulli, Gaussian, Multinomial

TARGETS = {"one": 5.0, "batch": 1.0}
CLASSES = np.arange(3)
SINGLES = 50
ROUNDS = 9


def cases() -> Iterator[tuple[str, Any, Any, Any]]:
    dice = np.random.default_rng(0)
    counts = dice.poisson(0.5, (10_000, 200)).astype(float)
    words = sparse.random_array((3_000, 60_000), density=0.003, format="csr", rng=dice).ceil()
    for ours, theirs in (Multinomial, MultinomialNB), (Bernoulli, BernoulliNB):
        yield "dense", ours, theirs, counts
        yield "sparse", ours, theirs, words
    yield "dense", Gaussian, GaussianNB, dice.normal(size=(10_000, 50))


def tasks(kind: Any, X: Any) -> dict[tuple[str, str], Callable[[], object]]:
    y = np.arange(X.shape[0]) % len(CLASSES)
    singles = [(X[row : row + 1], y[row : row + 1]) for row in range(SINGLES)]
    model = kind().partial_fit(X, y, CLASSES)

    def each(*steps: Callable[[Any, Any], object]) -> None:
        for sample, label in singles:
            for step in steps:
                step(sample, label)

    def predict(sample: Any, _: Any) -> object:
        return model.predict_proba(sample)

    return {
        ("one", "learn"): partial(each, model.partial_fit),
        ("one", "predict"): partial(each, predict),
        ("one", "both in turn"): partial(each, predict, model.partial_fit),
        ("batch", "learn"): lambda: kind().partial_fit(X, y, CLASSES),
        ("batch", "predict"): partial(model.predict_proba, X),
    }


def cpu_seconds(task: Callable[[], object]) -> float:
    start = time.process_time()
    task()
    return time.process_time() - start


def main() -> int:
    shortfalls = 0
    print(f"{'':<52}{'spamd µs':>10}{'sklearn µs':>12}{'ratio':>8}")
    for layout, ours, theirs, X in cases():
        their_tasks = tasks(theirs, X)
        for (size, action), task in tasks(ours, X).items():
            rounds = [(cpu_seconds(task), cpu_seconds(their_tasks[size, action])) for _ in range(ROUNDS)]
            our_time, their_time = np.min(rounds, axis=0) * 1e6 / (SINGLES if size == "one" else 1)
            is_short = bool(their_time / our_time < TARGETS[size])
            shortfalls += is_short
            name = f"{ours.__name__}, {layout} {X.shape[0]}×{X.shape[1]}, {size}: {action}"
            print(
                f"{name:<52}{our_time:>10,.0f}{their_time:>12,.0f}{their_time / our_time:>7.1f}×{' short' * is_short}"
            )
    return int(shortfalls > 0)


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
