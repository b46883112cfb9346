"""Simulated videos and tracks with known paths."""
