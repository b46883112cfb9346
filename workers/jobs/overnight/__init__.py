"""Watched folders, nightly windows and the morning table of results."""
