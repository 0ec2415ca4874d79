"""How this package's kernels are compiled."""

from streamkm.jit import F, _compile


def lean_kernel(function: F) -> F:
    """As `kernel`, for code that allocates nothing: it counts no references, and melts into its callers."""
    return _compile(function, _nrt=False, forceinline=True)
