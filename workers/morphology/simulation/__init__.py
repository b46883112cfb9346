"""Simulated smears with known cells."""
