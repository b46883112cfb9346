"""Simulated ovary sections with known follicles."""
