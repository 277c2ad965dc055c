"""Check what callers pass to a model, before any of it is learned."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = Any  # A 2-D array, or scipy's CSR, which is used through its own methods and never imported.
Labels: TypeAlias = Iterable[Hashable]

LARGEST = 1e100  # A weight times the square of a value must still fit in a float.
_LARGEST_BITS = np.float64(LARGEST).view(np.uint64)


class Batch(NamedTuple):
    X: Matrix
    labels: list[Any]  # Each once.
    codes: NDArray[np.intp]  # For each sample, where its label is in `labels`.
    weights: Floats
    label_weights: Floats


def as_batch(X: Matrix, y: Labels, sample_weight: ArrayLike | None) -> Batch:
    """Pair a checked matrix with its labels and weights."""
    rows = X.shape[0]
    labels, codes = encode_labels(y, "y")
    if len(codes) != rows:
        raise ValueError(f"X has {rows} samples but y has {len(codes)} labels.")
    weights = np.ones(rows)
    if sample_weight is not None:
        given = _as_numbers(sample_weight, "sample_weight")
        if given.shape not in ((), (rows,)):
            raise ValueError(f"sample_weight has shape {given.shape}. Give one weight for each of {rows} samples.")
        _check_range(given, "sample_weight", signed=False)
        weights[:] = given
    return Batch(X, labels, codes, weights, np.bincount(codes, weights).astype(np.float64, copy=False))


def as_matrix(X: Any, *, signed: bool) -> Matrix:
    is_sparse = hasattr(X, "tocsr")
    matrix: Matrix = X if is_sparse else _as_numbers(X, "X")
    if len(matrix.shape) != 2 or not matrix.shape[1]:
        raise ValueError(
            f"X has shape {matrix.shape}, but needs a row for each sample and a column for each feature. "
            "Pass a single sample as [sample]."
        )
    if is_sparse:
        matrix = matrix.tocsr()
    _check_range(_as_numbers(matrix.data, "X") if is_sparse else matrix, "X", signed=signed)
    return matrix


def as_smoothing(value: float, name: str) -> float:
    if not 0 <= value <= LARGEST:
        raise ValueError(f"{name} must be a finite number, 0 or more, not {value!r}.")
    return float(value)


def encode_labels(y: Any, name: str) -> tuple[list[Any], NDArray[np.intp]]:
    """Return the distinct labels, and for each sample the position of its own among them."""
    if hasattr(y, "__array__"):
        y = np.asarray(y)
        y = y.tolist() if y.ndim == 1 else None
    if isinstance(y, str | bytes) or not isinstance(y, Iterable):
        raise ValueError(f"{name} must be a flat sequence of labels. Pass a single label as [label].")
    y = list(y)
    try:
        positions = {label: position for position, label in enumerate(dict.fromkeys(y))}
    except TypeError as error:
        raise ValueError(f"{name} must be a flat sequence of hashable labels: {error}.") from None
    if any(label != label for label in positions):
        raise ValueError(f"{name} contains NaN, which cannot name a class.")
    labels = [label.item() if isinstance(label, np.number | np.character | np.bool_) else label for label in positions]
    return labels, np.fromiter(map(positions.__getitem__, y), np.intp, len(y))


def label_array(labels: list[Any]) -> NDArray[Any]:
    """Hold labels in numpy's own type for them, unless that would change any."""
    if {type(label) for label in labels} in ({str}, {bytes}, {int}, {float}, {bool}):
        array = np.array(labels)
        if array.tolist() == labels:
            return array
    return np.fromiter(labels, object, len(labels))


def _as_numbers(values: Any, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold only numbers, in rows of equal length: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold only real numbers, not {array.dtype.name}.")
    return array


def _check_range(values: NDArray[Any], name: str, *, signed: bool) -> None:
    if not values.size or values.dtype.kind in "bu":
        return
    # Read as integers, the bits of NaN, infinity and every negative number are larger still: one pass finds all.
    if not signed and values.dtype == np.float64 and values.view(np.uint64).max() <= _LARGEST_BITS:
        return
    least = float(values.min())
    if least != least:
        raise ValueError(f"{name} contains NaN. Fill in or leave out the missing values.")
    if least < 0 and not signed:
        raise ValueError(f"{name} contains a negative value ({least:g}). Counts and weights must be 0 or more.")
    if values.dtype.kind == "f" and max(-least, float(values.max())) > LARGEST:
        raise ValueError(f"{name} contains infinity or a value beyond {LARGEST:g}.")
