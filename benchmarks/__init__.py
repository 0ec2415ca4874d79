"""streamkm and its peers, side by side: `python -m benchmarks [NAME...]`."""
