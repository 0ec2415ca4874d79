"""From the samples that collectors send to the vectors that the detector scores."""
