"""The counts of a naive Bayes, read and changed by token. The daemon and the library both go through this."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_ADD_AT, _SUBTRACT_AT = np.add.at, np.subtract.at


class CountTable:
    """Wraps an array with a row for each token and a column for each class."""

    def __init__(self, counts: NDArray[Any]) -> None:
        self.counts = counts
        self._number = counts.dtype.type

    def add(self, tokens: NDArray[np.integer], column: int, amount: float | NDArray[Any]) -> None:
        """Count each token `amount` more times in one class, or fewer if it is negative.

        An array holds an amount of 0 or more for each token.
        """
        change = _ADD_AT if type(amount) is np.ndarray or amount > 0 else _SUBTRACT_AT
        change(self.counts[:, column], tokens, self._number(abs(amount)))

    def rows(self, tokens: NDArray[np.integer]) -> NDArray[Any]:
        return self.counts.take(tokens, axis=0)

    def smoothed_logs(self, tokens: NDArray[np.integer], alphas: NDArray[Any]) -> NDArray[Any]:
        """Return log(count + alpha) with a row for each class. `alphas` is a column, and sets the precision."""
        smoothed = self.rows(tokens).T.astype(alphas.dtype, order="C")
        smoothed += alphas
        logs: NDArray[Any] = np.log(smoothed, out=smoothed)
        return logs
