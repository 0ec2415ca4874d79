"""How kernels are compiled and cached."""

import re
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from (streamkm[\w.]+) import", re.MULTILINE)


def kernel(function: F) -> F:
    """Compile on first use, with exact IEEE arithmetic."""
    return _compile(function)


def simd_kernel(function: F) -> F:
    """As `kernel`, but sums may be reordered so that loops vectorise. NaN and infinity keep their meaning."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz", "arcp"})


def inline_kernel(function: F) -> F:
    """A small helper that becomes part of its caller, under the caller's rules of arithmetic."""
    return _compile(function, inline="always")


def lean_kernel(function: F) -> F:
    """As `kernel`, for code that allocates nothing: it counts no references, and melts into its callers."""
    return _compile(function, _nrt=False, forceinline=True)


def _compile(function: F, **options: object) -> F:
    # Numba's cache watches only the kernel's own file. A name that covers the imported files as well
    # keeps it from serving machine code with an outdated callee inside.
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function))


@cache
def _fingerprint(module: str) -> int:
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_bytes() if path.exists() else b""
    imported = [_fingerprint(name.decode()) for name in _IMPORT.findall(source)]
    return zlib.crc32(source + repr(imported).encode())
