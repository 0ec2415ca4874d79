"""K-means: the kernels that the detector and the public estimators share."""
