"""What the estimators accept, and what they say of the rest."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamkm.arrays import Floats
from streamkm.errors import UserError
from streamkm.kmeans.distance import Reals

_LARGEST = 1e100  # sums of weighted squares stay finite
_SINGLE = (1e-10, 1e15)  # where float32 holds the squares of both the largest and the least differences


class InputError(UserError, ValueError):
    """Data or a parameter that k-means cannot use."""


class NotFittedError(InputError, AttributeError):
    """The estimator has no centroids yet."""


def matrix(data: ArrayLike, name: str = "X") -> Reals:
    """Rows x features as the kernels take them: float32 stays so where that is safe, all else is float64."""
    array, peak = _numbers(data, name)
    if array.ndim != 2:
        raise InputError(
            f"{name} must be a 2D array of rows x features, got shape {array.shape}. Reshape your data with"
            " reshape(-1, 1) if it has one feature, or reshape(1, -1) if it is one row."
        )
    if array.size == 0:
        raise InputError(f"{name} needs at least one row and one feature, got shape {array.shape}.")
    return array if peak == 0 or _SINGLE[0] < peak < _SINGLE[1] else array.astype(np.float64, copy=False)


def weights(data: ArrayLike | None, rows: int) -> Floats:
    if data is None:
        return np.ones(rows)
    array, peak = _numbers(data, "sample_weight")
    if array.shape not in ((), (rows,)):
        raise InputError(f"sample_weight must have one weight a row, shape ({rows},), got {array.shape}.")
    if array.min() < 0 or peak == 0:
        raise InputError("sample_weight must hold no negative weight, and not every weight may be zero.")
    return np.full(rows, array, np.float64)


def _numbers(data: Any, name: str) -> tuple[NDArray[Any], float]:
    """Finite floats, and the largest in size."""
    if hasattr(data, "toarray"):
        raise InputError(f"{name} is sparse, and only dense data is supported: pass {name}.toarray().")
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise InputError(f"{name} has masked values: drop or fill them first.")
    try:
        array = np.asarray(data)
        if array.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        array = np.require(array, np.float32 if array.dtype == np.float32 else np.float64, ["C", "A", "W"])
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers only: {error}") from error
    peak = max(float(array.max(initial=0)), -float(array.min(initial=0)))
    if not peak <= _LARGEST:
        place = np.argwhere(~(np.abs(array, dtype=np.float64) <= _LARGEST))[0].tolist()
        raise InputError(
            f"{name}{place} is {array[tuple(place)]}: NaN, infinity and values beyond {_LARGEST:g}"
            " cannot be clustered. Drop or fill them first."
        )
    return array, peak


def integer(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be an integer of at least {least}, got {value!r}.")
    return int(value)


def number(name: str, value: Any, most: float = np.inf) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= most:
        raise InputError(f"{name} must be a number from 0 to {most}, got {value!r}.")
    return float(value)


def choice(name: str, value: Any, *options: str) -> None:
    if value not in options:
        raise InputError(f"{name} must be {' or '.join(map(repr, options))}, got {value!r}.")


def random_state(value: Any) -> np.random.RandomState:
    """As in scikit-learn, None draws from NumPy's global state, and a generator is used in place."""
    if isinstance(value, np.random.RandomState):
        return value
    if isinstance(value, np.random.Generator):
        return np.random.RandomState(value.bit_generator)
    if value is None:
        return np.random.RandomState(np.random.get_bit_generator())  # type: ignore[attr-defined]
    if not isinstance(value, Integral) or not 0 <= int(value) < 2**32:
        raise InputError(f"random_state must be None, a generator or an integer below 2**32, got {value!r}.")
    return np.random.RandomState(int(value))
