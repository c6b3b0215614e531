"""How kernels are compiled: cached on disk, free of the GIL, and with no threads of their own.

numba renews a cached kernel only when that kernel's own file changes, so a kernel never calls one from another file.
"""

from collections.abc import Callable, Iterable
from typing import ParamSpec, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

P = ParamSpec("P")
R = TypeVar("R")


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile with every floating-point operation in the order written."""
    return cast(Callable[P, R], numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=False)(function))


def summing_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile with sums free to be reordered, which vectorises them. Not for values that are binned afterwards."""
    compiler = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
    return cast(Callable[P, R], compiler(function))


def record_type(names: Iterable[str]) -> np.dtype[np.void]:
    """A record of named numbers, which a kernel fills by name at no cost."""
    return np.dtype([(name, np.float64) for name in names])


def as_dict(records: NDArray[np.void]) -> dict[str, float]:
    """The one record of an array."""
    return dict(zip(records.dtype.names or (), records.item(), strict=True))
