"""Watched folders, nightly windows and the morning's table."""
