"""The counts of a naive Bayes, read and changed by token. The daemon and the library both go through this."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class CountTable:
    """Wraps an array with a row for each token and a column for each class."""

    def __init__(self, counts: NDArray[Any]) -> None:
        self.counts = counts

    def add(self, tokens: NDArray[np.integer], column: int, amount: float | NDArray[Any]) -> None:
        """Count each token `amount` more times in one class, or fewer if negative. An array has one for each token."""
        # In an unsigned table a negative integer wraps round, and adding that subtracts exactly.
        np.add.at(self.counts[:, column], tokens, np.asarray(amount).astype(self.counts.dtype, copy=False))

    def smoothed_logs(self, tokens: NDArray[np.integer], alphas: NDArray[Any]) -> NDArray[Any]:
        """Return log(count + alpha) with a row for each class. `alphas` is a column, and sets the precision."""
        smoothed = self.counts.take(tokens, axis=0).T.astype(alphas.dtype, order="C")
        smoothed += alphas
        logs: NDArray[Any] = np.log(smoothed, out=smoothed)
        return logs
