"""Anomaly detection for metric streams, with online k-means."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamkm.kmeans.estimators import KMeans, MiniBatchKMeans
    from streamkm.library import Detector

__version__ = "0.1.0"
__all__ = ["Detector", "KMeans", "MiniBatchKMeans"]


def __getattr__(name: str) -> object:
    """Import on first use, so that the command line starts without Numba."""
    if name not in __all__:
        raise AttributeError(f"module 'streamkm' has no attribute {name!r}")
    return getattr(
        import_module("streamkm.library" if name == "Detector" else "streamkm.kmeans.estimators"), name
    )
