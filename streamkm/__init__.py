"""Anomaly detection for metric streams, with online k-means."""
