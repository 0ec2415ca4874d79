"""The status page and the backtest report."""
